;; The body of a core module for door.wit. Imports leave their results at address 0.
(import "wasi:filesystem/preopens@0.2.0" "get-directories" (func $granted (param i32)))
(import "wasi:filesystem/types@0.2.0" "[method]descriptor.create-directory-at"
  (func $create (param i32 i32 i32 i32)))
(import "wasi:filesystem/types@0.2.0" "[method]descriptor.remove-directory-at"
  (func $remove (param i32 i32 i32 i32)))
(import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration" (func $after (param i64) (result i32)))
(import "wasi:io/poll@0.2.0" "[method]pollable.block" (func $block (param i32)))

(data (i32.const 16) "waiting")

(func $home (result i32)
  (call $granted (i32.const 0))
  (i32.load (i32.load (i32.const 0))))

(func $make (export "make") (param $name i32) (param $length i32) (result i32)
  (call $create (call $home) (local.get $name) (local.get $length) (i32.const 0))
  (if (i32.load8_u (i32.const 0)) (then unreachable))
  (i32.const VERSION))

(func (export "wait") (param $name i32) (param $length i32) (result i32)
  (local $home i32)
  (local.set $home (call $home))
  (call $make (i32.const 16) (i32.const 7))
  (loop $again
    (call $block (call $after (i64.const 50000000)))
    (call $remove (local.get $home) (local.get $name) (local.get $length) (i32.const 0))
    (br_if $again (i32.load8_u (i32.const 0)))))

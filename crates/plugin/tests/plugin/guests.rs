//! The components under test: small ones from WAT, and the examples as their real toolchains build
//! them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tollgate_egress::Egress;
use tollgate_plugin::{Digest, Plugins};

pub use crate::guest::component;

pub fn adder() -> Vec<u8> {
    component(
        "package t:t; world w { export add: func(a: s32, b: s32) -> s32; }",
        r#"(func (export "add") (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1)))"#,
    )
}

/// Does nothing useful, in many ways.
pub fn unruly() -> Vec<u8> {
    component(
        "package t:t;
        package wasi:io@0.2.0 { interface poll { resource pollable { block: func(); } } }
        package wasi:clocks@0.2.0 { interface monotonic-clock {
            use wasi:io/poll@0.2.0.{pollable};
            subscribe-duration: func(when: u64) -> pollable;
        } }
        world w {
            import wasi:clocks/monotonic-clock@0.2.0;
            export count: func() -> u32;
            export crash: func();
            export recurse: func();
            export spin: func(forever: bool);
            export sleep: func();
            export grow: func(pages: u32);
            export shout: func(pages: u32) -> string;
        }",
        r#"
        (import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration" (func $after (param i64) (result i32)))
        (import "wasi:io/poll@0.2.0" "[method]pollable.block" (func $block (param i32)))
        (func (export "count") (result i32)
            (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
            (i32.load (i32.const 0)))
        (func (export "crash") unreachable)
        (func $recurse (export "recurse") (call $recurse))
        (func (export "spin") (param i32) (loop (br_if 0 (local.get 0))))
        (func (export "sleep") (call $block (call $after (i64.const 3600000000000))))
        (func $grow (export "grow") (param i32)
            (if (i32.lt_s (memory.grow (local.get 0)) (i32.const 0)) (then unreachable)))
        (func (export "shout") (param i32) (result i32)
            (call $grow (local.get 0))
            (i32.store (i32.const 0) (i32.const 65536))
            (i32.store (i32.const 4) (i32.shl (local.get 0) (i32.const 16)))
            (i32.const 0))"#,
    )
}

fn tools() -> PathBuf {
    let default = || std::env::home_dir().unwrap().join(".cache/tollgate-test-tools");
    std::env::var_os("TOLLGATE_TEST_TOOLS").map_or_else(default, PathBuf::from)
}

pub fn example(path: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/plugins").join(path))
        .unwrap()
}

pub async fn python() -> Vec<u8> {
    let arguments = "-d world.wit componentize app -o plugin.wasm";
    built("python", "app.py", "python/bin/componentize-py", arguments).await
}

pub async fn javascript() -> Vec<u8> {
    let arguments = "componentize app.js --wit world.wit -o plugin.wasm";
    built("javascript", "app.js", "node/node_modules/.bin/jco", arguments).await
}

/// A node that keeps the examples' compiled code from one run of the tests to the next.
pub fn lasting_node(egress: Egress) -> Plugins {
    Plugins::new(tools().join("plugins/compiled"), egress)
}

/// Builds and compiles an example once for each version of its sources and its toolchain.
async fn built(language: &str, source: &str, program: &str, arguments: &str) -> Vec<u8> {
    let program = tools().join(program);
    let version = Command::new(&program).arg("--version").output();
    let version = version.unwrap_or_else(|_| panic!("{program:?} is missing: run scripts/test"));
    let sources = [source, "world.wit"].map(|name| (name, example(&format!("{language}/{name}"))));
    let key = Digest::of(&[&version.stdout[..], &sources[0].1, &sources[1].1].concat());
    let folder = tools().join(format!("plugins/{language}-{key}"));
    fs::create_dir_all(&folder).unwrap();
    let lock = fs::File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();

    let finished = folder.join("finished.wasm");
    if !finished.exists() {
        for (name, bytes) in sources {
            fs::write(folder.join(name), bytes).unwrap();
        }
        let output = Command::new(program).args(arguments.split(' ')).current_dir(&folder).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::rename(folder.join("plugin.wasm"), &finished).unwrap();
    }
    let component = fs::read(finished).unwrap();
    let compiler = lasting_node(Egress::new(Vec::new()));
    compiler.inspect(&crate::harness::account(), component.clone().into()).await.unwrap();
    component
}

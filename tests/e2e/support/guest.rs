//! Plugin uploads made from WAT. The plugin crate's tests use this too.

use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

/// A component for the world in `wit`. `body` is a core module's, less its memory and allocator.
pub fn component(wit: &str, body: &str) -> Vec<u8> {
    let mut module = wat::parse_str(format!(
        r#"(module {body}
            (memory (export "memory") 1)
            (global $next (mut i32) (i32.const 1024))
            (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
                (global.get $next)
                (global.set $next (i32.and (i32.const -8)
                    (i32.add (global.get $next) (i32.add (local.get 3) (i32.const 7)))))))"#
    ))
    .unwrap();
    let mut resolve = wit_parser::Resolve::new();
    let package = resolve.push_str("world.wit", wit).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8, false).unwrap();
    ComponentEncoder::default().module(&module).unwrap().encode().unwrap()
}

pub fn npack(files: &[(&str, &[u8])]) -> Vec<u8> {
    let gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    let mut archive = tar::Builder::new(gzip);
    for (path, bytes) in files {
        // By hand, since the library would tidy the path.
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_cksum();
        archive.append(&header, *bytes).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

pub fn with_manifest(component: &[u8], manifest: &str) -> Vec<u8> {
    npack(&[("plugin.wasm", component), ("noorle.yaml", manifest.as_bytes())])
}

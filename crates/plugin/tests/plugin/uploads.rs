use std::io::{Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use serde_json::json;
use tollgate_egress::Egress;
use tollgate_plugin::{Digest, MAX_UPLOAD_BYTES, Plugins};

use crate::guests::{adder, component};
use crate::harness::{Installed, account, node, npack, with_manifest};

const MANIFEST: &str = "permissions:\n  environment:\n    allow:\n      - key: TOKEN\n";
const WIT: &str = "package t:t;\nworld w {\n  import wasi:http/types@0.2.0;\n  /// Adds\n  /// up.\n  export add: func();\n}\n";

#[tokio::test]
async fn archives_as_people_make_them_give_the_same_plugin() {
    let (plugins, _cache) = node();
    let from_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for top in ["", "./", "adder/", "./adder/"] {
        let path = |name| format!("{top}{name}");
        let upload = npack(&[
            (&path("._plugin.wasm"), b"\0\x05\x16\x07"),
            (&path("target/debug/plugin.wasm"), b"an older build"),
            (&path("plugin.wasm"), &adder()),
            (&path("Noorle.yaml"), from_windows(MANIFEST).as_bytes()),
            (&path("world.wit"), from_windows(WIT).as_bytes()),
            (&path(".env"), from_windows("TOKEN=hunter2\n\n").as_bytes()),
        ]);
        let plugin = Installed::on(&plugins, upload).await;
        assert_eq!(plugin.spec("add")["description"], "Adds\nup.");
        assert_eq!(plugin.inspected.grants.environment, ["TOKEN"]);
        assert!(!json!(plugin.inspected).to_string().contains("hunter2"));
    }
}

/// A small archive of one file that is much larger than the limit.
fn oversized_archive() -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.set_path("plugin.wasm").unwrap();
    header.set_size(100 << 20);
    header.set_cksum();
    let gzip = |bytes: &[u8]| {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(bytes).unwrap();
        gzip.finish().unwrap()
    };
    [gzip(header.as_bytes()), gzip(&vec![0; 1 << 20]).repeat(100)].concat().repeat(2)
}

#[tokio::test]
async fn a_bad_upload_is_refused_with_its_cause() {
    let wat = |text: &str| wat::parse_str(text).unwrap();
    let beside = |name, bytes: &[u8]| npack(&[("plugin.wasm", &adder()), (name, bytes)]);
    let whole = beside("README.md", b"");
    let mut wrong_checksum = whole.clone();
    wrong_checksum[whole.len() - 6] ^= 1;
    let needy = component(
        "package t:t; interface db { query: func(); } world w { import db; export go: func(); }",
        r#"(import "t:t/db" "query" (func $query)) (func (export "go") call $query)"#,
    );
    let (plugins, _cache) = node();
    for (upload, cause) in [
        (Vec::new(), "the upload is neither a WebAssembly component nor a .npack"),
        (vec![0; MAX_UPLOAD_BYTES + 1], "the upload is too large: the limit is 64.0 MiB"),
        (wat("(module)"), "core WebAssembly module"),
        (npack(&[("plugin.wasm", &wat("(module)"))]), "core WebAssembly module"),
        (npack(&[("plugin.wasm", b"text")]), "plugin.wasm is neither"),
        (adder()[..60].to_vec(), "the component is not valid"),
        (wat("(component)"), "exports no function"),
        (needy, "t:t/db"),
        (whole[..whole.len() / 2].to_vec(), "archive is broken"),
        (wrong_checksum, "archive is broken"),
        (oversized_archive(), "the unpacked archive is too large"),
        (npack(&[("main.wasm", &adder())]), "no plugin.wasm"),
        (npack(&[("a/plugin.wasm", b""), ("b/plugin.wasm", b"")]), "several"),
        (beside("noorle.yaml", b"permissions: ["), "noorle.yaml is not valid"),
        (beside("noorle.yaml", b"\xff\xfea\0"), "save it as UTF-8"),
        (beside("world.wit", b"world {"), "world.wit is not valid"),
        (beside(".env", b"oops"), ".env is not valid: line 1"),
        (beside(".env", &vec![b' '; 2 << 20]), ".env is too large"),
        (with_manifest(&adder(), "resources: {limits: {memory: 1Ki}}"), "starts with 64.0 KiB"),
    ] {
        let error = plugins.inspect(&account(), upload.into()).await.unwrap_err();
        assert!(error.to_string().contains(cause) && error.is_callers_fault(), "{cause}: {error}");
    }
}

#[tokio::test]
async fn loads_at_once_fetch_once_and_a_restart_finds_the_code_on_disk() {
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("compiled");
    let (upload, fetches, account) = (Bytes::from(adder()), AtomicUsize::new(0), account());
    let start_and_load = async || {
        let plugins = Plugins::new(cache.clone(), Egress::new(Vec::new()));
        let fetch = async || {
            fetches.fetch_add(1, Ordering::Relaxed);
            Ok::<_, String>(upload.clone())
        };
        let loads = (0..8).map(|_| plugins.load(&account, Digest::of(&upload), fetch()));
        futures::future::try_join_all(loads).await.unwrap();
        let files: Vec<_> = std::fs::read_dir(&cache).unwrap().collect();
        assert_eq!(files.len(), 1);
        files[0].as_ref().unwrap().path()
    };

    let file = start_and_load().await;
    assert_eq!(fetches.load(Ordering::Relaxed), 1);
    // A new compilation would put another file in this one's place.
    let mut first = std::fs::File::open(&file).unwrap();
    let links =
        |file: &std::fs::File| std::os::unix::fs::MetadataExt::nlink(&file.metadata().unwrap());
    start_and_load().await;
    assert_eq!(links(&first), 1);

    let mut code = Vec::new();
    first.read_to_end(&mut code).unwrap();
    std::fs::write(&file, &code[..code.len() / 2]).unwrap();
    start_and_load().await;
    assert_eq!((links(&first), std::fs::read(&file).unwrap().len()), (0, code.len()));
}

#[tokio::test]
async fn a_failed_fetch_and_the_wrong_bytes_are_not_remembered() {
    let ((plugins, _cache), digest) = (node(), Digest::of(&adder()));
    let load = async |fetched| plugins.load(&account(), digest, async { fetched }).await.map(drop);
    for fetched in [Err("the store is away"), Ok(with_manifest(&adder(), "").into())] {
        assert!(!load(fetched).await.unwrap_err().is_callers_fault());
    }
    load(Ok(adder().into())).await.unwrap();
}

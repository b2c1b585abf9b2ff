use std::io::Write;

use tollgate_test_seeds::mutants;

use super::*;
use crate::interface::Docs;

const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";
const MANIFEST: &str = "permissions:
  network: {allow: [{host: '*.example.com:443'}, {cidr: 203.0.113.0/24}]}
  filesystem: {allow: [{uri: 'fs:///home/assistant/a/**', access: [read, write]}]}
  environment: {allow: [{key: TOKEN}]}
resources: {limits: {memory: 256Mi, timeout: 60s}}
";
const DOTENV: &str = "# a\nexport TOKEN=\"hunter2\\n\" # b\nOTHER='hunter2'\nLAST=hunter2 # c\n";
const WIT: &str = "package t:t;\n/// A.\ninterface i { /** B. */ record r { /// C.\n a: u8 } }
world w { export i; /// D.\n export add: func(a: list<u8>) -> result<u32, string>; }";

fn tar(name: &str, content: &[u8]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, bytes) in [("top/plugin.wasm", EMPTY_COMPONENT), (&format!("top/{name}"), content)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, path, bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    gzip.write_all(bytes).unwrap();
    gzip.finish().unwrap()
}

fn read(name: &str, content: &[u8]) -> Result<Upload, PluginError> {
    Upload::read(gzip(&tar(name, content)).into())
}

#[test]
fn a_mutated_manifest_is_refused_or_grants_no_more_than_the_limits() {
    let as_json = serde_saphyr::from_str::<serde_json::Value>(MANIFEST).unwrap().to_string();
    assert!(read("noorle.yaml", as_json.as_bytes()).is_ok());
    for mutant in mutants(2000, &[MANIFEST, &as_json]) {
        match read("noorle.yaml", &mutant.bytes) {
            Ok(Upload { grants, .. }) => {
                assert!(grants.memory_bytes <= 1 << 30 && grants.timeout_ms <= 120_000);
                let shown = serde_json::to_string(&grants.folders).unwrap();
                assert!(!shown.contains("/../") && !shown.contains("/..\""), "{shown}");
            }
            Err(error) => assert!(error.to_string().contains("noorle.yaml"), "{error}"),
        }
    }
}

#[test]
fn a_mutated_dotenv_is_never_quoted_in_its_error() {
    assert!(read(".env", DOTENV.as_bytes()).is_ok());
    for mutant in mutants(2000, &[DOTENV]) {
        let error = read(".env", &mutant.bytes).err().map(|error| error.to_string());
        assert!(error.is_none_or(|error| error.contains(".env") && !error.contains("hunter")));
    }
}

#[test]
fn a_mutated_wit_file_is_read_or_named_as_the_fault() {
    assert!(Docs::read(EMPTY_COMPONENT, Some(&WIT.replace("/** B. */", "/**/"))).is_ok());
    for mutant in mutants(2000, &[WIT]) {
        let error = Docs::read(EMPTY_COMPONENT, Some(&mutant.text())).err();
        assert!(error.is_none_or(|error| error.to_string().contains("world.wit")));
    }
}

#[test]
fn a_mutated_archive_never_gives_a_part_of_a_manifest() {
    let whole = tar("noorle.yaml", MANIFEST.as_bytes());
    let granted = Upload::read(gzip(&whole).into()).unwrap().grants;
    // Under its checksum, all damage shows.
    for mutant in mutants(1000, &[gzip(&whole)]) {
        let upload = Upload::read(mutant.bytes.clone().into());
        assert!(upload.is_err() || upload.is_ok_and(|upload| upload.grants == granted));
    }
    for mutant in mutants(1000, &[whole]) {
        let upload = Upload::read(gzip(&mutant.bytes).into());
        assert!(upload.is_err() || upload.is_ok_and(|it| Parser::is_component(&it.component)));
    }
}

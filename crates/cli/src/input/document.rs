//! Reading files. A syntax error names its line, but never quotes it: it may hold a secret.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use serde_json::Value;

/// The most that the admin API takes in one upload.
const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_YAML_NODES: usize = 2_000_000;

/// `-` is standard input.
pub fn read_bytes(path: &Path) -> Result<Bytes> {
    let mut bytes = Vec::new();
    let mut fill = |source: &mut dyn Read| source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
    let read = match path.to_str() {
        Some("-") => fill(&mut io::stdin()),
        _ => File::open(path).and_then(|mut file| fill(&mut file)),
    };
    let length = read.with_context(|| format!("cannot read {}", path.display()))?;
    let limit = MAX_FILE_BYTES >> 20;
    ensure!(length as u64 <= MAX_FILE_BYTES, "{} is larger than {limit} MiB", path.display());
    Ok(bytes.into())
}

pub(super) fn read_text(path: &Path) -> Result<String> {
    let bytes = read_bytes(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "{} is not UTF-8 text; save it as UTF-8", path.display());
    Ok(text.into_owned())
}

/// JSON, with the comments and trailing commas that editors allow.
pub fn read_jsonc(path: &Path) -> Result<Value> {
    jsonc_parser::parse_to_serde_value(&read_text(path)?, &Default::default())
        .with_context(|| format!("{} is not valid JSON", path.display()))
}

/// TOML or JSON if the name says so, and otherwise YAML.
pub fn read_document(path: &Path) -> Result<Value> {
    let invalid = |format| format!("{} is not valid {format}", path.display());
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("json" | "jsonc") => read_jsonc(path),
        Some("toml") => from_toml(&read_text(path)?).with_context(|| invalid("TOML")),
        _ => from_yaml(&read_text(path)?).with_context(|| invalid("YAML")),
    }
}

fn from_toml(text: &str) -> Result<Value> {
    toml::from_str(text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        anyhow!("{} at line {}", error.message(), before.split(|byte| *byte == b'\n').count())
    })
}

fn from_yaml(text: &str) -> Result<Value> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: MAX_YAML_NODES,
            max_events: 2 * MAX_YAML_NODES,
            // One anchor for hundreds of tenants is what anchors are for.
            enforce_alias_anchor_ratio: false,
        },
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| anyhow!("{error}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<Value> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), bytes).unwrap();
        read_document(&folder.path().join(name))
    }

    #[test]
    fn a_file_saved_on_windows_reads_as_a_clean_one() {
        for (name, text) in [
            ("a.YML", "\u{feff}# note\r\n\r\na: {b: no}\r\n"),
            ("a.TOML", "\u{feff}[a]\r\nb = 'no'\r\n"),
            ("a.json", "\u{feff}// note\r\n{\"a\": {\"b\": \"no\",},}\r\n"),
        ] {
            let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            assert_eq!(read(name, text).unwrap(), json!({"a": {"b": "no"}}), "{name}");
            assert_eq!(read(name, utf16).unwrap(), json!({"a": {"b": "no"}}), "{name}");
        }
    }

    #[test]
    fn a_syntax_error_names_its_line_and_does_not_quote_it() {
        for (name, text) in [
            ("a.yaml", "a: 1\nb: hunter2: c\n"),
            ("a.toml", "a = 1\nb = \"hunter2\n"),
            ("a.json", "{\n\"b\": \"hunter2\" ]"),
        ] {
            let error = format!("{:#}", read(name, text).unwrap_err());
            assert!(error.contains("line 2") && !error.contains("hunter2"), "{error}");
        }
    }
}

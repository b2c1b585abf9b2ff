//! Takes the four files that matter out of a `.npack`, in memory and within limits.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Component, Path};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;

use crate::PluginError;

pub(super) const COMPONENT: &str = "plugin.wasm";
pub(super) const MANIFEST: &str = "noorle.yaml";
pub(super) const DOTENV: &str = ".env";
pub(super) const WIT: &str = "world.wit";

const MAX_UNPACKED_BYTES: usize = 128 << 20;
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_ENTRIES: usize = 10_000;

/// Text has no byte-order mark, and its lines end in `\n`.
#[derive(Default)]
pub(super) struct Files {
    pub(super) component: Bytes,
    pub(super) manifest: String,
    pub(super) dotenv: String,
    pub(super) wit: Option<String>,
}

/// Files by their folder (empty at the top) and name.
type Found = HashMap<(String, &'static str), Vec<u8>>;

pub(super) fn unpack(archive: &[u8]) -> Result<Files, PluginError> {
    let mut unpacked = MultiGzDecoder::new(archive).take(MAX_UNPACKED_BYTES as u64 + 1);
    let found = read_entries(&mut unpacked);
    if unpacked.limit() == 0 {
        return Err(too_large());
    }
    let mut found = found?;

    let holds_component = found.keys().filter(|(_, name)| *name == COMPONENT);
    let mut folders: Vec<_> = holds_component.map(|(folder, _)| folder.clone()).collect();
    folders.sort();
    let folder = match &folders[..] {
        [] => return Err(broken("it has no plugin.wasm at its top or in its top folder")),
        [top, ..] if top.is_empty() => top,
        [only] => only,
        _ => return Err(broken("several of its folders have a plugin.wasm; pack only one")),
    };
    let mut take = |name| found.remove(&(folder.clone(), name));
    let component = take(COMPONENT).unwrap_or_default().into();
    let mut text = |name| take(name).map(|bytes| decode(name, bytes)).transpose();
    Ok(Files {
        component,
        manifest: text(MANIFEST)?.unwrap_or_default(),
        dotenv: text(DOTENV)?.unwrap_or_default(),
        wit: text(WIT)?,
    })
}

fn read_entries(unpacked: &mut impl Read) -> Result<Found, PluginError> {
    let mut found = Found::new();
    let mut archive = tar::Archive::new(unpacked);
    for (count, entry) in archive.entries().map_err(broken)?.enumerate() {
        if count == MAX_ENTRIES {
            return Err(broken(format!("it has more than the limit of {MAX_ENTRIES} entries")));
        }
        let mut entry = entry.map_err(broken)?;
        if entry.size() > MAX_UNPACKED_BYTES as u64 {
            return Err(too_large());
        }
        let Some((folder, name)) = wanted(&entry.path().map_err(broken)?) else { continue };
        let kind = entry.header().entry_type();
        if kind.is_symlink() || kind.is_hard_link() {
            return Err(broken(format!("{name} is a link; pack the file itself (tar -h)")));
        }
        if kind.is_file() {
            if name != COMPONENT && entry.size() > MAX_TEXT_BYTES as u64 {
                return Err(PluginError::TooLarge { what: name, limit: MAX_TEXT_BYTES });
            }
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes).map_err(broken)?;
            found.insert((folder, name), bytes);
        }
    }
    // The checksum of the whole comes after the last entry.
    io::copy(archive.into_inner(), &mut io::sink()).map_err(broken)?;
    Ok(found)
}

fn wanted(path: &Path) -> Option<(String, &'static str)> {
    let mut parts = path.components().filter(|part| *part != Component::CurDir).rev();
    let (file, folder) = (parts.next()?.as_os_str(), parts.next());
    let name = [COMPONENT, MANIFEST, DOTENV, WIT]
        .into_iter()
        .find(|name| file.eq_ignore_ascii_case(name))
        .or(file.eq_ignore_ascii_case("noorle.yml").then_some(MANIFEST))?;
    let folder = folder.map(|folder| folder.as_os_str().to_string_lossy().into_owned());
    parts.next().is_none().then(|| (folder.unwrap_or_default(), name))
}

fn decode(file: &'static str, bytes: Vec<u8>) -> Result<String, PluginError> {
    let text = String::from_utf8(bytes)
        .map_err(|_| PluginError::file(file, "it is not UTF-8 text; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn too_large() -> PluginError {
    PluginError::TooLarge { what: "the unpacked archive", limit: MAX_UNPACKED_BYTES }
}

fn broken(cause: impl ToString) -> PluginError {
    PluginError::Archive(cause.to_string())
}

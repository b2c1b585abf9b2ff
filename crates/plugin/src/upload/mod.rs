//! Reading an upload: a bare component, or a `.npack` archive with its manifest.

mod archive;
mod dotenv;
mod grants;
mod manifest;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use wasmparser::Parser;

use crate::PluginError;
pub(crate) use grants::{Area, MAX_MEMORY_BYTES};
pub use grants::{FolderGrant, Grants, HostGrant};

pub const MAX_UPLOAD_BYTES: usize = 64 << 20;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

pub(crate) struct Upload {
    pub(crate) component: Bytes,
    pub(crate) grants: Grants,
    /// The variables of `.env` that the manifest grants. Their values are secrets.
    pub(crate) environment: Vec<(String, String)>,
    /// The text of `world.wit`.
    pub(crate) wit: Option<String>,
}

impl Upload {
    pub(crate) fn read(bytes: Bytes) -> Result<Self, PluginError> {
        if bytes.len() > MAX_UPLOAD_BYTES {
            return Err(PluginError::TooLarge { what: "the upload", limit: MAX_UPLOAD_BYTES });
        }
        let (files, what) = if bytes.starts_with(GZIP_MAGIC) {
            (archive::unpack(&bytes)?, archive::COMPONENT)
        } else {
            (archive::Files { component: bytes, ..Default::default() }, "the upload")
        };
        if Parser::is_core_wasm(&files.component) {
            return Err(PluginError::CoreModule);
        }
        if !Parser::is_component(&files.component) {
            return Err(PluginError::UnknownFormat(what));
        }
        let grants = manifest::parse(&files.manifest)
            .map_err(|cause| PluginError::file(archive::MANIFEST, cause))?;
        let mut variables = dotenv::parse(&files.dotenv)
            .map_err(|cause| PluginError::file(archive::DOTENV, cause))?;
        let environment =
            grants.environment.iter().filter_map(|key| variables.remove_entry(key)).collect();
        Ok(Self { component: files.component, grants, environment, wit: files.wit })
    }
}

//! WebAssembly components as tools.
//!
//! An upload is unpacked (`upload`), compiled (`runtime`), and its exports become tools
//! (`interface`). Each call then runs in a fresh instance, which sees only what the manifest grants
//! (`host`). Storing uploads and billing calls are the business of other crates.

mod digest;
mod error;
mod host;
mod interface;
mod plugin;
mod plugins;
mod runtime;
mod upload;

pub use digest::Digest;
pub use error::PluginError;
pub use host::Folders;
pub use interface::Skipped;
pub use plugin::Plugin;
pub use plugins::{Inspected, Plugins};
pub use upload::{FolderGrant, Grants, HostGrant, MAX_UPLOAD_BYTES};

//! A running node as one archive, and a data folder made from it.
//!
//! The archive is a gzipped tar, so any file in it can be had without Tollgate:
//!
//! ```text
//! backup.json                        the format's version, and when it was taken
//! node/NAME                          the secrets that the node made for itself
//! store                              the store's export: catalog, ledger, plugins, skills
//! workspaces/DIGEST/workspace.json   whose it is, and its size
//! workspaces/DIGEST/AREA/...         its files
//! summary.json                       last, so an archive without it was cut short
//! ```
#![forbid(unsafe_code)]

mod archive;
mod error;
mod pack;
mod restore;
mod take;
mod unpack;

pub use archive::{Summary, inspect};
pub use error::BackupError;
pub use restore::restore;
pub use take::{Source, take};

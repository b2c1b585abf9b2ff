//! How a store fails.

use std::path::PathBuf;

use crate::documents::MAX_KEY_BYTES;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// A condition did not hold, and nothing was written.
    #[error("{space}/{key} changed since it was read; read it again")]
    Conflict { space: &'static str, key: String },
    /// The shard has a newer owner, and nothing was written.
    #[error("another node has taken over this shard")]
    Fenced,
    /// Whether a commit took effect is unknown.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("a store key may have at most {MAX_KEY_BYTES} bytes")]
    KeyTooLong,
    #[error("another process is using {0}; stop it, or choose another data folder")]
    InUse(PathBuf),
    #[error("cannot use the folder {path}: {reason}")]
    Unreadable { path: PathBuf, reason: String },
    #[error(
        "the stored data has format {found}, and this build knows up to {known}; upgrade Tollgate"
    )]
    NewerFormat { found: u32, known: u32 },
    #[error("the stored data is damaged ({0}); restore it from a backup")]
    Corrupt(String),
    #[error("the database URL cannot be used: {0}")]
    BadUrl(String),
    #[error("a restore into this store did not finish; empty it, and restore again")]
    Unfinished,
}

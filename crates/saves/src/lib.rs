//! Workspaces that outlive their worker.
//!
//! A worker runs a session on a local copy, and saves what changes in it:
//!
//! ```text
//! head (database)  ─▶  pages of entries  ─▶  pieces of files
//!                      └── chunks in packs (object store) ──┘
//! ```
//!
//! A pack never changes. A save uploads the chunks that no live pack has, then commits a new head
//! under the session's fence, and only then deletes the packs that it no longer names. The head also
//! says whose disk may be ahead of it, which is how a rollback is noticed, even with no object store.
#![forbid(unsafe_code)]

mod bucket;
mod capture;
mod custody;
mod error;
mod format;
mod packs;
mod restore;
mod saves;
#[cfg(test)]
mod tests;

pub use bucket::Bucket;
pub use custody::{Custody, Notice, Rollback};
pub use error::Error;
pub use format::Part;
pub use saves::Saves;

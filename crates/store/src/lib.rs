//! Durable state, behind a narrow trait for each owner: sled on a single node, and PostgreSQL in
//! a cluster.
#![forbid(unsafe_code)]

mod backup;
mod documents;
mod embedded;
mod error;
mod journal;
mod leases;
mod postgres;
mod store;

pub use backup::BackupError;
pub use documents::{Change, Changes, Document, Documents, Revision, Space, Version};
pub use error::StoreError;
pub use journal::{Batch, Epoch, Fence, Journal, KeyRange, Order, Row, ShardId, UNLISTED};
pub use leases::{Grant, Incarnation, Lease, Leases, Member, Presence, View};
pub use store::Store;

//! Durable state, behind a narrow trait for each owner: sled on a single node, and PostgreSQL in
//! a cluster.
#![forbid(unsafe_code)]

mod documents;
mod embedded;
mod error;
mod journal;
mod store;

pub use documents::{Change, Changes, Document, Documents, Revision, Space, Version};
pub use error::StoreError;
pub use journal::{Batch, Epoch, Fence, Journal, KeyRange, Order, Row, ShardId};
pub use store::Store;

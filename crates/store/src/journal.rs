//! The ledger's storage: ordered rows, written in atomic batches that a lease can fence.

use async_trait::async_trait;
use bytes::Bytes;

use crate::StoreError;

/// One of the fixed parts into which accounts are hashed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ShardId(pub u16);

/// Counts the times that a lease has been taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Epoch(pub u64);

/// A write under a fence commits only while the shard's lease is still at this epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fence {
    pub shard: ShardId,
    pub epoch: Epoch,
}

/// The first bytes of keys that end in a 16-byte id, and whose rows are only ever read one by one.
/// A store may keep such rows where [`Journal::scan`] does not list them.
pub const UNLISTED: [u8; 2] = *b"co";

/// Keys with their new values, or `None` to delete them. The last word on a key stands.
pub type Batch = Vec<(Vec<u8>, Option<Bytes>)>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    pub key: Vec<u8>,
    pub value: Bytes,
}

/// From `start` up to, but not including, `end`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyRange {
    pub start: Vec<u8>,
    pub end: Vec<u8>,
}

impl KeyRange {
    /// The keys that start with `prefix`, which must have a byte below 0xff.
    pub fn prefixed(prefix: Vec<u8>) -> Self {
        let last = prefix.iter().rposition(|&byte| byte < u8::MAX).expect("a bounded prefix");
        let mut end = prefix[..=last].to_vec();
        end[last] += 1;
        Self { start: prefix, end }
    }

    /// The part of this range that sorts after `key`.
    pub fn after(self, key: &[u8]) -> Self {
        Self { start: self.start.max([key, &[0]].concat()), end: self.end }
    }

    /// The same keys, each after `tag`.
    pub(crate) fn under(&self, tag: u8) -> Self {
        Self { start: [&[tag], &self.start[..]].concat(), end: [&[tag], &self.end[..]].concat() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

impl Order {
    pub(crate) fn next<I: DoubleEndedIterator>(self, items: &mut I) -> Option<I::Item> {
        if self == Self::Ascending { items.next() } else { items.next_back() }
    }
}

#[async_trait]
pub trait Journal: Send + Sync {
    /// The value of each key, in the order asked.
    async fn get(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Bytes>>, StoreError>;

    async fn scan(
        &self,
        range: KeyRange,
        order: Order,
        limit: usize,
    ) -> Result<Vec<Row>, StoreError>;

    /// Makes the whole batch durable, or none of it. A single node needs no fence.
    async fn commit(&self, fence: Option<Fence>, batch: Batch) -> Result<(), StoreError>;

    /// Deletes the rows of a range that a scan would not list. Its bounds must not reach into an id.
    async fn delete_unlisted(&self, _: KeyRange) -> Result<(), StoreError> {
        Ok(())
    }
}

//! Versioned values of any size, by space and key: the catalog, plugins and sessions' state.

use async_trait::async_trait;
use bytes::Bytes;

use crate::StoreError;

pub(crate) const MAX_KEY_BYTES: usize = 1024;
/// How many commits a follower may fall behind before it has to read its space again.
pub(crate) const FOLLOWED_COMMITS: usize = 4096;

/// One owner's set of keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Space {
    pub(crate) name: &'static str,
    pub(crate) followed: bool,
}

impl Space {
    /// What is true only of this deployment's processes, and so is left out of backups.
    pub const DEPLOYMENT: Self = Self::new("deployment");

    pub const fn new(name: &'static str) -> Self {
        Self { name, followed: false }
    }

    /// A space whose [`Documents::changes`] other nodes follow. Commits to it go one at a time.
    pub const fn followed(name: &'static str) -> Self {
        Self { name, followed: true }
    }
}

/// Names the commit that last wrote a document. It grows, and is never used again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Version(pub u64);

/// How far a follower has read a space.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub u64);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Document {
    pub key: String,
    pub version: Version,
    pub value: Bytes,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Changes {
    pub revision: Revision,
    /// The keys put or deleted, each once. `None` tells a follower that is too far behind to
    /// scan the space again.
    pub keys: Option<Vec<String>>,
}

#[derive(Debug, Clone)]
pub(crate) enum Action {
    Put(Bytes),
    Delete,
    Check,
}

/// One part of a commit. Conditions are judged on the state before the commit.
#[derive(Debug, Clone)]
pub struct Change {
    pub(crate) space: Space,
    pub(crate) key: String,
    pub(crate) action: Action,
    /// The version that the document must have; `Some(None)` when it must be absent.
    pub(crate) expected: Option<Option<Version>>,
}

impl Change {
    pub fn put(space: Space, key: impl Into<String>, value: impl Into<Bytes>) -> Self {
        Self { action: Action::Put(value.into()), ..Self::check(space, key) }
    }

    pub fn delete(space: Space, key: impl Into<String>) -> Self {
        Self { action: Action::Delete, ..Self::check(space, key) }
    }

    /// Writes nothing: it only carries a condition.
    pub fn check(space: Space, key: impl Into<String>) -> Self {
        Self { space, key: key.into(), action: Action::Check, expected: None }
    }

    /// Holds if the document is as it was read: at that version, or absent.
    pub fn if_read(self, version: Option<Version>) -> Self {
        Self { expected: Some(version), ..self }
    }

    pub fn if_version(self, version: Version) -> Self {
        self.if_read(Some(version))
    }

    pub fn if_absent(self) -> Self {
        self.if_read(None)
    }

    pub(crate) fn check_keys(changes: &[Self]) -> Result<(), StoreError> {
        let fit = changes.iter().all(|change| change.key.len() <= MAX_KEY_BYTES);
        if fit { Ok(()) } else { Err(StoreError::KeyTooLong) }
    }

    pub(crate) fn conflict(&self) -> StoreError {
        StoreError::Conflict { space: self.space.name, key: self.key.clone() }
    }

    pub(crate) fn is_followed(&self) -> bool {
        self.space.followed && !matches!(self.action, Action::Check)
    }
}

#[async_trait]
pub trait Documents: Send + Sync {
    async fn get(&self, space: Space, key: &str) -> Result<Option<Document>, StoreError>;

    /// Up to `limit` documents whose keys start with `prefix` and sort after `after`, in byte order.
    async fn scan(
        &self,
        space: Space,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Document>, StoreError>;

    /// Makes all the changes durable, or none. Every document put gets the version returned.
    async fn commit(&self, changes: Vec<Change>) -> Result<Version, StoreError>;

    /// Where to follow a space from. Read it before the first scan.
    async fn revision(&self, space: Space) -> Result<Revision, StoreError>;

    /// What was committed to a followed space since `after`. Cheap enough to poll.
    async fn changes(&self, space: Space, after: Revision) -> Result<Changes, StoreError>;
}

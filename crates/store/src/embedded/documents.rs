//! Documents on sled.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use async_trait::async_trait;

use super::Embedded;
use super::values::Stored;
use crate::documents::{Action, FOLLOWED_COMMITS};
use crate::{
    Change, Changes, Document, Documents, KeyRange, Order, Revision, Space, StoreError, Version,
};

pub(super) const DOCUMENT: u8 = b'd';

pub(super) fn stored(space: &str, key: &str) -> Vec<u8> {
    [&[DOCUMENT], space.as_bytes(), &[0], key.as_bytes()].concat()
}

fn document(key: String, found: Stored) -> Document {
    Document { key, version: Version(found.version), value: found.bytes }
}

/// The latest commits to followed spaces. Followers live in this process, so memory will do.
pub(super) struct Recent {
    /// Commits up to this version are not listed.
    forgotten: u64,
    commits: VecDeque<(u64, Vec<(Space, String)>)>,
}

impl Recent {
    pub(super) fn starting_at(version: u64) -> Self {
        Self { forgotten: version, commits: VecDeque::new() }
    }

    fn push(&mut self, version: u64, keys: Vec<(Space, String)>) {
        self.commits.push_back((version, keys));
        if self.commits.len() > FOLLOWED_COMMITS
            && let Some((oldest, _)) = self.commits.pop_front()
        {
            self.forgotten = oldest;
        }
    }

    fn revision(&self) -> Revision {
        Revision(self.commits.back().map_or(self.forgotten, |(version, _)| *version))
    }
}

#[async_trait]
impl Documents for Embedded {
    async fn get(&self, space: Space, key: &str) -> Result<Option<Document>, StoreError> {
        let at = stored(space.name, key);
        let found = self.read_aside(move |values| values.get(&at)).await?;
        Ok(found.map(|found| document(key.into(), found)))
    }

    async fn scan(
        &self,
        space: Space,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Document>, StoreError> {
        let mut range = KeyRange::prefixed(stored(space.name, prefix));
        if let Some(after) = after {
            range = range.after(&stored(space.name, after));
        }
        let found =
            self.read_aside(move |values| values.scan(range, Order::Ascending, limit)).await?;
        let start = stored(space.name, "").len();
        let name = |key: &[u8]| String::from_utf8_lossy(&key[start..]).into_owned();
        Ok(found.into_iter().map(|(key, found)| document(name(&key), found)).collect())
    }

    async fn commit(&self, changes: Vec<Change>) -> Result<Version, StoreError> {
        Change::check_keys(&changes)?;
        let mut writes = BTreeMap::new();
        for change in &changes {
            let value = match &change.action {
                Action::Put(bytes) => Some(self.stage(bytes.clone()).await?),
                Action::Delete => None,
                Action::Check => continue,
            };
            writes.insert(stored(change.space.name, &change.key), value);
        }
        let recent = self.recent.clone();
        self.write(move |transaction| {
            for change in &changes {
                if let Some(expected) = change.expected
                    && transaction.version_of(&stored(change.space.name, &change.key))?.map(Version)
                        != expected
                {
                    return Err(change.conflict());
                }
            }
            let version = transaction.values.next_id()?;
            writes.into_iter().try_for_each(|(key, value)| transaction.set(key, version, value))?;
            let followed = changes.into_iter().filter(Change::is_followed);
            let keys: Vec<_> = followed.map(|change| (change.space, change.key)).collect();
            if !keys.is_empty() {
                transaction.when_applied(move || recent.lock().push(version, keys));
            }
            Ok(version)
        })
        .await
        .map(Version)
    }

    async fn revision(&self, _: Space) -> Result<Revision, StoreError> {
        Ok(self.recent.lock().revision())
    }

    async fn changes(&self, space: Space, after: Revision) -> Result<Changes, StoreError> {
        let recent = self.recent.lock();
        let keys = (after.0 >= recent.forgotten).then(|| {
            let commits = recent.commits.iter().rev().take_while(|(version, _)| *version > after.0);
            let changed = commits.flat_map(|(_, keys)| keys).filter(|(of, _)| *of == space);
            changed.map(|(_, key)| key.clone()).collect::<BTreeSet<_>>().into_iter().collect()
        });
        Ok(Changes { revision: recent.revision(), keys })
    }
}

//! Documents in PostgreSQL. Keys are `bytea`, which allows NUL and sorts by byte.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use tokio_postgres::Row;

use super::{Postgres, most};
use crate::documents::{Action, FOLLOWED_COMMITS};
use crate::{Change, Changes, Document, Documents, KeyRange, Revision, Space, StoreError, Version};

/// Long enough for a value of a hundred megabytes.
const TIMEOUT: Duration = Duration::from_secs(30);
const FOLLOW_TIMEOUT: Duration = Duration::from_secs(3);

const GET: &str =
    "select key, version, value from tollgate_documents where space = $1 and key = $2";
const SCAN: &str = "
    select key, version, value from tollgate_documents
    where space = $1 and key >= $2 and key < $3 order by key limit $4";
const COMMIT: &str = "select tollgate_commit($1, $2, $3, $4, $5, $6, $7)";
const REVISION: &str = "select revision from tollgate_spaces where space = $1";
const CHANGES: &str =
    "select revision, keys from tollgate_changes where space = $1 and revision > $2 order by 1";

pub(super) fn text(key: &[u8]) -> String {
    String::from_utf8_lossy(key).into_owned()
}

fn document(row: &Row) -> Result<Document, StoreError> {
    let (version, value): (i64, Vec<u8>) = (row.try_get(1)?, row.try_get(2)?);
    Ok(Document {
        key: text(row.try_get(0)?),
        version: Version(version as u64),
        value: value.into(),
    })
}

fn column<'a, T>(changes: &'a [Change], of: impl Fn(&'a Change) -> T) -> Vec<T> {
    changes.iter().map(of).collect()
}

#[async_trait]
impl Documents for Postgres {
    async fn get(&self, space: Space, key: &str) -> Result<Option<Document>, StoreError> {
        self.shared
            .query(TIMEOUT, GET, &[&space.name, &key.as_bytes()])
            .await?
            .first()
            .map(document)
            .transpose()
    }

    async fn scan(
        &self,
        space: Space,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Document>, StoreError> {
        // No text has the byte 0xff.
        let mut range =
            KeyRange { start: prefix.into(), end: [prefix.as_bytes(), &[0xff]].concat() };
        if let Some(after) = after {
            range = range.after(after.as_bytes());
        }
        let rows = self
            .shared
            .query(TIMEOUT, SCAN, &[&space.name, &range.start, &range.end, &most(limit)])
            .await?;
        rows.iter().map(document).collect()
    }

    async fn commit(&self, changes: Vec<Change>) -> Result<Version, StoreError> {
        Change::check_keys(&changes)?;
        let spaces = column(&changes, |change| change.space.name);
        let keys = column(&changes, |change| change.key.as_bytes());
        let bodies = column(&changes, |change| match &change.action {
            Action::Put(value) => Some(&value[..]),
            Action::Delete | Action::Check => None,
        });
        let expected = column(&changes, |change| {
            change.expected.map(|read| read.map_or(0, |version| version.0 as i64))
        });
        let writes = column(&changes, |change| !matches!(change.action, Action::Check));
        let (followed, kept) = (column(&changes, Change::is_followed), most(FOLLOWED_COMMITS));
        let rows = self
            .shared
            .query(
                TIMEOUT,
                COMMIT,
                &[&spaces, &keys, &bodies, &expected, &writes, &followed, &kept],
            )
            .await?;
        match rows[0].try_get::<_, i64>(0)? {
            failed @ ..0 => Err(changes[(-failed - 1) as usize].conflict()),
            version => Ok(Version(version as u64)),
        }
    }

    async fn revision(&self, space: Space) -> Result<Revision, StoreError> {
        let rows = self.shared.query(FOLLOW_TIMEOUT, REVISION, &[&space.name]).await?;
        Ok(Revision(rows.first().map_or(Ok(0), |row| row.try_get::<_, i64>(0))? as u64))
    }

    async fn changes(&self, space: Space, after: Revision) -> Result<Changes, StoreError> {
        let rows =
            self.shared.query(FOLLOW_TIMEOUT, CHANGES, &[&space.name, &(after.0 as i64)]).await?;
        let (mut revision, mut keys) = (after, BTreeSet::new());
        for row in &rows {
            revision = Revision(row.try_get::<_, i64>(0)? as u64);
            keys.extend(row.try_get::<_, Vec<&[u8]>>(1)?.into_iter().map(text));
        }
        let complete = revision.0 - after.0 == rows.len() as u64;
        Ok(Changes { revision, keys: complete.then(|| keys.into_iter().collect()) })
    }
}

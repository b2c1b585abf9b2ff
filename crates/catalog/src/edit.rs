//! Changing the catalog. An edit is worked out on a snapshot and commits only if all that it read
//! is unchanged; otherwise it is worked out again. So no node can undo another's change unseen.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tollgate_store::{Change, Space, StoreError, Version};

use crate::catalog::RECORDS;
use crate::holdings::{ONLY, Record, address};
use crate::vault::Vault;
use crate::{Account, Catalog, Error, Owner, Snapshot};

/// Uploads, which are too large to keep in a snapshot. Their keys start with their owner.
pub(crate) const BLOBS: Space = Space::new("catalog-blobs");
/// Every node keeps every record in memory, so one owner's records of one kind have a budget.
const MAX_TABLE_MIB: usize = 256;
/// Records up to this size are limited by their number alone, which is quicker to check.
const SMALL_RECORD_BYTES: usize = 32 << 10;
const MAX_ATTEMPTS: u64 = 50;

pub(crate) struct Edit<'a> {
    pub(crate) snapshot: &'a Snapshot,
    vault: &'a Vault,
    reads: BTreeMap<String, Option<Version>>,
    writes: Vec<Change>,
}

impl<'a> Edit<'a> {
    pub(crate) fn read<T: Record>(&mut self, owner: &str, name: &str) -> Option<&'a Arc<T>> {
        let row = self.snapshot.row::<T>(owner, name);
        self.reads.insert(address(owner, T::KIND, name), row.map(|row| row.version));
        row.map(|row| &row.record)
    }

    pub(crate) fn require<T: Record>(
        &mut self,
        owner: &str,
        name: &str,
    ) -> Result<&'a Arc<T>, Error> {
        self.read(owner, name).ok_or_else(|| Error::not_found(T::KIND, name))
    }

    /// Makes sure that nothing is written for an account that is gone or going.
    pub(crate) fn account(&mut self, name: &str) -> Result<&'a Arc<Account>, Error> {
        let account = self.read::<Account>(name, ONLY).filter(|account| !account.closing);
        account.ok_or_else(|| Error::not_found(Account::KIND, name))
    }

    pub(crate) fn owner<'o>(&mut self, owner: &'o Owner) -> Result<&'o str, Error> {
        if let Some(account) = owner.account() {
            self.account(account.as_str())?;
        }
        Ok(owner.as_str())
    }

    pub(crate) fn put<T: Record>(
        &mut self,
        owner: &str,
        name: &str,
        record: &T,
    ) -> Result<(), Error> {
        let held = self.snapshot.owners.get(owner).map_or(0, |holdings| T::table(holdings).len());
        if self.read::<T>(owner, name).is_none() && held >= T::LIMIT {
            let (kind, limit) = (T::KIND, T::LIMIT);
            return Err(Error::Conflict(format!(
                "there may be {limit} {kind}s at most; delete one first"
            )));
        }
        let address = address(owner, T::KIND, name);
        let value = self.vault.encode(&address, record)?;
        if value.len() > SMALL_RECORD_BYTES {
            let rows =
                self.snapshot.owners.get(owner).into_iter().flat_map(|holdings| T::table(holdings));
            let others: usize =
                rows.filter(|(other, _)| ***other != *name).map(|(_, row)| row.stored_bytes).sum();
            if others + value.len() > MAX_TABLE_MIB << 20 {
                return Err(Error::Conflict(format!(
                    "the {}s may take {MAX_TABLE_MIB} MiB in all; delete one first",
                    T::KIND
                )));
            }
        }
        self.writes.push(Change::put(RECORDS, address, value));
        Ok(())
    }

    pub(crate) fn delete<T: Record>(&mut self, owner: &str, name: &str) {
        self.also(Change::delete(RECORDS, address(owner, T::KIND, name)));
    }

    pub(crate) fn put_blob(&mut self, key: String, bytes: &[u8]) {
        let sealed = self.vault.seal(&key, bytes);
        self.also(Change::put(BLOBS, key, sealed));
    }

    pub(crate) fn also(&mut self, change: Change) {
        self.writes.push(change);
    }
}

impl Catalog {
    /// When this returns, the change is durable and in this node's snapshot.
    pub(crate) async fn edit<T>(
        &self,
        work: impl Fn(&mut Edit<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        for attempt in 0..MAX_ATTEMPTS {
            self.refresh().await?;
            let snapshot = self.snapshot();
            let mut edit = Edit {
                snapshot: &snapshot,
                vault: self.vault(),
                reads: BTreeMap::new(),
                writes: Vec::new(),
            };
            let outcome = work(&mut edit)?;
            if edit.writes.is_empty() {
                return Ok(outcome);
            }
            let checks =
                edit.reads.into_iter().map(|(key, read)| Change::check(RECORDS, key).if_read(read));
            match self.vault().documents.commit(checks.chain(edit.writes).collect()).await {
                Ok(_) => return self.refresh().await.map(|()| outcome),
                Err(StoreError::Conflict { .. }) => {
                    tokio::time::sleep(Duration::from_millis(rand::random_range(0..=4 * attempt)))
                        .await;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Err(Error::Contended)
    }

    pub(crate) async fn blob(&self, key: &str) -> Result<Option<Bytes>, Error> {
        let document = self.vault().documents.get(BLOBS, key).await?;
        document
            .map(|document| self.vault().open(key, &document.value).map(Bytes::from))
            .transpose()
    }
}

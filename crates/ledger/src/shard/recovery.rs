//! Rebuilds a shard from the store: the holds open at each account's last checkpoint, and then
//! the log. The work follows the log's window, not history.

use foldhash::HashSet;
use tollgate_cluster::SHARDS;
use tollgate_model::{AccountId, Timestamp};
use tollgate_store::{Journal, KeyRange, Order, ShardId, StoreError};

use super::log::Log;
use super::{Need, Resident, Shard};
use crate::account::{Entry, OpenHold};
use crate::layout::{self, Scan};

const ROWS_PER_READ: usize = 4096;

impl<T> Shard<T> {
    /// `window` is the most log entries to keep.
    pub(crate) async fn recover(
        journal: &dyn Journal,
        id: ShardId,
        window: usize,
    ) -> Result<Self, StoreError> {
        let mut holds: Vec<(AccountId, Vec<OpenHold>)> = Vec::new();
        let mut rows =
            Scan::new(journal, KeyRange::prefixed(layout::holds_key(id, "")), Order::Ascending);
        while let Some(row) = rows.next().await? {
            holds.push(layout::decode(&row.value)?);
        }
        let mut rows =
            Scan::new(journal, KeyRange::prefixed(layout::log_prefix(id)), Order::Ascending);
        let mut row = rows.next().await?;
        let first = row
            .as_ref()
            .and_then(|row| row.key.last_chunk())
            .map_or(0, |number| u64::from_be_bytes(*number));
        let mut shard = Self::new(id, Log::new(id, window, first));
        shard.restore(journal, holds).await?;

        // Many values at a time, so that the rows they need are fetched together.
        while row.is_some() {
            let (mut values, mut count) = (Vec::new(), 0);
            while let Some(value) = row.take_if(|_| count < ROWS_PER_READ) {
                let entries = entries(&value.value)?;
                count += entries.len();
                values.push((value.key, entries));
                row = rows.next().await?;
            }
            shard.replay(journal, values).await?;
        }
        Ok(shard)
    }

    async fn restore(
        &mut self,
        journal: &dyn Journal,
        holds: Vec<(AccountId, Vec<OpenHold>)>,
    ) -> Result<(), StoreError> {
        self.fetch(journal, holds.iter().map(|(id, _)| Need::Account(id.clone())).collect())
            .await?;
        let (mut needs, mut missing) = (HashSet::default(), Vec::new());
        for (id, holds) in &holds {
            let account = &mut self.resident(id).account;
            holds.iter().for_each(|hold| account.hold_needs(hold, &mut missing));
            needs.extend(missing.drain(..).map(|key| Need::Row(account.book(), key)));
        }
        self.fetch(journal, needs).await?;
        holds.into_iter().for_each(|(id, holds)| self.resident(&id).account.restore(holds));
        Ok(())
    }

    async fn replay(
        &mut self,
        journal: &dyn Journal,
        values: Vec<(Vec<u8>, Vec<Entry>)>,
    ) -> Result<(), StoreError> {
        let all = || values.iter().flat_map(|(_, entries)| entries);
        let absent = all().filter(|entry| !self.accounts.contains_key(&entry.account));
        let absent = absent.map(|entry| Need::Account(entry.account.clone())).collect();
        self.fetch(journal, absent).await?;

        let (mut needs, mut missing) = (HashSet::default(), Vec::new());
        for entry in all() {
            let account = &mut self.resident(&entry.account).account;
            if !account.includes(entry) {
                account.entry_needs(entry, &mut missing);
                needs.extend(missing.drain(..).map(|key| Need::Row(account.book(), key)));
            }
        }
        self.fetch(journal, needs).await?;

        for (key, entries) in values {
            let count = entries.len();
            for entry in entries {
                let resident = self.accounts.get_mut(&entry.account).expect("it was just fetched");
                if !resident.account.includes(&entry) {
                    resident
                        .logged_in
                        .get_or_insert_with(|| self.log.keep_next_for(entry.account.clone()));
                    resident.account.replay(entry);
                }
            }
            if self.log.append(count, 0) != key {
                return Err(layout::corrupt("a part of the log is missing"));
            }
        }
        Ok(())
    }

    fn resident(&mut self, id: &AccountId) -> &mut Resident {
        self.accounts.get_mut(id).expect("it was just fetched")
    }

    async fn fetch(
        &mut self,
        journal: &dyn Journal,
        needs: HashSet<Need>,
    ) -> Result<(), StoreError> {
        for needs in Vec::from_iter(needs).chunks(ROWS_PER_READ) {
            let keys: Vec<_> = needs.iter().map(Need::key).collect();
            self.supply(needs.to_vec(), journal.get(&keys).await?)?;
        }
        Ok(())
    }
}

fn entries(mut bytes: &[u8]) -> Result<Vec<Entry>, StoreError> {
    let mut entries = Vec::new();
    while !bytes.is_empty() {
        let (entry, rest) = postcard::take_from_bytes(bytes).map_err(layout::corrupt)?;
        entries.push(entry);
        bytes = rest;
    }
    Ok(entries)
}

/// Makes an imported journal fit for a single node or a cluster, whichever it came from. It ends
/// the holds that were open and folds every shard's log into the accounts, so that nothing is
/// keyed by shard any more. No node may be running on the journal.
pub async fn fold_imported(journal: &dyn Journal) -> Result<(), StoreError> {
    for id in (0..SHARDS).map(ShardId) {
        let mut shard = Shard::<()>::recover(journal, id, 0).await?;
        shard.abandon_holds(Timestamp::now());
        while let Some(batch) = shard.take_commit() {
            journal.commit(None, batch).await?;
            shard.committed();
        }
    }
    Ok(())
}

//! A journal in memory, which answers at once.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use parking_lot::Mutex;
use tollgate_model::{AccountId, Timestamp};
use tollgate_store::{Batch, Fence, Journal, KeyRange, Order, Row, StoreError};

use crate::command::{Command, Reply};
use crate::shard::{Need, Shard};

pub(super) fn at_once<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().expect("memory never waits")
}

#[derive(Default)]
pub(super) struct Database(Mutex<BTreeMap<Vec<u8>, Bytes>>);

impl Database {
    pub(super) fn read(&self, needs: &[Need]) -> Vec<Option<Bytes>> {
        at_once(self.get(&needs.iter().map(Need::key).collect::<Vec<_>>())).unwrap()
    }

    pub(super) fn write(&self, batch: Batch) {
        let mut rows = self.0.lock();
        for (key, value) in batch {
            match value {
                Some(value) => rows.insert(key, value),
                None => rows.remove(&key),
            };
        }
    }

    /// Makes the shard's loads and commits until it has none left.
    pub(super) fn serve(&self, shard: &mut Shard<()>, now: Timestamp) {
        while let Some(needs) = shard.take_load(now) {
            let rows = self.read(&needs);
            shard.loaded(needs, rows, now).unwrap();
        }
        while let Some(batch) = shard.take_commit() {
            self.write(batch);
            shard.committed();
        }
    }

    pub(super) fn ask(
        &self,
        shard: &mut Shard<()>,
        account: &AccountId,
        command: Command,
        now: Timestamp,
    ) -> Reply {
        shard.ask((), account.clone(), command, now);
        self.serve(shard, now);
        shard.outbox.replies.pop_back().expect("every command is answered").1
    }

    pub(super) fn copy(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }
}

#[async_trait]
impl Journal for Database {
    async fn get(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Bytes>>, StoreError> {
        let rows = self.0.lock();
        Ok(keys.iter().map(|key| rows.get(key).cloned()).collect())
    }

    async fn scan(
        &self,
        range: KeyRange,
        order: Order,
        limit: usize,
    ) -> Result<Vec<Row>, StoreError> {
        let rows = self.0.lock();
        let found = rows.range(range.start.clone()..range.end.max(range.start));
        let found = found.map(|(key, value)| Row { key: key.clone(), value: value.clone() });
        Ok(if order == Order::Ascending {
            found.take(limit).collect()
        } else {
            found.rev().take(limit).collect()
        })
    }

    async fn commit(&self, _: Option<Fence>, batch: Batch) -> Result<(), StoreError> {
        self.write(batch);
        Ok(())
    }
}

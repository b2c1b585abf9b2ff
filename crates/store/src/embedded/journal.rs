//! The journal of a single node: the overlay, then sled's rows, then its packs. The folder's lock
//! admits one process, so there is nothing to fence.

use async_trait::async_trait;
use bytes::Bytes;

use super::Embedded;
use super::appender::Request;
use super::packs::{PACK, Packs};
use super::values::Values;
use crate::{Batch, Fence, Journal, KeyRange, Order, Row, StoreError};

pub(super) const JOURNAL: u8 = b'j';

pub(super) fn stored(key: &[u8]) -> Vec<u8> {
    [&[JOURNAL], key].concat()
}

#[async_trait]
impl Journal for Embedded {
    async fn get(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Bytes>>, StoreError> {
        let (overlay, packs) = (self.overlay.clone(), self.packs.clone());
        let get = move |values: &Values, key: &Vec<u8>| {
            if let Some(recent) = overlay.read().get(key) {
                return Ok(recent);
            }
            let own = values.get(&stored(key))?;
            own.map_or_else(|| packs.get(values, key), |found| Ok(Some(found.bytes)))
        };
        if keys.iter().all(|key| self.packs.is_ready_for(key)) {
            return self.read(|values| keys.iter().map(|key| get(values, key)).collect());
        }
        let keys = keys.to_vec();
        self.read_aside(move |values| keys.iter().map(|key| get(values, key)).collect()).await
    }

    async fn scan(
        &self,
        range: KeyRange,
        order: Order,
        limit: usize,
    ) -> Result<Vec<Row>, StoreError> {
        if range.start >= range.end {
            return Ok(Vec::new());
        }
        let overlay = self.overlay.clone();
        self.read_aside(move |values| {
            let mut rows = overlay.read().scan(&range, order, limit);
            let is_current = |key: &[u8]| !rows.contains_key(&key[1..]);
            let older = values.scan_where(range.under(JOURNAL), order, limit, is_current)?;
            for (key, found) in older {
                rows.insert(Bytes::copy_from_slice(&key[1..]), Some(found.bytes));
            }
            let mut rows = rows
                .into_iter()
                .filter_map(|(key, value)| Some(Row { value: value?, key: key.into() }));
            Ok(std::iter::from_fn(|| order.next(&mut rows)).take(limit).collect())
        })
        .await
    }

    async fn commit(&self, _: Option<Fence>, batch: Batch) -> Result<(), StoreError> {
        let rows = batch.into_iter().map(|(key, value)| (key.into(), value)).collect();
        match self.log.commit_here(rows) {
            Ok(committed) => committed,
            Err(rows) => self.submit(&self.requests, |reply| Request::Commit(rows, reply)).await,
        }
    }

    async fn delete_unlisted(&self, range: KeyRange) -> Result<(), StoreError> {
        if range.start >= range.end {
            return Ok(());
        }
        while !self.read(|values| values.scan(range.under(PACK), Order::Ascending, 1))?.is_empty() {
            let range = range.clone();
            self.write(move |transaction| Packs::discard(transaction, &range).map(|()| 0)).await?;
        }
        self.packs.forget(range);
        Ok(())
    }
}

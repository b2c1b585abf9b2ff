//! The journal on sled. The folder's lock admits one process, so there is nothing to fence.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;

use super::Embedded;
use crate::{Batch, Fence, Journal, KeyRange, Order, Row, StoreError};

pub(super) const JOURNAL: u8 = b'j';

fn stored(key: &[u8]) -> Vec<u8> {
    [&[JOURNAL], key].concat()
}

#[async_trait]
impl Journal for Embedded {
    async fn get(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Bytes>>, StoreError> {
        self.read(|values| {
            keys.iter().map(|key| Ok(values.get(&stored(key))?.map(|found| found.bytes))).collect()
        })
    }

    async fn scan(
        &self,
        range: KeyRange,
        order: Order,
        limit: usize,
    ) -> Result<Vec<Row>, StoreError> {
        let range = KeyRange { start: stored(&range.start), end: stored(&range.end) };
        let found = self.read_aside(move |values| values.scan(range, order, limit)).await?;
        Ok(found
            .into_iter()
            .map(|(key, found)| Row { key: key[1..].to_vec(), value: found.bytes })
            .collect())
    }

    async fn commit(&self, _: Option<Fence>, batch: Batch) -> Result<(), StoreError> {
        let mut writes = BTreeMap::new();
        for (key, value) in batch {
            let value = match value {
                Some(bytes) => Some(self.stage(bytes).await?),
                None => None,
            };
            writes.insert(stored(&key), value);
        }
        self.write(move |transaction| {
            writes.into_iter().try_for_each(|(key, value)| transaction.set(key, 0, value))?;
            Ok(0)
        })
        .await
        .map(drop)
    }
}

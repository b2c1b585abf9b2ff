//! The journal's rows that are in the write-ahead log and not yet in sled. Most of the ledger's
//! own log is deleted while it is still here, and never reaches sled at all.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;

use crate::{KeyRange, Order};

/// `None` hides a row that may be in the layers below.
pub(super) type Layer = BTreeMap<Bytes, Option<Bytes>>;

#[derive(Default)]
pub(super) struct Overlay {
    /// The current lap's.
    pub(super) newest: Layer,
    /// The last lap's, until it has been drained.
    pub(super) draining: Arc<Layer>,
}

impl Overlay {
    pub(super) fn get(&self, key: &[u8]) -> Option<Option<Bytes>> {
        self.newest.get(key).or_else(|| self.draining.get(key)).cloned()
    }

    /// All that it says of the range, at least as far as its first `limit` rows.
    pub(super) fn scan(&self, range: &KeyRange, order: Order, limit: usize) -> Layer {
        let mut found = Layer::new();
        let bounds = (Bound::Included(&range.start[..]), Bound::Excluded(&range.end[..]));
        for layer in [&self.newest, &self.draining] {
            let (mut rows, mut live) = (layer.range::<[u8], _>(bounds), 0);
            while live < limit {
                let Some((key, value)) = order.next(&mut rows) else { break };
                live += usize::from(found.entry(key.clone()).or_insert(value.clone()).is_some());
            }
        }
        found
    }
}

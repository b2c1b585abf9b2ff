//! A capacity of the node, of which no account can take more than its share.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tollgate_model::AccountId;

/// Accounts that hold nothing are forgotten each time that this many more are remembered.
const SWEEP_EVERY: usize = 16_384;

pub(crate) struct Shares {
    node: Arc<Semaphore>,
    accounts: DashMap<AccountId, Arc<Semaphore>, foldhash::fast::RandomState>,
    per_account: u32,
}

/// Given back when it is dropped.
pub(crate) struct Share {
    _node: OwnedSemaphorePermit,
    _account: OwnedSemaphorePermit,
}

impl Shares {
    pub(super) fn new(total: u32, per_account: u32) -> Self {
        let node = Arc::new(Semaphore::new(total as usize));
        Self { node, accounts: DashMap::default(), per_account }
    }

    pub(crate) fn try_take(&self, account: &AccountId, units: u32) -> Option<Share> {
        let _account = self.of(account).try_acquire_many_owned(units).ok()?;
        Some(Share { _node: self.node.clone().try_acquire_many_owned(units).ok()?, _account })
    }

    /// Waits behind the account's own work first, so that only its share queues at the node.
    pub(crate) async fn take(&self, account: &AccountId, units: u32) -> Share {
        let _account = self.of(account).acquire_many_owned(units).await.expect("never closed");
        let _node = self.node.clone().acquire_many_owned(units).await.expect("never closed");
        Share { _node, _account }
    }

    /// How many of the account's shares are taken or waited for.
    pub(crate) fn demand(&self, account: &AccountId) -> usize {
        self.accounts.get(account).map_or(0, |share| Arc::strong_count(&share) - 1)
    }

    fn of(&self, account: &AccountId) -> Arc<Semaphore> {
        if let Some(known) = self.accounts.get(account) {
            return known.clone();
        }
        if (self.accounts.len() + 1).is_multiple_of(SWEEP_EVERY) {
            self.accounts.retain(|_, share| Arc::strong_count(share) > 1);
        }
        let fresh = || Arc::new(Semaphore::new(self.per_account as usize));
        self.accounts.entry(account.clone()).or_insert_with(fresh).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_gets_its_share_and_the_node_its_total() {
        let shares = Shares::new(3, 2);
        let [a, b] = ["a", "b"].map(|name| name.parse().unwrap());
        let held = shares.try_take(&a, 2).unwrap();
        assert!(shares.try_take(&a, 1).is_none());
        assert!(shares.try_take(&b, 2).is_none());
        assert!(shares.try_take(&b, 1).is_some());
        assert_eq!([&a, &b].map(|account| shares.demand(account)), [1, 0]);
        drop(held);
        assert!(shares.try_take(&b, 2).is_some());
    }
}

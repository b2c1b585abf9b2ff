//! Which of a shard's log values are still needed, and by whom. Bounding the log bounds the time
//! that a restart or a takeover takes.

use std::collections::VecDeque;

use tollgate_model::AccountId;
use tollgate_store::{Batch, ShardId};

use crate::layout;

/// An account is written out once its oldest entry is this old.
const MAX_AGE_TICKS: u64 = 60;
const MAX_CUT_PER_COMMIT: usize = 256;

struct Value {
    number: u64,
    /// How many entries came before it.
    offset: usize,
    tick: u64,
}

pub(super) struct Log {
    shard: ShardId,
    /// The most entries to keep. With more, an account is written out for more calls at a time.
    window: usize,
    /// Those in the store, oldest first, with no number left out.
    values: VecDeque<Value>,
    next: u64,
    entries: usize,
    /// Accounts with the first value that each needs, oldest first.
    keepers: VecDeque<(u64, AccountId)>,
}

impl Log {
    pub(super) fn new(shard: ShardId, window: usize, next: u64) -> Self {
        Self { shard, window, values: VecDeque::new(), next, entries: 0, keepers: VecDeque::new() }
    }

    /// Keeps the value that will be appended next until the account has been written out.
    pub(super) fn keep_next_for(&mut self, account: AccountId) -> u64 {
        self.keepers.push_back((self.next, account));
        self.next
    }

    /// Gives the new value's key.
    pub(super) fn append(&mut self, entries: usize, tick: u64) -> Vec<u8> {
        self.values.push_back(Value { number: self.next, offset: self.entries, tick });
        self.entries += entries;
        self.next += 1;
        layout::log_key(self.shard, self.next - 1)
    }

    /// Makes every account overdue.
    pub(super) fn empty(&mut self) {
        self.window = 0;
    }

    /// The account that holds the log back, if it has done so for too long. `needs` tells whether
    /// an account still needs the value that it asked to keep.
    pub(super) fn overdue(
        &mut self,
        tick: u64,
        needs: impl Fn(&AccountId, u64) -> bool,
    ) -> Option<AccountId> {
        while self.keepers.pop_front_if(|(number, account)| !needs(account, *number)).is_some() {}
        let (number, _) = self.keepers.front()?;
        let kept = self.values.get((number - self.values.front()?.number) as usize)?;
        let overdue = self.entries - kept.offset > self.window || tick - kept.tick >= MAX_AGE_TICKS;
        self.keepers.pop_front_if(|_| overdue).map(|(_, account)| account)
    }

    /// Deletes values that no account needs.
    pub(super) fn cut(&mut self, batch: &mut Batch) {
        let needed = self.keepers.front().map_or(self.next, |(number, _)| *number);
        let needless =
            std::iter::from_fn(|| self.values.pop_front_if(|value| value.number < needed));
        batch.extend(
            needless
                .take(MAX_CUT_PER_COMMIT)
                .map(|value| (layout::log_key(self.shard, value.number), None)),
        );
    }
}

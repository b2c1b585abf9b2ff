//! One shard's accounts, and the order in which their changes reach the store. Like the accounts
//! it does no I/O: its driver takes loads and commits from it, one of each at a time, and reports
//! back.
//!
//! A commit is one log value with every entry since the last commit. Accounts are written out
//! apart from that, each when it has gathered enough, and the log is cut behind them.

mod log;
mod recovery;

use std::collections::VecDeque;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use tollgate_model::{AccountId, Timestamp};
use tollgate_store::{Batch, ShardId, StoreError};

use self::log::Log;
pub use self::recovery::fold_imported;
use crate::account::rows::RowKey;
use crate::account::{Account, Answer, Effects};
use crate::command::{Command, Reply};
use crate::layout::{self, Book};

/// What has not been used for this many ticks, or up to twice as many, leaves memory.
const EVICT_EVERY_TICKS: u64 = 15;
/// The fewest checkpoints of old accounts that one commit makes room for.
const CHECKPOINTS_PER_COMMIT: usize = 32;

/// A row to fetch from the store.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Need {
    Account(AccountId),
    Row(Book, RowKey),
}

impl Need {
    pub(crate) fn key(&self) -> Vec<u8> {
        match self {
            Self::Account(account) => layout::account_key(account),
            Self::Row(book, key) => key.stored(book),
        }
    }
}

struct Resident {
    account: Account,
    /// The first log value with an entry that the account's last checkpoint does not include.
    logged_in: Option<u64>,
    /// Whether it is listed for a checkpoint in the next commit.
    listed: bool,
    used: bool,
}

/// What goes out together. `T` stands for an asker.
pub(crate) struct Outbox<T> {
    pub(crate) replies: VecDeque<(T, Reply)>,
    pub(crate) raised_events: bool,
}

impl<T> Default for Outbox<T> {
    fn default() -> Self {
        Self { replies: VecDeque::new(), raised_events: false }
    }
}

pub(crate) struct Shard<T> {
    id: ShardId,
    accounts: HashMap<AccountId, Resident>,
    /// Commands whose rows are not in memory yet.
    parked: Vec<(T, AccountId, Command)>,
    loading: bool,
    log: Log,
    effects: Effects,
    checkpoints: Vec<AccountId>,
    /// Replies for after the next commit.
    waiting: Vec<(T, Reply)>,
    /// What follows the commit that is under way, and the accounts that it writes out.
    committing: Option<(Outbox<T>, Vec<AccountId>)>,
    ticks: u64,
    evicted_at: u64,
    /// The bytes that each account's idempotency keys may store in a day.
    pub(crate) replay_quota: u64,
    /// What may be sent now.
    pub(crate) outbox: Outbox<T>,
}

impl<T> Shard<T> {
    fn new(id: ShardId, log: Log) -> Self {
        Self {
            id,
            accounts: HashMap::default(),
            parked: Vec::new(),
            loading: false,
            log,
            effects: Effects::default(),
            checkpoints: Vec::new(),
            waiting: Vec::new(),
            committing: None,
            ticks: 0,
            evicted_at: 0,
            replay_quota: u64::MAX,
            outbox: Outbox::default(),
        }
    }

    pub(crate) fn ask(&mut self, asker: T, account: AccountId, command: Command, now: Timestamp) {
        let (mut missing, replay_quota) = (Vec::new(), self.replay_quota);
        let answer = self.change(&account, |account, effects| {
            account.needs(&command, now, &mut missing);
            missing.is_empty().then(|| account.execute(&command, now, replay_quota, effects))
        });
        match answer.flatten() {
            Some(Answer::Now(reply)) => self.outbox.replies.push_back((asker, reply)),
            Some(Answer::Durably(reply)) => self.waiting.push((asker, reply)),
            None => self.parked.push((asker, account, command)),
        }
    }

    /// Call it once a second.
    pub(crate) fn tick(&mut self, now: Timestamp) {
        self.ticks += 1;
        for id in self.holding() {
            self.change(&id, |account, effects| account.expire_holds(now, effects));
        }
    }

    /// Ends every open hold: for a process that has started afresh, and so owns none of them.
    pub(crate) fn abandon_holds(&mut self, now: Timestamp) {
        for id in self.holding() {
            self.change(&id, |account, effects| account.abandon_holds(|_| true, now, effects));
        }
    }

    /// Makes the next commits write everything out, holds that are in no log entry included. No
    /// command may follow.
    pub(crate) fn wind_down(&mut self) {
        self.parked.clear();
        self.checkpoints.extend(self.holding());
        self.log.empty();
    }

    pub(crate) fn uncommitted_entries(&self) -> usize {
        self.effects.entries
    }

    /// Whether `take_load` or `take_commit` has something new.
    pub(crate) fn has_work(&self) -> bool {
        let pending =
            self.effects.entries > 0 || !self.waiting.is_empty() || !self.checkpoints.is_empty();
        (pending && self.committing.is_none()) || (!self.parked.is_empty() && !self.loading)
    }

    pub(crate) fn is_committing(&self) -> bool {
        self.committing.is_some()
    }

    /// The rows to fetch. They are chosen now, and cannot enter memory in any other way before
    /// `loaded`, so what the store returns for them cannot be stale.
    pub(crate) fn take_load(&mut self, now: Timestamp) -> Option<Vec<Need>> {
        if self.loading || self.parked.is_empty() {
            return None;
        }
        self.loading = true;
        let (mut needs, mut missing) = (HashSet::default(), Vec::new());
        for (_, id, command) in &self.parked {
            match self.accounts.get_mut(id) {
                Some(Resident { account, .. }) => {
                    account.needs(command, now, &mut missing);
                    needs.extend(missing.drain(..).map(|key| Need::Row(account.book(), key)));
                }
                None => drop(needs.insert(Need::Account(id.clone()))),
            }
        }
        Some(needs.into_iter().collect())
    }

    pub(crate) fn loaded(
        &mut self,
        needs: Vec<Need>,
        rows: Vec<Option<Bytes>>,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        self.loading = false;
        self.supply(needs, rows)?;
        for (asker, account, command) in std::mem::take(&mut self.parked) {
            self.ask(asker, account, command, now);
        }
        Ok(())
    }

    /// The next batch to make durable, unless one is under way or there is nothing to write.
    pub(crate) fn take_commit(&mut self) -> Option<Batch> {
        if self.committing.is_some() {
            return None;
        }
        // Between commits, a row that is not dirty is in the store.
        if self.ticks >= self.evicted_at + EVICT_EVERY_TICKS {
            self.evict();
        }
        let Effects { log, entries, writes: mut batch, events } = std::mem::take(&mut self.effects);
        if entries > 0 {
            self.effects.log.reserve(log.len());
            batch.push((self.log.append(entries, self.ticks), Some(log.into())));
        }
        batch.extend(events.iter().map(|event| (event.key(), Some(layout::encode(event)))));
        let mut written = std::mem::take(&mut self.checkpoints);
        written.iter().for_each(|id| self.checkpoint(id, &mut batch));
        for _ in 0..entries.max(CHECKPOINTS_PER_COMMIT) {
            let needs = |id: &AccountId, number| {
                self.accounts.get(id).is_some_and(|it| it.logged_in == Some(number))
            };
            let Some(id) = self.log.overdue(self.ticks, needs) else { break };
            self.checkpoint(&id, &mut batch);
            written.push(id);
        }
        self.log.cut(&mut batch);

        let replies = Vec::with_capacity(self.waiting.len());
        let replies = std::mem::replace(&mut self.waiting, replies).into();
        self.committing = Some((Outbox { replies, raised_events: !events.is_empty() }, written));
        if batch.is_empty() {
            self.committed();
            return None;
        }
        Some(batch)
    }

    pub(crate) fn committed(&mut self) {
        let Some((mut outbox, written)) = self.committing.take() else { return };
        self.outbox.replies.append(&mut outbox.replies);
        self.outbox.raised_events |= outbox.raised_events;
        // Keys are seldom used twice, and arrive as fast as calls do.
        for id in written {
            self.accounts.entry(id).and_modify(|resident| resident.account.rows.claims.evict());
        }
    }

    /// Runs `change` on an account that is in memory, and notes what it leaves to be written.
    fn change<R>(
        &mut self,
        id: &AccountId,
        change: impl FnOnce(&mut Account, &mut Effects) -> R,
    ) -> Option<R> {
        let (resident, entries) = (self.accounts.get_mut(id)?, self.effects.entries);
        let result = change(&mut resident.account, &mut self.effects);
        resident.used = true;
        if self.effects.entries > entries && resident.logged_in.is_none() {
            resident.logged_in = Some(self.log.keep_next_for(id.clone()));
        }
        if !resident.listed && resident.account.wants_checkpoint() {
            resident.listed = true;
            self.checkpoints.push(id.clone());
        }
        Some(result)
    }

    fn holding(&self) -> Vec<AccountId> {
        let holding = self.accounts.iter().filter(|(_, resident)| resident.account.has_holds());
        let mut ids: Vec<_> = holding.map(|(id, _)| id.clone()).collect();
        ids.sort_unstable();
        ids
    }

    fn supply(&mut self, needs: Vec<Need>, rows: Vec<Option<Bytes>>) -> Result<(), StoreError> {
        for (need, row) in needs.into_iter().zip(rows) {
            match need {
                Need::Account(id) => {
                    let account = Account::new(id.clone(), layout::decode_or_default(row)?);
                    self.accounts.entry(id).or_insert(Resident {
                        account,
                        logged_in: None,
                        listed: false,
                        used: true,
                    });
                }
                Need::Row(book, key) => {
                    // Unless the account was evicted or closed meanwhile.
                    if let Some(resident) =
                        self.accounts.get_mut(&book.account).filter(|it| it.account.book() == book)
                    {
                        resident.account.rows.load(key, row)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn checkpoint(&mut self, id: &AccountId, batch: &mut Batch) {
        if let Some(resident) = self.accounts.get_mut(id) {
            resident.account.checkpoint(self.id, batch);
            (resident.logged_in, resident.listed) = (None, false);
        }
    }

    fn evict(&mut self) {
        self.evicted_at = self.ticks;
        self.accounts.retain(|_, resident| {
            resident.account.rows.evict();
            let unwritten = resident.logged_in.is_some() || resident.listed;
            std::mem::take(&mut resident.used) || unwritten || resident.account.has_holds()
        });
    }
}

//! One account's state machine. It is synchronous, does no I/O and takes the time as an argument.
//!
//! Holds open and end through [`Change`]s, which go to the shard's log and are replayed after a
//! crash. Everything else is rare, and is made durable by a checkpoint of the whole account.

mod adjustments;
mod caps;
mod change;
mod holds;
pub(crate) mod meter;
mod quota;
pub(crate) mod rows;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tollgate_model::{AccountId, CallId, Credits, Timestamp};
use tollgate_store::{Batch, ShardId};

pub(crate) use self::change::{Change, Entry, OpenHold};
use self::meter::Meter;
use self::quota::StoredToday;
use self::rows::{ClaimKey, Claimed, RowKey, Rows, Scope, UsageKey};
use crate::calendar::{DAY_MILLIS, Day};
use crate::command::{Command, Reply, Statement};
use crate::layout::{self, Book, Generation, Kind};
use crate::request::Digest;
use crate::segment::{Deed, Position, Record, Segment};
use crate::{Call, Event, RunScope, Totals};

/// A checkpoint is due at this many unwritten records or changed rows.
const CHECKPOINT_RECORDS: usize = 1024;
const CHECKPOINT_ROWS: usize = 512;
const KEY_LIFE_MILLIS: u64 = DAY_MILLIS;

/// An account's own row.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub(crate) generation: Generation,
    /// How many log entries this state includes.
    version: u64,
    position: Position,
    /// The latest day under which a key was claimed, so that a clock set back still finds it.
    claim_day: Day,
    stored: StoredToday,
    credited: Credits,
    meter: Meter,
}

/// What commands have left for the shard's next commit.
#[derive(Default)]
pub(crate) struct Effects {
    /// Encoded [`Entry`]s, one after another.
    pub(crate) log: Vec<u8>,
    pub(crate) entries: usize,
    pub(crate) writes: Batch,
    pub(crate) events: Vec<Event>,
}

/// A reply, and when it may be sent.
pub(crate) enum Answer {
    Now(Reply),
    /// Once all that has been applied so far is durable.
    Durably(Reply),
}

pub(crate) struct Account {
    id: AccountId,
    summary: Summary,
    holds: HashMap<CallId, OpenHold>,
    /// Whether the store has a row of open holds for this account.
    holds_stored: bool,
    pub(crate) rows: Rows,
    /// The records since the last checkpoint.
    segment: Segment,
    /// A change that is in no log entry has to be in the next commit.
    must_checkpoint: bool,
}

impl Account {
    pub(crate) fn new(id: AccountId, summary: Summary) -> Self {
        let segment = Segment::opening(summary.credited, summary.meter.spent.total);
        let (holds, rows) = (HashMap::default(), Rows::default());
        Self { id, summary, holds, holds_stored: false, rows, segment, must_checkpoint: false }
    }

    pub(crate) fn book(&self) -> Book {
        Book { account: self.id.clone(), generation: self.summary.generation }
    }

    pub(crate) fn has_holds(&self) -> bool {
        !self.holds.is_empty()
    }

    /// Adds to `missing` the rows that have to be loaded before `command` can be applied.
    pub(crate) fn needs(&mut self, command: &Command, now: Timestamp, missing: &mut Vec<RowKey>) {
        let key = match command {
            Command::Hold(request) => {
                self.call_needs(&request.call, request.run, Day::of(now), missing);
                request.claim.map(|claim| claim.key)
            }
            Command::Refund(refund) => {
                self.call_needs(&refund.call, None, Day::of(refund.admitted), missing);
                missing.extend(self.rows.refunded.lacks(refund.call.id).map(RowKey::Refunded));
                Some(refund.claim.key)
            }
            Command::Credit(_, claim) => Some(claim.key),
            Command::KnowsKey(key) => Some(*key),
            _ => None,
        };
        if let Some(key) = key {
            let places = self.places_of(key, now).into_iter();
            missing.extend(places.filter_map(|key| self.rows.claims.lacks(key)).map(RowKey::Claim));
        }
    }

    pub(crate) fn execute(
        &mut self,
        command: &Command,
        now: Timestamp,
        replay_quota: u64,
        effects: &mut Effects,
    ) -> Answer {
        match command {
            Command::Standing(terms) => Answer::Now(self.standing(terms, now)),
            Command::Enter(_, request) => self
                .granted_before(request.call.id)
                .unwrap_or_else(|| Answer::Now(self.standing(&request.limits.terms, now))),
            Command::KnowsKey(key) => Answer::Now(Reply::Known(self.claimed(*key, now).is_some())),
            Command::Hold(request) => self.hold(request, now, replay_quota, effects),
            Command::Extend(extension) => self.extend(extension, now, effects),
            Command::Settle(settlement) => {
                Answer::Durably(self.settle(settlement, now, replay_quota, effects))
            }
            Command::Abandon(call) => Answer::Durably(self.abandon(*call, now, effects)),
            Command::Withdraw(call) => Answer::Durably(self.withdraw(*call, now, effects)),
            Command::Renew(calls) => Answer::Now(self.renew(calls)),
            Command::Credit(amount, claim) => Answer::Durably(self.credit(*amount, *claim, now)),
            Command::Refund(refund) => Answer::Durably(self.refund(refund, now)),
            Command::Totals => Answer::Durably(self.statement()),
            Command::Checkpoint => {
                self.must_checkpoint |= !self.segment.records.is_empty();
                Answer::Durably(self.statement())
            }
            Command::Close(generation) => Answer::Durably(self.close(*generation)),
        }
    }

    pub(crate) fn wants_checkpoint(&self) -> bool {
        // A checkpoint writes every open hold, so an account with many waits for more records.
        self.must_checkpoint
            || self.segment.records.len() >= CHECKPOINT_RECORDS.max(self.holds.len())
            || self.rows.dirty() >= CHECKPOINT_ROWS.max(self.holds.len())
    }

    /// Writes out all that has changed. The account then needs none of its log entries.
    pub(crate) fn checkpoint(&mut self, shard: ShardId, batch: &mut Batch) {
        let book = self.book();
        self.must_checkpoint = false;
        batch.push((layout::account_key(&self.id), Some(layout::encode(&self.summary))));
        self.rows.write(&book, batch);

        let holds: Vec<_> = self.holds.values().collect();
        if std::mem::replace(&mut self.holds_stored, !holds.is_empty()) || self.holds_stored {
            let value = self.holds_stored.then(|| layout::encode(&(&self.id, holds)));
            batch.push((layout::holds_key(shard, self.id.as_str()), value));
        }

        let next = Segment::opening(self.summary.credited, self.summary.meter.spent.total);
        let segment = std::mem::replace(&mut self.segment, next);
        if let Some(last) = segment.records.last() {
            batch.push((
                book.key(Kind::Segment, &last.position.key()),
                Some(layout::encode(&segment)),
            ));
            batch.extend(segment.records.iter().filter_map(|record| {
                let key = book.key(Kind::Late, record.settles_late()?.as_bytes());
                Some((key, Some(layout::encode(&record.position))))
            }));
        }
    }

    fn totals(&self) -> Totals {
        let Summary { credited, meter, .. } = &self.summary;
        Totals::new(*credited, meter.held.total, meter.spent.total)
    }

    fn statement(&self) -> Reply {
        let Summary { generation, position, .. } = self.summary;
        Reply::Totals(Statement { totals: self.totals(), generation, position })
    }

    fn record(&mut self, at: Timestamp, amount: Credits, deed: Deed) {
        self.summary.position = self.summary.position.next(at);
        self.segment.records.push(Record { position: self.summary.position, at, amount, deed });
    }

    fn call_needs(
        &mut self,
        call: &Call,
        run: Option<RunScope>,
        day: Day,
        missing: &mut Vec<RowKey>,
    ) {
        let meters = Scope::all_of(call, run).filter_map(|scope| self.rows.meters.lacks(scope));
        missing.extend(meters.map(RowKey::Meter));
        missing.extend(self.rows.usage.lacks(UsageKey::of(call, day)).map(RowKey::Usage));
    }

    /// Where a key that is still alive can be. A new claim goes in the first place.
    fn places_of(&self, key: Digest, now: Timestamp) -> [ClaimKey; 2] {
        let today = Day::of(now).max(self.summary.claim_day);
        [ClaimKey(today, key), ClaimKey(today.back(1), key)]
    }

    fn claimed(&self, key: Digest, now: Timestamp) -> Option<(Day, Claimed)> {
        self.places_of(key, now).into_iter().find_map(|place| {
            let claimed = self.rows.claims.get(&place).value?;
            (now.0 < claimed.at.0 + KEY_LIFE_MILLIS).then_some((place.0, claimed))
        })
    }

    fn claim(&mut self, place: ClaimKey, claimed: Claimed) {
        self.summary.claim_day = self.summary.claim_day.max(place.0);
        self.rows.claims.edit(&place).value = Some(claimed);
    }
}

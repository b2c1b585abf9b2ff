//! The log's entries, and what each does to an account. The same code runs when a command is
//! applied and when the log is replayed.

use serde::{Deserialize, Serialize};
use tollgate_model::{AccountId, CallId, CallOutcome, Credits, Timestamp};

use super::rows::{ClaimKey, Claimant, Claimed, RowKey, Scope, UsageKey};
use super::{Account, Effects};
use crate::calendar::Day;
use crate::segment::Deed;
use crate::{Call, Claim, RunScope};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct OpenHold {
    pub(super) call: Call,
    pub(super) run: Option<RunScope>,
    pub(super) admitted: Timestamp,
    pub(super) amount: Credits,
    pub(super) serial: u64,
    pub(super) read_only: bool,
    pub(super) claim: Option<(Day, Claim)>,
    /// Starts again from nothing under a new owner.
    #[serde(skip)]
    pub(super) unrenewed_ticks: u32,
}

impl OpenHold {
    /// A hold that a crash may forget is logged only together with its end.
    pub(super) fn is_durable(&self) -> bool {
        !self.read_only || self.claim.is_some()
    }

    /// The day that the hold counts in, however long it runs.
    pub(super) fn day(&self) -> Day {
        Day::of(self.admitted)
    }

    fn claim_key(&self) -> Option<ClaimKey> {
        self.claim.map(|(day, claim)| ClaimKey(day, claim.key))
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct End {
    pub(super) call: CallId,
    pub(super) at: Timestamp,
    pub(super) outcome: CallOutcome,
    pub(super) cost: Credits,
    /// What becomes of the call's key; `None` frees it.
    pub(super) key: Option<Claimant>,
    /// Of what was stored for replay.
    pub(super) outcome_bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Change<H = OpenHold> {
    /// A hold was opened, or now has this amount.
    Held(H),
    Ended(End),
}

#[derive(Debug, Deserialize)]
pub(crate) struct Entry {
    pub(crate) account: AccountId,
    version: u64,
    change: Change,
}

impl Account {
    pub(super) fn log(&mut self, change: Change<&OpenHold>, effects: &mut Effects) {
        self.summary.version += 1;
        effects.entries += 1;
        postcard::to_extend(&(&self.id, self.summary.version, change), &mut effects.log)
            .expect("entries have a known length");
    }

    /// Whether a checkpoint has made the entry needless.
    pub(crate) fn includes(&self, entry: &Entry) -> bool {
        entry.version <= self.summary.version
    }

    pub(crate) fn entry_needs(&mut self, entry: &Entry, missing: &mut Vec<RowKey>) {
        if let Change::Held(hold) = &entry.change {
            self.hold_needs(hold, missing);
        }
    }

    pub(crate) fn hold_needs(&mut self, hold: &OpenHold, missing: &mut Vec<RowKey>) {
        self.call_needs(&hold.call, hold.run, hold.day(), missing);
        missing.extend(
            hold.claim_key().and_then(|key| self.rows.claims.lacks(key)).map(RowKey::Claim),
        );
    }

    /// Takes back the holds that were open at the last checkpoint.
    pub(crate) fn restore(&mut self, holds: Vec<OpenHold>) {
        self.holds_stored = true;
        holds.into_iter().for_each(|hold| self.open(hold));
    }

    pub(crate) fn replay(&mut self, entry: Entry) {
        self.summary.version = entry.version;
        match entry.change {
            Change::Held(hold) => self.open(hold),
            Change::Ended(end) => {
                if let Some(hold) = self.holds.remove(&end.call) {
                    self.close_hold(hold, end);
                }
            }
        }
    }

    /// Opens a hold, or gives an open one its new amount.
    pub(super) fn open(&mut self, hold: OpenHold) {
        let (day, before) = (hold.day(), self.holds.get(&hold.call.id).map(|open| open.amount));
        let (added, pin) = (hold.amount - before.unwrap_or_default(), u32::from(before.is_none()));
        self.summary.meter.held.add(day, added);
        for scope in Scope::all_of(&hold.call, hold.run) {
            let row = self.rows.meters.transient(&scope);
            row.value.held.add(day, added);
            row.pins += pin;
        }
        self.rows.usage.transient(&UsageKey::of(&hold.call, day)).pins += pin;
        if let (Some(place), Some((_, claim))) = (hold.claim_key(), hold.claim) {
            let by = Claimant::Running(hold.call.id);
            self.claim(place, Claimed { fingerprint: claim.fingerprint, at: hold.admitted, by });
            self.rows.claims.transient(&place).pins += pin;
        }
        self.holds.insert(hold.call.id, hold);
    }

    /// Charges and records a hold that has been taken out of the open ones.
    pub(super) fn close_hold(&mut self, hold: OpenHold, end: End) {
        let day = hold.day();
        self.summary.meter.held.remove(day, hold.amount);
        self.summary.meter.spent.add(day, end.cost);
        for scope in Scope::all_of(&hold.call, hold.run) {
            let row = self.rows.meters.edit(&scope);
            row.value.held.remove(day, hold.amount);
            row.value.spent.add(day, end.cost);
            row.pins -= 1;
        }

        let usage = self.rows.usage.edit(&UsageKey::of(&hold.call, day));
        usage.value.calls += 1;
        usage.value.errors += u64::from(end.outcome != CallOutcome::Ok);
        usage.value.cost += end.cost;
        usage.pins -= 1;

        if let Some(place) = hold.claim_key() {
            let row = self.rows.claims.edit(&place);
            row.value = row.value.zip(end.key).map(|(claimed, by)| Claimed { by, ..claimed });
            row.pins -= 1;
            if end.key.is_some() {
                self.summary.stored.add_key(Day::of(end.at), end.outcome_bytes);
            }
        }

        let call = self.segment.pack(hold.call);
        self.record(
            end.at,
            end.cost,
            Deed::Call { call, admitted: hold.admitted, outcome: end.outcome },
        );
    }
}

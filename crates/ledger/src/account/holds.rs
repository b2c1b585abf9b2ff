//! The life of a hold: granted, extended, renewed, and ended exactly once.

use tollgate_model::{CallId, CallOutcome, Credits, Timestamp};

use super::caps::Spender;
use super::change::End;
use super::rows::{Claimant, Scope};
use super::{Account, Answer, Change, Effects, OpenHold};
use crate::calendar::Day;
use crate::command::{Extension, Refusal, Reply, Settlement};
use crate::layout::{self, Kind};
use crate::{Claim, Event, HoldRequest, Occurrence};

/// A tick is a second. Ticks are counted, not the clock, so that a jump in time expires nothing.
const HOLD_LIFE_TICKS: u32 = 30;
/// A repeat waits no longer for a call whose owner has been silent for this many.
const SILENT_TICKS: u32 = 4;
const MAX_OPEN_HOLDS: usize = 100_000;

fn refuse(refusal: Refusal) -> Answer {
    Answer::Now(Reply::Refused(refusal))
}

fn granted(hold: &OpenHold) -> Answer {
    let reply = Reply::Granted { amount: hold.amount, serial: hold.serial };
    if hold.is_durable() { Answer::Durably(reply) } else { Answer::Now(reply) }
}

impl Account {
    /// The answer to a request that has been sent again.
    pub(super) fn granted_before(&self, call: CallId) -> Option<Answer> {
        self.holds.get(&call).map(granted)
    }

    pub(super) fn hold(
        &mut self,
        request: &HoldRequest,
        now: Timestamp,
        replay_quota: u64,
        effects: &mut Effects,
    ) -> Answer {
        let HoldRequest { call, limits, run, .. } = request;
        if let Some(answer) = self.granted_before(call.id) {
            return answer;
        }
        if let Some(answer) = request
            .claim
            .filter(|_| !limits.terms.suspended)
            .and_then(|claim| self.repeat(claim, now, effects))
        {
            return answer;
        }
        if request.claim.is_some() && self.summary.stored.on(Day::of(now)) >= replay_quota {
            return refuse(Refusal::ReplayQuota);
        }
        let in_flight = || self.rows.meters.get(&Scope::caller_of(call)).pins;
        if self.holds.len() >= MAX_OPEN_HOLDS
            || limits.in_flight.is_some_and(|most| in_flight() >= most)
        {
            return refuse(Refusal::TooManyInFlight);
        }
        let spender = Spender { call, run: *run, day: Day::of(now), limits };
        let room = match self.room(&spender, request.minimum, now, effects) {
            Ok(room) => room,
            Err(shortfall) => return refuse(Refusal::Short(shortfall)),
        };
        let hold = OpenHold {
            call: call.clone(),
            run: *run,
            admitted: now,
            amount: request.wanted.clamp(request.minimum, room),
            // Every end is a log entry, so a later hold of the same call has a greater serial.
            serial: self.summary.version,
            read_only: request.read_only,
            claim: request.claim.map(|claim| (self.places_of(claim.key, now)[0].0, claim)),
            unrenewed_ticks: 0,
        };
        self.grant(hold, effects)
    }

    pub(super) fn extend(
        &mut self,
        extension: &Extension,
        now: Timestamp,
        effects: &mut Effects,
    ) -> Answer {
        let Some(hold) = self.holds.get(&extension.call).cloned() else {
            return refuse(Refusal::Gone);
        };
        let spender =
            Spender { call: &hold.call, run: hold.run, day: hold.day(), limits: &extension.limits };
        let needed = extension.minimum.saturating_sub(hold.amount);
        match self.room(&spender, needed, now, effects) {
            Ok(room) => {
                let amount =
                    hold.amount + extension.wanted.saturating_sub(hold.amount).clamp(needed, room);
                self.grant(OpenHold { amount, unrenewed_ticks: 0, ..hold }, effects)
            }
            Err(shortfall) => refuse(Refusal::Short(shortfall)),
        }
    }

    pub(super) fn settle(
        &mut self,
        settlement: &Settlement,
        now: Timestamp,
        replay_quota: u64,
        effects: &mut Effects,
    ) -> Reply {
        let Settlement { call, outcome, limits, .. } = *settlement;
        let hold = match self.holds.entry(call) {
            std::collections::hash_map::Entry::Occupied(open)
                if open.get().serial == settlement.serial =>
            {
                open.remove()
            }
            _ => return Reply::Refused(Refusal::Gone),
        };
        let cost = settlement.cost.min(hold.amount);
        // Calls that were admitted under the quota may pass it together, though not without end.
        let has_room = self.summary.stored.on(Day::of(now)) / 2 < replay_quota;
        let replay = settlement.replay.as_ref().filter(|_| has_room);
        let outcome_bytes = replay.map_or(0, |bytes| bytes.len() as u64);
        let key = match (hold.claim, replay) {
            (Some((day, _)), Some(bytes)) => {
                let key = self.book().key(Kind::Outcome, &layout::dated(day, call.as_bytes()));
                effects.writes.push((key, Some(bytes.clone())));
                Some(Claimant::Settled(call, cost))
            }
            _ => settlement.in_doubt.then_some(Claimant::InDoubt(call)),
        };

        let spender = Spender { call: &hold.call, run: hold.run, day: hold.day(), limits: &limits };
        self.report_caps(&spender, cost, now, effects);
        let balance = self.totals().balance - cost.0 as i64;
        if let Some(threshold) =
            limits.terms.low_balance.filter(|low| balance < *low && self.totals().balance >= *low)
        {
            let what = Occurrence::LowBalance { balance, threshold };
            effects.events.push(Event { account: self.id.clone(), at: now, what });
        }

        self.end(hold, End { call, at: now, outcome, cost, key, outcome_bytes }, effects);
        Reply::Charged(cost)
    }

    pub(super) fn abandon(&mut self, call: CallId, at: Timestamp, effects: &mut Effects) -> Reply {
        if let Some(hold) = self.holds.remove(&call) {
            let outcome = if hold.read_only { CallOutcome::Failed } else { CallOutcome::Ambiguous };
            let key = (!hold.read_only).then_some(Claimant::InDoubt(call));
            self.end(
                hold,
                End { call, at, outcome, cost: Credits::ZERO, key, outcome_bytes: 0 },
                effects,
            );
        }
        Reply::Done
    }

    pub(super) fn withdraw(&mut self, call: CallId, at: Timestamp, effects: &mut Effects) -> Reply {
        if let Some(hold) = self.holds.remove(&call) {
            let end = End {
                call,
                at,
                outcome: CallOutcome::Cancelled,
                cost: Credits::ZERO,
                key: None,
                outcome_bytes: 0,
            };
            self.end(hold, end, effects);
        }
        Reply::Done
    }

    pub(super) fn renew(&mut self, calls: &[CallId]) -> Reply {
        for call in calls {
            self.holds.entry(*call).and_modify(|hold| hold.unrenewed_ticks = 0);
        }
        Reply::Done
    }

    /// Ages the holds by a tick, and ends those that nobody renews.
    pub(crate) fn expire_holds(&mut self, now: Timestamp, effects: &mut Effects) {
        self.holds.values_mut().for_each(|hold| hold.unrenewed_ticks += 1);
        self.abandon_holds(|hold| hold.unrenewed_ticks >= HOLD_LIFE_TICKS, now, effects);
    }

    pub(crate) fn abandon_holds(
        &mut self,
        which: impl Fn(&OpenHold) -> bool,
        now: Timestamp,
        effects: &mut Effects,
    ) {
        let mut calls: Vec<_> =
            self.holds.values().filter(|hold| which(hold)).map(|hold| hold.call.id).collect();
        calls.sort_unstable();
        for call in calls {
            self.abandon(call, now, effects);
        }
    }

    /// The answer to a request whose key is in use.
    fn repeat(&mut self, claim: Claim, now: Timestamp, effects: &mut Effects) -> Option<Answer> {
        let (day, claimed) = self.claimed(claim.key, now)?;
        let generation = self.summary.generation;
        Some(match claimed.by {
            _ if claimed.fingerprint != claim.fingerprint => refuse(Refusal::KeyReused),
            Claimant::Adjustment => refuse(Refusal::KeyReused),
            Claimant::Running(call) => {
                match self.holds.get(&call).filter(|hold| hold.unrenewed_ticks >= SILENT_TICKS) {
                    None => refuse(Refusal::KeyBusy),
                    Some(silent) if silent.read_only => {
                        self.abandon(call, now, effects);
                        return None;
                    }
                    // The hold stays, as an owner that was only paused may yet settle it.
                    Some(_) => Answer::Durably(Reply::Ambiguous(call)),
                }
            }
            Claimant::Settled(call, cost) => {
                Answer::Durably(Reply::Replay { call, cost, generation, day })
            }
            Claimant::InDoubt(call) => Answer::Durably(Reply::Ambiguous(call)),
        })
    }

    fn grant(&mut self, hold: OpenHold, effects: &mut Effects) -> Answer {
        if hold.is_durable() {
            self.log(Change::Held(&hold), effects);
        }
        let answer = granted(&hold);
        self.open(hold);
        answer
    }

    fn end(&mut self, hold: OpenHold, end: End, effects: &mut Effects) {
        if !hold.is_durable() {
            self.log(Change::Held(&hold), effects);
        }
        self.log(Change::Ended(end), effects);
        self.close_hold(hold, end);
    }
}

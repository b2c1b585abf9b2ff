//! How much a call may hold: the least that its balance and each of its caps leave.

use tollgate_model::{Cap, Credits, Period, Timestamp};

use super::meter::{Meter, Reading};
use super::rows::Scope;
use super::{Account, Effects};
use crate::calendar::Day;
use crate::command::{Refusal, Reply};
use crate::{Call, Event, Limits, Occurrence, RunScope, Shortfall, Terms};

/// A call, with all that decides which caps it is under.
pub(super) struct Spender<'a> {
    pub(super) call: &'a Call,
    pub(super) run: Option<RunScope>,
    pub(super) day: Day,
    pub(super) limits: &'a Limits,
}

/// A cap that is set. The account's own has no scope.
struct Bound {
    which: Shortfall,
    cap: Cap,
    scope: Option<Scope>,
}

impl Spender<'_> {
    fn bounds(&self) -> impl Iterator<Item = Bound> + use<> {
        let Self { call, limits, run, .. } = *self;
        let scoped = |which, cap, scope| Bound { which, cap, scope: Some(scope) };
        let run_cap = limits.run.map(|credits| Cap { credits, per: Period::Total });
        let bounds = [
            limits.terms.cap.map(|cap| Bound { which: Shortfall::AccountCap, cap, scope: None }),
            limits.gateway.map(|cap| {
                scoped(Shortfall::GatewayCap, cap, Scope::Gateway(call.gateway.clone()))
            }),
            limits
                .key
                .zip(call.key.as_ref())
                .map(|(cap, key)| scoped(Shortfall::KeyCap, cap, Scope::Key(key.clone()))),
            limits.caller.map(|cap| scoped(Shortfall::CallerCap, cap, Scope::caller_of(call))),
            run_cap.zip(run).map(|(cap, run)| scoped(Shortfall::RunCap, cap, Scope::Run(run))),
        ];
        bounds.into_iter().flatten()
    }
}

impl Account {
    pub(super) fn standing(&self, terms: &Terms, now: Timestamp) -> Reply {
        let used_up = |cap| {
            self.summary.meter.read(cap, Day::of(now), terms.cycle_day).unspent == Credits::ZERO
        };
        let shortfall = if terms.suspended {
            Shortfall::Suspended
        } else if self.unspent(terms) == Credits::ZERO {
            Shortfall::Balance
        } else if terms.cap.is_some_and(used_up) {
            Shortfall::AccountCap
        } else {
            return Reply::Done;
        };
        Reply::Refused(Refusal::Short(shortfall))
    }

    /// How much more may be held, which is at least `needed`.
    pub(super) fn room(
        &mut self,
        spender: &Spender,
        needed: Credits,
        now: Timestamp,
        effects: &mut Effects,
    ) -> Result<Credits, Shortfall> {
        let terms = &spender.limits.terms;
        if terms.suspended {
            return Err(Shortfall::Suspended);
        }
        let mut room = self.unspent(terms).saturating_sub(self.summary.meter.held.total);
        if room < needed {
            return Err(Shortfall::Balance);
        }
        for bound in spender.bounds() {
            let reading = self.read(spender, &bound);
            if reading.room < needed {
                if reading.unspent < needed {
                    self.report(spender, &bound, reading.since, now, effects);
                }
                return Err(bound.which);
            }
            room = room.min(reading.room);
        }
        Ok(room)
    }

    /// Reports the caps that a charge of `cost` is about to use up.
    pub(super) fn report_caps(
        &mut self,
        spender: &Spender,
        cost: Credits,
        now: Timestamp,
        effects: &mut Effects,
    ) {
        for bound in spender.bounds() {
            let reading = self.read(spender, &bound);
            if reading.unspent <= cost {
                self.report(spender, &bound, reading.since, now, effects);
            }
        }
    }

    fn unspent(&self, terms: &Terms) -> Credits {
        let funds = self.summary.credited.saturating_add(terms.credit_limit).min(Credits::MAX);
        funds.saturating_sub(self.summary.meter.spent.total)
    }

    fn meter(&self, bound: &Bound) -> &Meter {
        bound.scope.as_ref().map_or(&self.summary.meter, |scope| &self.rows.meters.get(scope).value)
    }

    fn read(&self, spender: &Spender, bound: &Bound) -> Reading {
        self.meter(bound).read(bound.cap, spender.day, spender.limits.terms.cycle_day)
    }

    fn report(
        &mut self,
        spender: &Spender,
        bound: &Bound,
        since: Day,
        now: Timestamp,
        effects: &mut Effects,
    ) {
        let Bound { which, cap, .. } = *bound;
        if self.meter(bound).reported == Some((cap, since)) {
            return;
        }
        let meter = match &bound.scope {
            Some(scope) => &mut self.rows.meters.edit(scope).value,
            None => &mut self.summary.meter,
        };
        meter.reported = Some((cap, since));
        self.must_checkpoint = true;
        let Call { gateway, key, caller, .. } = spender.call.clone();
        let what = Occurrence::CapReached { which, cap, gateway, key, caller };
        effects.events.push(Event { account: self.id.clone(), at: now, what });
    }
}

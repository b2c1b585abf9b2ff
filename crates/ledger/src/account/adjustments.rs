//! What an operator does to an account: credits, refunds and closing it.

use tollgate_model::{Credits, Timestamp};

use super::rows::{Claimant, Claimed, Scope, UsageKey};
use super::{Account, Summary};
use crate::Claim;
use crate::calendar::Day;
use crate::command::{Refund, Refusal, Reply};
use crate::layout::Generation;
use crate::segment::Deed;

impl Account {
    pub(super) fn credit(&mut self, amount: Credits, claim: Claim, now: Timestamp) -> Reply {
        self.once(claim, now, |account| {
            account.summary.credited =
                account.summary.credited.checked_add(amount).ok_or(Refusal::TooLarge)?;
            account.record(now, amount, Deed::Credit);
            Ok(())
        })
    }

    /// Gives the amount back to the balance, and to the caps and usage of the call's own day.
    pub(super) fn refund(&mut self, refund: &Refund, now: Timestamp) -> Reply {
        if refund.generation != self.summary.generation {
            return Reply::Refused(Refusal::Gone);
        }
        self.once(refund.claim, now, |account| {
            let (call, day) = (&refund.call, Day::of(refund.admitted));
            let left = refund.charged - account.rows.refunded.get(&call.id).value;
            let amount = refund.amount.unwrap_or(left);
            if amount > left || left == Credits::ZERO {
                return Err(Refusal::MoreThanCharged);
            }
            account.rows.refunded.edit(&call.id).value += amount;
            account.summary.meter.spent.remove(day, amount);
            for scope in Scope::all_of(call, None) {
                account.rows.meters.edit(&scope).value.spent.remove(day, amount);
            }
            let usage = &mut account.rows.usage.edit(&UsageKey::of(call, day)).value;
            usage.cost -= amount;
            usage.refunded += amount;
            let call = account.segment.pack(call.clone());
            account.record(now, amount, Deed::Refund(call));
            Ok(())
        })
    }

    /// Starts the next generation, which is empty. Open holds are gone with the old one.
    pub(super) fn close(&mut self, generation: Generation) -> Reply {
        if generation == self.summary.generation {
            let Summary { version, position, .. } = self.summary;
            let next = Summary {
                generation: Generation(generation.0 + 1),
                version,
                position,
                ..Summary::default()
            };
            *self = Self {
                holds_stored: self.holds_stored,
                must_checkpoint: true,
                ..Self::new(self.id.clone(), next)
            };
        }
        self.statement()
    }

    /// Makes an adjustment, unless its key shows that it has been made.
    fn once(
        &mut self,
        claim: Claim,
        now: Timestamp,
        adjust: impl FnOnce(&mut Self) -> Result<(), Refusal>,
    ) -> Reply {
        let Claim { key, fingerprint } = claim;
        let adjusted = match self.claimed(key, now) {
            Some((_, claimed)) if claimed.fingerprint == fingerprint => Ok(()),
            Some(_) => Err(Refusal::KeyReused),
            None => adjust(self).map(|()| {
                self.claim(
                    self.places_of(key, now)[0],
                    Claimed { fingerprint, at: now, by: Claimant::Adjustment },
                );
                self.must_checkpoint = true;
            }),
        };
        adjusted.map_or_else(Reply::Refused, |()| self.statement())
    }
}

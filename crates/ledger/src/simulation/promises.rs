//! The checks: at every commit, reply, dispatch and admission, and once more at the end.

use std::collections::{BTreeMap, BTreeSet};

use tollgate_model::{Cap, Credits, Period};
use tollgate_store::ShardId;

use super::clients::Attempt;
use super::database::at_once;
use super::world::{ACCOUNTS, FUNDS, World, account, shard_of};
use crate::calendar::Day;
use crate::command::{Command, Reply};
use crate::history::Reader;
use crate::{CallRecord, Claim};

pub(super) const PER_MINUTE: u64 = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Broken {
    Overspent,
    CapPassed,
    AnswerNotOnDisk,
    NotChargedOnce,
    HoldNeverEnded,
    DispatchedTwice,
    RatePassed,
    StoreDamaged,
}

/// What has been seen from outside the nodes, by account.
#[derive(Default)]
pub(super) struct Witness {
    answered: [u64; ACCOUNTS],
    spent_on_disk: [u64; ACCOUNTS],
    admissions: [Vec<u64>; ACCOUNTS],
    dispatched: BTreeSet<(usize, [u8; 16])>,
}

fn keep(promise: bool, broken: Broken) -> Result<(), Broken> {
    if promise { Ok(()) } else { Err(broken) }
}

impl Witness {
    pub(super) fn dispatched(
        &mut self,
        account: usize,
        claim: Option<Claim>,
    ) -> Result<(), Broken> {
        keep(
            claim.is_none_or(|claim| self.dispatched.insert((account, claim.key))),
            Broken::DispatchedTwice,
        )
    }

    pub(super) fn admitted(&mut self, account: usize, now: u64) -> Result<(), Broken> {
        self.admissions[account].push(now);
        let recent = self.admissions[account].iter().filter(|at| now - **at < 60_000);
        keep(recent.count() as u64 <= PER_MINUTE, Broken::RatePassed)
    }

    /// Only a planned move has to carry the window along.
    pub(super) fn window_forgotten(&mut self, shard: ShardId) {
        (0..ACCOUNTS)
            .filter(|index| shard_of(*index) == shard)
            .for_each(|index| self.admissions[index].clear());
    }
}

impl World {
    /// As a reply leaves its node.
    pub(super) fn replied(&mut self, attempt: Attempt, reply: Reply) -> Result<(), Broken> {
        let (Reply::Charged(cost), client) = (reply, &mut self.clients[attempt.client]) else {
            return Ok(());
        };
        keep(client.charged.replace(cost).is_none(), Broken::NotChargedOnce)?;
        self.witness.answered[client.account] += cost.0;
        keep(
            self.witness.answered[client.account] <= self.witness.spent_on_disk[client.account],
            Broken::AnswerNotOnDisk,
        )
    }

    /// Looks at the shard as an owner that took over now would find it.
    pub(super) fn check_store(&mut self, id: ShardId) -> Result<(), Broken> {
        let (mut shard, now) = (self.recover(&self.database, id)?, self.clock(0));
        for index in (0..ACCOUNTS).filter(|index| shard_of(*index) == id) {
            shard.ask(index, account(index), Command::Totals, now);
        }
        if let Some(needs) = shard.take_load(now) {
            let rows = self.database.read(&needs);
            shard.loaded(needs, rows, now).map_err(|_| Broken::StoreDamaged)?;
        }
        shard.take_commit();
        shard.committed();
        for (index, reply) in shard.outbox.replies {
            let Reply::Totals(statement) = reply else { unreachable!() };
            let (totals, limit) = (statement.totals, self.limits.terms.credit_limit);
            keep(
                totals.credited.0 == FUNDS && totals.held + totals.spent <= totals.credited + limit,
                Broken::Overspent,
            )?;
            keep(totals.spent.0 >= self.witness.answered[index], Broken::AnswerNotOnDisk)?;
            self.witness.spent_on_disk[index] = totals.spent.0;
        }
        Ok(())
    }

    /// Compares the records with what the clients did and heard.
    pub(super) fn audit(&self) -> Result<(), Broken> {
        let database = self.database.copy();
        for index in 0..ACCOUNTS {
            let mut shard = self.recover(&database, shard_of(index))?;
            let Reply::Totals(statement) =
                database.ask(&mut shard, &account(index), Command::Checkpoint, self.clock(0))
            else {
                unreachable!()
            };
            keep(statement.totals.held == Credits::ZERO, Broken::HoldNeverEnded)?;
            let reader = Reader::new(&database, account(index), statement);
            let records = at_once(reader.calls(None, usize::MAX)).unwrap().items;
            let used: u64 = at_once(reader.usage(Day(0)..Day(u32::MAX)))
                .unwrap()
                .iter()
                .map(|row| row.cost.0)
                .sum();
            let sound = at_once(reader.audit_records()).unwrap().problems.is_empty();
            keep(sound && used == statement.totals.spent.0, Broken::StoreDamaged)?;

            for client in self.clients.iter().filter(|client| client.account == index) {
                let own = || records.iter().filter(|record| record.id == client.request.call.id);
                let charged = Credits(own().map(|record| record.cost.0).sum());
                let as_asked = charged == Credits::ZERO || Some(charged) <= client.cost;
                keep(
                    as_asked && client.charged.is_none_or(|heard| heard == charged),
                    Broken::NotChargedOnce,
                )?;
                keep(
                    client.grant.is_none() || client.request.read_only || own().count() > 0,
                    Broken::HoldNeverEnded,
                )?;
            }
            check_cap(&records, self.limits.terms.cap, |_| "")?;
            check_cap(&records, self.limits.gateway, |record| record.gateway.as_str())?;
            check_cap(&records, self.limits.key, |record| {
                record.key.as_ref().map_or("", |key| key.as_str())
            })?;
            check_cap(&records, self.limits.caller, |record| record.caller.as_str())?;
        }
        Ok(())
    }
}

/// A run spans two days, which are in two months.
fn check_cap(
    records: &[CallRecord],
    cap: Option<Cap>,
    scope: fn(&CallRecord) -> &str,
) -> Result<(), Broken> {
    let Some(cap) = cap else { return Ok(()) };
    let mut sums = BTreeMap::<_, Credits>::new();
    for record in records {
        let period = (cap.per != Period::Total).then(|| Day::of(record.admitted_at));
        *sums.entry((scope(record), period)).or_default() += record.cost;
    }
    keep(sums.values().all(|sum| *sum <= cap.credits), Broken::CapPassed)
}

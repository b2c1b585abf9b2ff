//! Compares a shard's every answer with that of a plain list of calls, across days, restarts and
//! evictions, and with limits that change from one command to the next.

use std::sync::Arc;

use proptest::prelude::*;
use tollgate_model::{CallId, CallOutcome, Cap, Credits, Period, Timestamp};
use tollgate_store::ShardId;

use super::database::{Database, at_once};
use super::world::account;
use crate::calendar::{DAY_MILLIS, Day};
use crate::command::{Command, Extension, Refusal, Reply, Settlement};
use crate::shard::Shard;
use crate::{Call, Claim, HoldRequest, Limits, RunScope, Terms};

/// Gateway, key, caller and run, each one of two.
type Who = [u8; 4];

#[derive(Debug, Clone)]
enum Step {
    Credit(u64),
    Hold {
        who: Who,
        limits: Limits,
        minimum: u64,
        extra: u64,
        key: Option<u8>,
    },
    Extend {
        which: usize,
        limits: Limits,
        more: u64,
        extra: u64,
    },
    Settle {
        which: usize,
        cost: u64,
    },
    Hours(u64),
    Restart,
    /// Long enough for every hold to expire, and for all that is idle to leave memory.
    Idle,
}

struct Made {
    id: CallId,
    who: Who,
    at: Timestamp,
    key: Option<u8>,
    /// Held while it is open, and its cost after.
    amount: u64,
    serial: Option<u64>,
    expired: bool,
}

#[derive(Default)]
struct Model {
    credited: u64,
    calls: Vec<Made>,
}

impl Model {
    fn room(&self, who: Who, at: Timestamp, limits: &Limits) -> u64 {
        let sum = |counts: &dyn Fn(&Made) -> bool| {
            self.calls.iter().filter(|call| counts(call)).map(|call| call.amount).sum()
        };
        let left = |cap: Option<Cap>, same: fn(Who, Who) -> bool| {
            let period = |cap: Cap, time| Day::of(time).period(cap.per, limits.terms.cycle_day);
            let used =
                |cap| sum(&|call| same(call.who, who) && period(cap, call.at) == period(cap, at));
            cap.map_or(u64::MAX, |cap| cap.credits.0.saturating_sub(used(cap)))
        };
        (self.credited + limits.terms.credit_limit.0)
            .saturating_sub(sum(&|_| true))
            .min(left(limits.terms.cap, |_, _| true))
            .min(left(limits.gateway, |a, b| a[0] == b[0]))
            .min(left(limits.key, |a, b| a[1] == b[1]))
            .min(left(limits.caller, |a, b| (a[0], a[2]) == (b[0], b[2])))
            .min(left(limits.run.map(|credits| Cap { credits, per: Period::Total }), |a, b| {
                a[3] == b[3]
            }))
    }

    fn open(&self, which: usize) -> Option<usize> {
        let open: Vec<_> =
            (0..self.calls.len()).filter(|index| self.calls[*index].serial.is_some()).collect();
        open.get(which.checked_rem(open.len())?).copied()
    }
}

fn limits() -> impl Strategy<Value = Limits> {
    let per = prop_oneof![Just(Period::Day), Just(Period::Month), Just(Period::Total)];
    let cap = prop::option::weighted(
        0.3,
        (0..60_u64, per).prop_map(|(most, per)| Cap { credits: Credits(most), per }),
    );
    (0..40_u64, 1..=31_u8, prop::array::uniform5(cap)).prop_map(
        |(limit, cycle_day, [cap, gateway, key, caller, run])| {
            let terms = Terms { credit_limit: Credits(limit), cycle_day, cap, ..Terms::default() };
            Limits { terms, gateway, key, caller, run: run.map(|cap| cap.credits), in_flight: None }
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    let hold = (
        prop::array::uniform4(0..2_u8),
        limits(),
        0..10_u64,
        0..10_u64,
        prop::option::weighted(0.4, 1..4_u8),
    );
    prop_oneof![
        2 => (0..40_u64).prop_map(Step::Credit),
        8 => hold.prop_map(|(who, limits, minimum, extra, key)| Step::Hold { who, limits, minimum, extra, key }),
        3 => (any::<usize>(), limits(), 0..8_u64, 0..8_u64).prop_map(|(which, limits, more, extra)| Step::Extend { which, limits, more, extra }),
        6 => (any::<usize>(), 0..20_u64).prop_map(|(which, cost)| Step::Settle { which, cost }),
        3 => (0..30_u64).prop_map(Step::Hours),
        1 => Just(Step::Restart),
        1 => Just(Step::Idle),
    ]
}

fn request(
    id: CallId,
    who: Who,
    limits: Limits,
    minimum: u64,
    extra: u64,
    key: Option<u8>,
) -> Command {
    let [gateway, key_id, caller, _] = who.map(|part| part.to_string());
    let (gateway, caller, node) =
        (gateway.parse().unwrap(), caller.parse().unwrap(), "node".parse().unwrap());
    Command::Hold(Arc::new(HoldRequest {
        account: account(0),
        call: Call {
            id,
            gateway,
            key: key_id.parse().ok(),
            caller,
            tool: "pay".into(),
            node,
            trace_id: None,
        },
        limits,
        run: Some(RunScope([who[3]; 16])),
        minimum: Credits(minimum),
        wanted: Credits(minimum + extra),
        read_only: false,
        claim: key.map(|key| Claim { key: [key; 16], fingerprint: [0; 32] }),
    }))
}

/// The amount granted, or `None` for a shortfall.
fn granted(reply: Reply) -> Option<(u64, u64)> {
    match reply {
        Reply::Granted { amount, serial } => Some((amount.0, serial)),
        Reply::Refused(Refusal::Short(_)) => None,
        other => panic!("{other:?}"),
    }
}

fn compare(steps: Vec<Step>, log_window: usize) {
    let (database, mut model, mut now) =
        (Database::default(), Model::default(), Timestamp(1_830_000_000_000));
    let recover = || at_once(Shard::recover(&database, ShardId(0), log_window)).unwrap();
    let mut shard = recover();
    for (number, step) in (1_u128..).zip(steps) {
        let mut ask = |command| database.ask(&mut shard, &account(0), command, now);
        match step {
            Step::Credit(amount) => {
                ask(Command::Credit(
                    Credits(amount),
                    Claim { key: number.to_be_bytes(), fingerprint: [0; 32] },
                ));
                model.credited += amount;
            }
            Step::Hold { who, limits, minimum, extra, key } => {
                let id = CallId::from_bytes(number.to_be_bytes());
                let reply = ask(request(id, who, limits, minimum, extra, key));
                match model
                    .calls
                    .iter()
                    .find(|call| key.is_some() && call.key == key && now.0 < call.at.0 + DAY_MILLIS)
                {
                    Some(first) if first.serial.is_some() => {
                        assert_eq!(reply, Reply::Refused(Refusal::KeyBusy))
                    }
                    Some(first) if first.expired => assert_eq!(reply, Reply::Ambiguous(first.id)),
                    Some(first) => assert!(
                        matches!(reply, Reply::Replay { call, cost, .. } if (call, cost.0) == (first.id, first.amount))
                    ),
                    None => {
                        let (room, grant) = (model.room(who, now, &limits), granted(reply));
                        assert_eq!(
                            grant.map(|(amount, _)| amount),
                            (room >= minimum).then(|| room.min(minimum + extra))
                        );
                        let made = |(amount, serial)| Made {
                            id,
                            who,
                            at: now,
                            key,
                            amount,
                            serial: Some(serial),
                            expired: false,
                        };
                        model.calls.extend(grant.map(made));
                    }
                }
            }
            Step::Extend { which, limits, more, extra } => {
                let Some(index) = model.open(which) else { continue };
                let Made { id: call, who, at, amount, .. } = model.calls[index];
                let (minimum, wanted) = (Credits(amount + more), Credits(amount + more + extra));
                let grant = granted(ask(Command::Extend(Arc::new(Extension {
                    call,
                    limits,
                    minimum,
                    wanted,
                }))));
                let room = model.room(who, at, &limits);
                assert_eq!(
                    grant.map(|(amount, _)| amount),
                    (room >= more).then(|| amount + room.min(more + extra))
                );
                model.calls[index].amount = grant.map_or(amount, |(amount, _)| amount);
            }
            Step::Settle { which, cost } => {
                let Some(made) = model.open(which).map(|index| &mut model.calls[index]) else {
                    continue;
                };
                let settle = Command::Settle(Arc::new(Settlement {
                    call: made.id,
                    serial: made.serial.take().unwrap(),
                    outcome: CallOutcome::Ok,
                    cost: Credits(cost),
                    replay: Some("done".into()),
                    in_doubt: true,
                    limits: Limits::default(),
                }));
                made.amount = made.amount.min(cost);
                assert_eq!(
                    [ask(settle.clone()), ask(settle)],
                    [Reply::Charged(Credits(made.amount)), Reply::Refused(Refusal::Gone)]
                );
            }
            Step::Hours(hours) => now.0 += hours * 3_600_000,
            Step::Restart => shard = recover(),
            Step::Idle => {
                for _ in 0..150 {
                    shard.tick(now);
                    database.serve(&mut shard, now);
                }
                let open = model.calls.iter_mut().filter(|call| call.serial.is_some());
                open.for_each(|call| (call.amount, call.serial, call.expired) = (0, None, true));
            }
        }
        let Reply::Totals(statement) = database.ask(&mut shard, &account(0), Command::Totals, now)
        else {
            unreachable!()
        };
        let sum = |open| {
            model
                .calls
                .iter()
                .filter(|call| call.serial.is_some() == open)
                .map(|call| call.amount)
                .sum()
        };
        assert_eq!(
            statement.totals,
            crate::Totals::new(Credits(model.credited), Credits(sum(true)), Credits(sum(false)))
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_shard_answers_as_a_list_of_calls_would(steps in prop::collection::vec(step(), 1..100), log_window in 0..30_usize) {
        compare(steps, log_window);
    }
}

//! The scheduler, the faults, and the state that nodes and clients share. Times are milliseconds.

use std::collections::BTreeMap;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tollgate_model::{AccountId, Cap, Credits, Period, Timestamp};
use tollgate_store::{Epoch, Lease, ShardId};

use super::clients::{Attempt, Client};
use super::database::Database;
use super::nodes::{Node, Work};
use super::promises::{Broken, Witness};
use crate::command::{Command, Reply};
use crate::{Claim, Limits, Terms};

pub(super) const NODES: usize = 3;
pub(super) const SHARDS: u16 = 3;
pub(super) const ACCOUNTS: usize = 4;
pub(super) const FUNDS: u64 = 400;
/// Faults and new calls stop after this, and the run goes on until every hold should have ended.
pub(super) const BUSY_FOR: u64 = 60_000;
const QUIET_FOR: u64 = 90_000;
/// Half a minute before 2028 begins, so that a day and a month end in every run.
const START: u64 = 1_830_297_600_000 - 30_000;

/// A mistake planted in what drives the state machines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Bug {
    MetersAreNotLoaded,
    RepliesBeforeCommit,
    NeverTicks,
    KeysAreNotLoaded,
    WindowIsNotHandedOver,
    WritesAreNotFenced,
}

pub(super) enum Event {
    NewCall,
    Fault,
    /// Dropped if the node has crashed since, and put off while it is paused.
    Node {
        node: usize,
        life: u64,
        work: Work,
    },
    Write(super::nodes::Write),
    Act(usize),
    Reply(Attempt, Reply),
}

/// A shard's row in the database.
#[derive(Clone)]
pub(super) struct LeaseRow {
    pub(super) lease: Lease,
    /// Set by a planned handover.
    pub(super) parcel: Option<Option<bytes::Bytes>>,
}

pub(super) struct World {
    pub(super) now: u64,
    pub(super) bug: Option<Bug>,
    pub(super) limits: Limits,
    pub(super) log_window: usize,
    pub(super) database: Database,
    pub(super) away_until: u64,
    pub(super) leases: Vec<LeaseRow>,
    pub(super) nodes: Vec<Node>,
    pub(super) clients: Vec<Client>,
    pub(super) witness: Witness,
    rng: Xoshiro256PlusPlus,
    events: BTreeMap<(u64, u64), Event>,
    scheduled: u64,
    counts: BTreeMap<&'static str, u64>,
}

pub(super) fn account(index: usize) -> AccountId {
    format!("account-{index}").parse().unwrap()
}

pub(super) fn shard_of(account: usize) -> ShardId {
    ShardId(account as u16 % SHARDS)
}

impl World {
    /// How often each kind of thing happened, or the promise that was broken.
    pub(super) fn run(seed: u64, bug: Option<Bug>) -> Result<BTreeMap<&'static str, u64>, Broken> {
        let mut world = Self::new(seed, bug);
        for index in 0..ACCOUNTS {
            let credit =
                Command::Credit(Credits(FUNDS), Claim { key: [0; 16], fingerprint: [0; 32] });
            let mut shard = world.recover(&world.database, shard_of(index))?;
            world.database.ask(&mut shard, &account(index), credit, world.clock(0));
        }
        (0..NODES).for_each(|node| world.boot(node));
        world.after(0, Event::NewCall);
        world.after(2_000, Event::Fault);
        while let Some(((at, _), event)) =
            world.events.pop_first().filter(|((at, _), _)| *at < BUSY_FOR + QUIET_FOR)
        {
            world.now = at;
            match event {
                Event::NewCall => world.new_call(),
                Event::Fault => world.fault(),
                Event::Node { node, life, work } => world.work(node, life, work)?,
                Event::Write(write) => world.write(write)?,
                Event::Act(client) => world.act(client),
                Event::Reply(attempt, reply) => world.hear(attempt, reply)?,
            }
        }
        world.audit()?;
        Ok(world.counts)
    }

    fn new(seed: u64, bug: Option<Bug>) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut cap = |most: u64| {
            let per = [Period::Day, Period::Month, Period::Total][rng.random_range(0..3)];
            rng.random_bool(0.4)
                .then(|| Cap { credits: Credits(rng.random_range(most / 4..most)), per })
        };
        let terms =
            Terms { credit_limit: Credits(seed % 2 * 20), cap: cap(500), ..Terms::default() };
        let limits = Limits {
            terms,
            gateway: cap(400),
            key: cap(400),
            caller: cap(150),
            ..Limits::default()
        };
        let free = LeaseRow { lease: Lease { owner: None, epoch: Epoch(0) }, parcel: None };
        Self {
            now: 0,
            bug,
            limits,
            log_window: rng.random_range(0..24),
            database: Database::default(),
            away_until: 0,
            leases: vec![free; SHARDS.into()],
            nodes: (0..NODES).map(|_| Node::default()).collect(),
            clients: Vec::new(),
            witness: Witness::default(),
            rng,
            events: BTreeMap::new(),
            scheduled: 0,
            counts: BTreeMap::new(),
        }
    }

    /// The wall clock of a node that is `skew` ahead.
    pub(super) fn clock(&self, skew: u64) -> Timestamp {
        Timestamp(START + self.now + skew)
    }

    pub(super) fn below(&mut self, end: u64) -> u64 {
        self.rng.random_range(0..end)
    }

    /// True once in `times`, while there are faults.
    pub(super) fn unlucky(&mut self, times: u64) -> bool {
        self.now < BUSY_FOR && self.below(times) == 0
    }

    pub(super) fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub(super) fn after(&mut self, delay: u64, event: Event) {
        self.scheduled += 1;
        self.events.insert((self.now + delay, self.scheduled), event);
    }

    pub(super) fn latency(&mut self) -> u64 {
        let longest = if self.unlucky(60) { 6_000 } else { 20 };
        self.below(longest)
    }

    /// Over a network that loses, repeats and delays.
    pub(super) fn send(&mut self, message: impl Fn() -> Event) {
        let copies = if self.unlucky(30) { 0 } else { 1 + usize::from(self.unlucky(15)) };
        for _ in 0..copies {
            let latency = self.latency();
            self.after(latency, message());
        }
    }

    fn fault(&mut self) {
        let (node, until) = (self.below(NODES as u64) as usize, self.now + self.below(7_000));
        match self.below(5) {
            0 => self.boot(node),
            1 => self.nodes[node].paused_until = until,
            2 => self.nodes[node].draining_until = until,
            3 => self.nodes[node].skew = self.below(10_000),
            _ => self.away_until = self.now + self.below(4_000),
        }
        let next = self.below(8_000);
        if self.now + next < BUSY_FOR {
            self.after(next, Event::Fault);
        }
    }
}

//! Simulated nodes: what the keeper and the shard actors do, on the real state machines.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use tollgate_cluster::{Holdings, SHARD_LEASE, Step};
use tollgate_limiter::{Bucket, Limit, Request, Windows};
use tollgate_store::{Batch, Epoch, Fence, Incarnation, Lease, Member, Presence, ShardId, View};

use super::clients::Attempt;
use super::database::{Database, at_once};
use super::promises::{Broken, PER_MINUTE};
use super::world::{Bug, Event, LeaseRow, World, account, shard_of};
use crate::account::rows::RowKey;
use crate::command::{Command, Refusal, Reply};
use crate::shard::{Need, Shard};

const BEAT: u64 = 500;
const LEASE: u64 = SHARD_LEASE.as_millis() as u64;

#[derive(Default)]
pub(super) struct Node {
    pub(super) life: u64,
    pub(super) skew: u64,
    pub(super) paused_until: u64,
    pub(super) draining_until: u64,
    /// The last heartbeat that reached the database.
    renewed: u64,
    steady_since: u64,
    holdings: Holdings,
    open: BTreeMap<ShardId, Open>,
}

struct Open {
    fence: Fence,
    shard: Shard<Attempt>,
    windows: Windows,
    leaving: bool,
}

pub(super) enum Work {
    Beat,
    Tick,
    Ask(Attempt, Command),
    Loaded(Fence, Vec<Need>, Vec<Option<Bytes>>),
    Committed(Fence, bool),
}

/// A commit on its way to the database. It arrives even if its node has crashed.
pub(super) struct Write {
    node: usize,
    life: u64,
    fence: Fence,
    batch: Batch,
}

impl World {
    /// Starts the node afresh, as a new member.
    pub(super) fn boot(&mut self, node: usize) {
        let life = self.nodes.iter().map(|node| node.life).max().unwrap_or(0) + 1;
        self.nodes[node] =
            Node { life, renewed: self.now, steady_since: self.now, ..Node::default() };
        self.later(node, 0, Work::Beat);
        self.later(node, 1_000, Work::Tick);
    }

    pub(super) fn recover<T>(
        &self,
        database: &Database,
        shard: ShardId,
    ) -> Result<Shard<T>, Broken> {
        at_once(Shard::recover(database, shard, self.log_window)).map_err(|_| Broken::StoreDamaged)
    }

    pub(super) fn work(&mut self, node: usize, life: u64, work: Work) -> Result<(), Broken> {
        if self.nodes[node].life != life {
            return Ok(());
        } else if self.nodes[node].paused_until > self.now {
            self.later(node, self.nodes[node].paused_until - self.now, work);
            return Ok(());
        }
        let now = self.clock(self.nodes[node].skew);
        match work {
            Work::Beat => self.beat(node)?,
            Work::Tick if self.bug == Some(Bug::NeverTicks) => {}
            Work::Tick => {
                self.nodes[node]
                    .open
                    .values_mut()
                    .filter(|open| !open.leaving)
                    .for_each(|open| open.shard.tick(now));
                self.later(node, 1_000, Work::Tick);
            }
            Work::Ask(attempt, command) => self.ask(node, attempt, command)?,
            Work::Loaded(fence, needs, rows) => {
                if let Some(open) = self.open(node, fence) {
                    open.shard.loaded(needs, rows, now).map_err(|_| Broken::StoreDamaged)?;
                }
            }
            Work::Committed(fence, true) => {
                self.open(node, fence).into_iter().for_each(|open| open.shard.committed())
            }
            Work::Committed(fence, false) => {
                if self.open(node, fence).is_some() {
                    self.close(node, fence);
                }
            }
        }
        let fences: Vec<_> = self.nodes[node].open.values().map(|open| open.fence).collect();
        fences.into_iter().try_for_each(|fence| self.flush(node, fence))
    }

    pub(super) fn write(
        &mut self,
        Write { node, life, fence, batch }: Write,
    ) -> Result<(), Broken> {
        let fenced = self.leases[usize::from(fence.shard.0)].lease.epoch != fence.epoch;
        let written = self.now >= self.away_until
            && (!fenced || self.bug == Some(Bug::WritesAreNotFenced))
            && !self.unlucky(200);
        if fenced {
            self.count("fenced");
        }
        if written {
            self.database.write(batch);
            self.check_store(fence.shard)?;
        }
        let (known, latency) = (written && !self.unlucky(200), self.latency());
        self.after(latency, Event::Node { node, life, work: Work::Committed(fence, known) });
        Ok(())
    }

    fn later(&mut self, node: usize, delay: u64, work: Work) {
        self.after(delay, Event::Node { node, life: self.nodes[node].life, work });
    }

    fn open(&mut self, node: usize, fence: Fence) -> Option<&mut Open> {
        self.nodes[node].open.get_mut(&fence.shard).filter(|open| open.fence == fence)
    }

    fn close(&mut self, node: usize, fence: Fence) -> Option<Open> {
        self.nodes[node].holdings.gone(fence);
        self.nodes[node].open.remove(&fence.shard)
    }

    fn ask(&mut self, node: usize, attempt: Attempt, command: Command) -> Result<(), Broken> {
        let (index, now) = (self.clients[attempt.client].account, self.now);
        let (clock, state) = (self.clock(self.nodes[node].skew), &mut self.nodes[node]);
        let serving =
            state.holdings.serving(shard_of(index)).filter(|_| now < state.renewed + LEASE);
        let Some(open) = serving.and_then(|fence| state.open.get_mut(&fence.shard)) else {
            return Ok(());
        };
        let mut admitted = false;
        if let Command::Hold(hold) = &command {
            let limits = vec![Limit { bucket: Bucket::Calls, per_minute: PER_MINUTE }];
            let request = Request {
                gateway: hold.call.gateway.clone(),
                caller: "anyone".parse().unwrap(),
                limits,
            };
            admitted =
                open.windows.admit(account(index), &request, Duration::from_millis(now)).is_ok();
            if !admitted {
                self.count("rate limited");
                self.send(|| Event::Reply(attempt, Reply::Refused(Refusal::TooManyInFlight)));
                return Ok(());
            }
        }
        open.shard.ask(attempt, account(index), command, clock);
        if admitted { self.witness.admitted(index, now) } else { Ok(()) }
    }

    /// Starts the shard's next load and commit, sends its replies, and ends a handover that is done.
    fn flush(&mut self, node: usize, fence: Fence) -> Result<(), Broken> {
        let (bug, life, now) = (self.bug, self.nodes[node].life, self.clock(self.nodes[node].skew));
        let Some(open) = self.open(node, fence) else { return Ok(()) };
        let (load, commit) = (open.shard.take_load(now), open.shard.take_commit());
        let done = open.leaving && !open.shard.is_committing();
        if bug == Some(Bug::RepliesBeforeCommit) {
            open.shard.committed();
        }
        for (attempt, reply) in std::mem::take(&mut open.shard.outbox.replies) {
            self.replied(attempt, reply)?;
            self.send(|| Event::Reply(attempt, reply));
        }
        if let Some(needs) = load {
            let lost = |need: &Need| match need {
                Need::Row(_, RowKey::Meter(_)) => bug == Some(Bug::MetersAreNotLoaded),
                Need::Row(_, RowKey::Claim(_)) => bug == Some(Bug::KeysAreNotLoaded),
                _ => false,
            };
            let rows = self
                .database
                .read(&needs)
                .into_iter()
                .zip(&needs)
                .map(|(row, need)| row.filter(|_| !lost(need)));
            let (rows, latency) = (rows.collect(), self.latency());
            self.later(node, latency, Work::Loaded(fence, needs, rows));
        }
        if let Some(batch) = commit {
            let latency = self.latency();
            self.after(latency, Event::Write(Write { node, life, fence, batch }));
        }
        if done && let Some(open) = self.close(node, fence) {
            let (row, parcel) = (
                &mut self.leases[usize::from(fence.shard.0)],
                open.windows.pack(Duration::from_millis(self.now)),
            );
            if row.lease.epoch == fence.epoch && self.now >= self.away_until {
                let parcel = Some((bug != Some(Bug::WindowIsNotHandedOver)).then_some(parcel));
                *row = LeaseRow {
                    lease: Lease { owner: None, epoch: Epoch(fence.epoch.0 + 1) },
                    parcel,
                };
                self.count("handed over");
            }
        }
        Ok(())
    }

    fn beat(&mut self, node: usize) -> Result<(), Broken> {
        self.later(node, BEAT, Work::Beat);
        if self.now < self.away_until {
            return Ok(());
        }
        let (now, state) = (self.now, &mut self.nodes[node]);
        if now > std::mem::replace(&mut state.renewed, now) + BEAT {
            state.steady_since = now;
        }
        let (me, steady) = (Incarnation(state.life), now >= state.steady_since + 1_000);
        let view = self.view();
        for step in self.nodes[node].holdings.steps(&view, me, steady) {
            match step {
                Step::Take(seen) => self.take(node, me, seen)?,
                Step::Lose(shard) => drop(self.nodes[node].open.remove(&shard)),
                Step::HandOver(fence) => self.open(node, fence).into_iter().for_each(|open| {
                    open.leaving = true;
                    open.shard.wind_down();
                }),
            }
        }
        Ok(())
    }

    fn view(&self) -> View {
        let member = Member {
            id: String::new(),
            roles: vec!["ledger".into()],
            address: String::new(),
            session_capacity: 0,
        };
        let presence = |node: &Node| Presence {
            incarnation: Incarnation(node.life),
            member: member.clone(),
            sessions: 0,
            draining: self.now < node.draining_until,
            silent_for: Duration::from_millis(self.now - node.renewed),
        };
        let mut nodes: Vec<_> = self.nodes.iter().map(presence).collect();
        nodes.sort_by_key(|node| node.incarnation);
        View { nodes, leases: self.leases.iter().map(|row| row.lease).collect() }
    }

    fn take(&mut self, node: usize, me: Incarnation, seen: Fence) -> Result<(), Broken> {
        let fence = Fence { epoch: Epoch(seen.epoch.0 + 1), ..seen };
        let taken = LeaseRow { lease: Lease { owner: Some(me), epoch: fence.epoch }, parcel: None };
        let parcel = std::mem::replace(&mut self.leases[usize::from(fence.shard.0)], taken).parcel;
        if parcel.is_none() {
            self.witness.window_forgotten(fence.shard);
        }
        if self.unlucky(20) {
            // The grant's reply is lost.
            return Ok(());
        }
        let windows = parcel
            .flatten()
            .map(|parcel| Windows::unpack(&parcel, Duration::from_millis(self.now)));
        let (shard, windows) =
            (self.recover(&self.database, fence.shard)?, windows.unwrap_or_default());
        let state = &mut self.nodes[node];
        state.holdings.granted(fence);
        state.holdings.opened(fence);
        state.open.insert(fence.shard, Open { fence, shard, windows, leaving: false });
        Ok(())
    }
}

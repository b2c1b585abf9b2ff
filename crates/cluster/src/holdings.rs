//! Which shards a node should take, hand over or give up. It does no I/O: the keeper shows it each
//! view of the cluster, and carries out the steps.
//!
//! Every node works out the same spread from the same view, so nobody leads. A mistake costs only
//! time, because the database grants a lease to one node and fences the writes of all others.

use std::collections::BTreeMap;
use std::time::Duration;

use tollgate_store::{Epoch, Fence, Incarnation, Presence, ShardId, View};

use crate::NodeRole;

/// A node that has been silent for this long loses its shards.
pub const SHARD_LEASE: Duration = Duration::from_secs(3);

pub(crate) fn is_alive(node: &Presence) -> bool {
    node.silent_for < SHARD_LEASE
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Takes the lease, if it is still at this epoch.
    Take(Fence),
    /// Finishes the shard's work, releases its lease, and reports it `gone`.
    HandOver(Fence),
    /// Another node has the lease.
    Lose(ShardId),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Opening,
    Serving,
    Leaving,
}

#[derive(Default)]
pub struct Holdings {
    shards: BTreeMap<ShardId, (Epoch, Stage)>,
}

impl Holdings {
    /// `steady` says that this node's own heartbeats have been getting through. When the database
    /// has been away everyone looks silent, and nobody should be robbed for it.
    pub fn steps(&mut self, view: &View, me: Incarnation, steady: bool) -> Vec<Step> {
        let mut steps = Vec::new();
        for ((shard, lease), target) in (0..).map(ShardId).zip(&view.leases).zip(spread(view)) {
            let seen = Fence { shard, epoch: lease.epoch };
            match self.shards.get_mut(&shard) {
                Some((_, Stage::Leaving)) => {}
                Some((epoch, _)) if *epoch != lease.epoch || lease.owner != Some(me) => {
                    self.shards.remove(&shard);
                    steps.push(Step::Lose(shard));
                }
                Some((_, stage @ Stage::Serving)) if target.is_some_and(|target| target != me) => {
                    *stage = Stage::Leaving;
                    steps.push(Step::HandOver(seen));
                }
                Some(_) => {}
                // The shard stopped here, or the outcome of taking or releasing it was never heard.
                None if lease.owner == Some(me) => steps.push(Step::Take(seen)),
                None if target == Some(me) => {
                    let owner = lease.owner.and_then(|owner| view.node(owner));
                    if owner.is_none_or(|owner| steady && !is_alive(owner)) {
                        steps.push(Step::Take(seen));
                    }
                }
                None => {}
            }
        }
        steps
    }

    pub fn granted(&mut self, fence: Fence) {
        self.shards.insert(fence.shard, (fence.epoch, Stage::Opening));
    }

    pub fn opened(&mut self, fence: Fence) {
        if self.shards.get(&fence.shard) == Some(&(fence.epoch, Stage::Opening)) {
            self.shards.insert(fence.shard, (fence.epoch, Stage::Serving));
        }
    }

    /// The shard is no longer served under this epoch: it failed, or has been handed over.
    pub fn gone(&mut self, fence: Fence) {
        if self.shards.get(&fence.shard).is_some_and(|(epoch, _)| *epoch == fence.epoch) {
            self.shards.remove(&fence.shard);
        }
    }

    /// The lease under which the shard is being served.
    pub fn serving(&self, shard: ShardId) -> Option<Fence> {
        self.shards
            .get(&shard)
            .filter(|(_, stage)| *stage == Stage::Serving)
            .map(|&(epoch, _)| Fence { shard, epoch })
    }

    /// Gives up every shard that is not on its way out already.
    pub(crate) fn take_all(&mut self) -> Vec<Fence> {
        let staying = std::mem::take(&mut self.shards)
            .into_iter()
            .filter(|(_, (_, stage))| *stage != Stage::Leaving);
        staying.map(|(shard, (epoch, _))| Fence { shard, epoch }).collect()
    }
}

/// The nodes that should own shards. Those that are draining do only while no other can.
pub(crate) fn hosts(view: &View) -> Vec<Incarnation> {
    let able = || view.nodes.iter().filter(|node| is_alive(node) && NodeRole::Ledger.is_of(node));
    let only_draining = able().all(|node| node.draining);
    able().filter(|node| only_draining || !node.draining).map(|node| node.incarnation).collect()
}

/// Each shard's rightful owner: an even spread that moves as few shards as it can.
fn spread(view: &View) -> Vec<Option<Incarnation>> {
    let (hosts, shards) = (hosts(view), view.leases.len());
    let share = |rank| shards / hosts.len() + usize::from(rank < shards % hosts.len());
    let mut room: BTreeMap<_, _> =
        hosts.iter().enumerate().map(|(rank, host)| (*host, share(rank))).collect();
    let mut keep = |owner| {
        room.get_mut(&owner).filter(|room| **room > 0).map(|room| *room -= 1).map(|()| owner)
    };
    let kept: Vec<_> = view.leases.iter().map(|lease| lease.owner.and_then(&mut keep)).collect();
    let mut places = room.into_iter().flat_map(|(host, room)| std::iter::repeat_n(host, room));
    kept.into_iter().map(|owner| owner.or_else(|| places.next())).collect()
}

#[cfg(test)]
mod tests {
    use tollgate_store::{Lease, Member};

    use super::*;

    fn view(nodes: u64, owner: impl Fn(u64) -> u64) -> View {
        let member = Member {
            id: String::new(),
            roles: vec!["ledger".into()],
            address: String::new(),
            session_capacity: 0,
        };
        let node = |n| Presence {
            incarnation: Incarnation(n),
            member: member.clone(),
            sessions: 0,
            draining: false,
            silent_for: Duration::ZERO,
        };
        let lease = |shard| Lease { owner: Some(Incarnation(owner(shard))), epoch: Epoch(1) };
        View { nodes: (0..nodes).map(node).collect(), leases: (0..64).map(lease).collect() }
    }

    #[test]
    fn a_new_node_gets_its_share_and_nothing_else_moves() {
        let view = view(4, |shard| shard % 3);
        let moved = spread(&view)
            .into_iter()
            .zip(&view.leases)
            .filter(|(target, lease)| *target != lease.owner);
        assert_eq!(moved.map(|(target, _)| target).collect::<Vec<_>>(), [Some(Incarnation(3)); 16]);
    }

    #[test]
    fn a_silent_nodes_shards_are_taken_only_by_one_that_has_been_steady() {
        let mut view = view(2, |_| 0);
        let steps =
            |view: &View, steady| Holdings::default().steps(view, Incarnation(1), steady).len();
        assert_eq!(steps(&view, true), 0);
        view.nodes[0].silent_for = SHARD_LEASE;
        assert_eq!([steps(&view, false), steps(&view, true)], [0, 64]);
    }
}

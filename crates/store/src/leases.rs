//! A cluster's members, and their leases on shards. All times are by the database's clock.

use std::net::IpAddr;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::{Epoch, Fence, StoreError};

/// One membership of one process. It is never used again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Incarnation(pub u64);

/// What a node says of itself when it joins.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    pub id: String,
    pub roles: Vec<String>,
    pub address: String,
    pub session_capacity: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Presence {
    pub incarnation: Incarnation,
    pub member: Member,
    pub sessions: u32,
    pub draining: bool,
    /// The time since its last heartbeat.
    pub silent_for: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lease {
    pub owner: Option<Incarnation>,
    pub epoch: Epoch,
}

/// The cluster at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct View {
    /// The oldest first.
    pub nodes: Vec<Presence>,
    /// By shard.
    pub leases: Vec<Lease>,
}

impl View {
    pub fn node(&self, incarnation: Incarnation) -> Option<&Presence> {
        self.nodes.iter().find(|node| node.incarnation == incarnation)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant {
    pub fence: Fence,
    /// What the last owner left, if it did so within the last minute.
    pub parcel: Option<Bytes>,
}

#[async_trait]
pub trait Leases: Send + Sync {
    /// Replaces a member of the same id that has been silent for `lapsed`, and refuses (`None`)
    /// while it has not.
    async fn join(
        &self,
        member: &Member,
        lapsed: Duration,
    ) -> Result<Option<Incarnation>, StoreError>;

    /// Renews all of a member's leases. `false` means that it is a member no longer.
    async fn heartbeat(
        &self,
        me: Incarnation,
        sessions: u32,
        draining: bool,
    ) -> Result<bool, StoreError>;

    async fn view(&self) -> Result<View, StoreError>;

    /// Takes, under the next epoch, each shard that is still at the epoch seen and whose owner is
    /// nobody, this member, or has been silent for `lapsed`.
    async fn take(
        &self,
        me: Incarnation,
        seen: &[Fence],
        lapsed: Duration,
    ) -> Result<Vec<Grant>, StoreError>;

    /// Frees a shard, if it is still at this epoch. The epoch ends.
    async fn release(&self, fence: Fence, parcel: Option<Bytes>) -> Result<(), StoreError>;

    /// Ends a membership for good, if it has been silent for that long.
    async fn remove(&self, who: Incarnation, silent_for: Duration) -> Result<(), StoreError>;

    /// Whether there is such a node.
    async fn request_drain(&self, id: &str) -> Result<bool, StoreError>;

    /// The address from which the database sees this node connect.
    async fn own_address(&self) -> Result<Option<IpAddr>, StoreError>;
}

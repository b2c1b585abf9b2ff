//! Which node serves each account now.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arc_swap::ArcSwap;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use tokio::time::Instant;
use tollgate_model::AccountId;
use tollgate_store::ShardId;
use tonic::transport::Channel;

/// How many shards a cluster has. Stored data depends on it.
pub const SHARDS: u16 = 64;

/// Another node.
#[derive(Clone)]
pub(crate) struct Peer {
    /// Tells channels apart, which cannot be compared themselves.
    pub(crate) number: u64,
    pub(crate) channel: Channel,
}

impl Peer {
    pub(crate) fn new(channel: Channel) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { number: NEXT.fetch_add(1, Ordering::Relaxed), channel })
    }
}

#[derive(Clone)]
pub(crate) enum Route {
    Here,
    There(Arc<Peer>),
    /// The shard is between owners.
    Moving,
    /// This node has lost touch with the database, so it cannot know.
    Unknown,
}

impl PartialEq for Route {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::There(this), Self::There(other)) => this.number == other.number,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

struct Table {
    routes: Vec<Route>,
    /// When this node's lease ends. A node that was paused finds it past before it serves anyone.
    here_until: Option<Instant>,
}

/// Whether a node runs shard actors, and by what right.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hosting {
    Sole,
    Leased,
    Nothing,
}

#[derive(Clone)]
pub struct Routes(Arc<Shared>);

struct Shared {
    hosting: Hosting,
    count: u16,
    table: ArcSwap<Table>,
    changed: Notify,
}

impl Routes {
    /// A single node: one shard, always here.
    pub fn sole() -> Self {
        Self::new(Hosting::Sole, 1, Route::Here)
    }

    /// Every account is served by the node at the end of `channel`.
    pub fn through(channel: Channel) -> Self {
        Self::new(Hosting::Nothing, 1, Route::There(Peer::new(channel)))
    }

    pub(crate) fn new(hosting: Hosting, count: u16, route: Route) -> Self {
        let table =
            ArcSwap::from_pointee(Table { routes: vec![route; count.into()], here_until: None });
        Self(Arc::new(Shared { hosting, count, table, changed: Notify::new() }))
    }

    /// Whether this node owns its shard for good, with no lease.
    pub fn is_sole(&self) -> bool {
        self.0.hosting == Hosting::Sole
    }

    pub fn shard_count(&self) -> u16 {
        self.0.count
    }

    pub fn serves(&self, account: &AccountId) -> bool {
        self.route(self.shard_of(account)) == Route::Here
    }

    pub fn shard_of(&self, account: &AccountId) -> ShardId {
        if self.0.count == 1 {
            return ShardId(0);
        }
        let [low, high, ..] = *blake3::hash(account.as_str().as_bytes()).as_bytes();
        ShardId(u16::from_le_bytes([low, high]) % self.0.count)
    }

    /// The shards for which this node runs an actor, whether or not it owns them now.
    pub(crate) fn hosted(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..if self.0.hosting == Hosting::Nothing { 0 } else { self.0.count }).map(ShardId)
    }

    pub(crate) fn route(&self, shard: ShardId) -> Route {
        let table = self.0.table.load();
        match &table.routes[usize::from(shard.0)] {
            Route::Here if table.here_until.is_some_and(|end| end <= Instant::now()) => {
                Route::Moving
            }
            route => route.clone(),
        }
    }

    pub(crate) fn publish(&self, routes: Vec<Route>, here_until: Instant) {
        let before = self.0.table.swap(Arc::new(Table { routes, here_until: Some(here_until) }));
        if before.routes != self.0.table.load().routes {
            self.0.changed.notify_waiters();
        }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = Route> {
        (0..self.0.count).map(|shard| self.route(ShardId(shard)))
    }

    pub(crate) fn changed(&self) -> Notified<'_> {
        self.0.changed.notified()
    }
}

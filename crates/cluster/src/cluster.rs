//! A node's handle on its cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tollgate_model::NodeId;
use tollgate_store::{Documents, Incarnation, Leases, Member};

use crate::members::{Known, Members};
use crate::placement::Sessions;
use crate::routes::Route;
use crate::tls::Credentials;
use crate::{NodeRole, NodeStatus, Place, Remote, Routes, Unavailable};

/// After this long, a node that is going away leaves its shards to lapse.
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Cluster(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) member: Member,
    pub(crate) leases: Arc<dyn Leases>,
    pub(crate) documents: Arc<dyn Documents>,
    pub(crate) credentials: Credentials,
    pub(crate) routes: Routes,
    pub(crate) members: ArcSwap<Members>,
    pub(crate) sessions: Sessions,
    /// A node that finds itself dropped from the cluster joins again under a new one.
    pub(crate) incarnation: AtomicU64,
    pub(crate) turn: AtomicUsize,
    pub(crate) draining: CancellationToken,
    /// Whether every shard that another node could have has gone to it.
    pub(crate) drained: watch::Sender<bool>,
    pub(crate) leaving: CancellationToken,
    pub(crate) left: CancellationToken,
}

impl Shared {
    pub(crate) fn me(&self) -> Incarnation {
        Incarnation(self.incarnation.load(Ordering::Acquire))
    }
}

impl Cluster {
    /// Whether the database answers and some node can own accounts. Shards that are moving do not
    /// count: calls wait that out, and every node would fail its probe at the same moment.
    pub fn is_ready(&self) -> bool {
        let has_ledger =
            self.0.members.load().0.iter().any(|known| NodeRole::Ledger.is_of(&known.presence));
        has_ledger && self.0.routes.all().all(|route| route != Route::Unknown)
    }

    /// Waits until every account has an owner.
    pub async fn ready(&self) {
        loop {
            let changed = self.0.routes.changed();
            if self.0.routes.all().all(|route| matches!(route, Route::Here | Route::There(_))) {
                return;
            }
            // A lease that is renewed just after it ran out changes no route.
            let _ = tokio::time::timeout(crate::keeper::HEARTBEAT_EVERY, changed).await;
        }
    }

    /// Fresh from the database, by id.
    pub async fn nodes(&self) -> Result<Vec<NodeStatus>, Unavailable> {
        let view = self.0.leases.view().await?;
        let mut nodes: Vec<_> = view.nodes.iter().map(|node| NodeStatus::of(node, &view)).collect();
        nodes.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(nodes)
    }

    /// The other live nodes that have `role`.
    pub fn peers(&self, role: NodeRole) -> Vec<Remote> {
        let remote = |place: &Place| {
            if let Place::There(remote) = place { Some(remote.clone()) } else { None }
        };
        let members = self.0.members.load();
        members
            .0
            .iter()
            .filter(|known| role.is_of(&known.presence))
            .filter_map(|known| remote(&known.place))
            .collect()
    }

    /// Each in turn of the executors whose ids are `able`, and that are not draining.
    pub fn any_executor(&self, able: impl Fn(&str) -> bool) -> Option<Place> {
        let members = self.0.members.load();
        let able = members.0.iter().filter(|Known { presence, .. }| {
            NodeRole::Executor.is_of(presence) && !presence.draining && able(&presence.member.id)
        });
        let turn = self.0.turn.fetch_add(1, Ordering::Relaxed).checked_rem(able.clone().count())?;
        able.map(|known| &known.place).nth(turn).cloned()
    }

    /// Asks any node to drain. `false` means that there is none with this id.
    pub async fn request_drain(&self, id: &NodeId) -> Result<bool, Unavailable> {
        Ok(self.0.leases.request_drain(id.as_str()).await?)
    }

    pub fn is_draining(&self) -> bool {
        self.0.draining.is_cancelled()
    }

    /// Resolves once this node is draining, whoever asked for it.
    pub async fn draining(&self) {
        self.0.draining.cancelled().await;
    }

    /// Takes no more sessions, and waits until other nodes have this one's shards. It goes on
    /// serving, so that running calls can finish.
    pub async fn drain(&self) {
        self.0.draining.cancel();
        let mut drained = self.0.drained.subscribe();
        let _ = tokio::time::timeout(HAND_OVER_TIMEOUT, drained.wait_for(|drained| *drained)).await;
    }

    /// Releases all that this node still has, and stops answering other nodes.
    pub async fn leave(&self) {
        self.0.draining.cancel();
        self.0.leaving.cancel();
        let _ = tokio::time::timeout(HAND_OVER_TIMEOUT, self.0.left.cancelled()).await;
        self.0.left.cancel();
    }
}

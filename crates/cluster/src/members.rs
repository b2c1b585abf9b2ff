//! The cluster's nodes as this one last saw them, with a channel to each.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use tollgate_model::NodeId;
use tollgate_store::{Incarnation, Presence, View};
use tonic::transport::Channel;
use utoipa::ToSchema;

use crate::holdings::is_alive;
use crate::routes::Peer;
use crate::tls::Credentials;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeRole {
    Gateway,
    Ledger,
    Limiter,
    Executor,
}

impl NodeRole {
    pub const ALL: [Self; 4] = [Self::Gateway, Self::Ledger, Self::Limiter, Self::Executor];

    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Gateway => "gateway",
            Self::Ledger => "ledger",
            Self::Limiter => "limiter",
            Self::Executor => "executor",
        }
    }

    pub(crate) fn is_of(self, node: &Presence) -> bool {
        node.member.roles.iter().any(|role| role == self.as_str())
    }
}

impl fmt::Display for NodeRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for NodeRole {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let role =
            Self::ALL.into_iter().find(|role| role.as_str().eq_ignore_ascii_case(text.trim()));
        role.ok_or("a role is gateway, ledger, limiter or executor")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Serving,
    Draining,
    /// Its heartbeats have stopped. It is dropped from the list soon after.
    Unreachable,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
pub struct NodeStatus {
    pub id: String,
    pub roles: Vec<NodeRole>,
    pub address: String,
    pub state: NodeState,
    /// How many ledger and limiter shards it owns.
    pub shards: u32,
    pub sessions: u32,
}

impl NodeStatus {
    pub(crate) fn of(node: &Presence, view: &View) -> Self {
        let state = match (is_alive(node), node.draining) {
            (false, _) => NodeState::Unreachable,
            (true, true) => NodeState::Draining,
            (true, false) => NodeState::Serving,
        };
        Self {
            id: node.member.id.clone(),
            roles: NodeRole::ALL.into_iter().filter(|role| role.is_of(node)).collect(),
            address: node.member.address.clone(),
            state,
            shards: view.leases.iter().filter(|lease| lease.owner == Some(node.incarnation)).count()
                as u32,
            sessions: node.sessions,
        }
    }
}

/// Where to send some work.
#[derive(Clone)]
pub enum Place {
    Here,
    There(Remote),
}

/// Another node, for as long as its heartbeats go on.
#[derive(Clone)]
pub struct Remote {
    pub id: NodeId,
    pub(crate) peer: Arc<Peer>,
    gone: CancellationToken,
}

impl Remote {
    /// The one connection to that node, under mutual TLS.
    pub fn channel(&self) -> Channel {
        self.peer.channel.clone()
    }

    /// Tells this process from any other that has had its id.
    pub fn serial(&self) -> u64 {
        self.peer.number
    }

    /// Resolves when the node has left or fallen silent, and so may never answer.
    pub async fn gone(&self) {
        self.gone.cancelled().await;
    }
}

pub(crate) struct Known {
    pub(crate) presence: Presence,
    pub(crate) place: Place,
    /// Sessions that this node has sent there since the count in `presence`.
    pub(crate) sent: AtomicU32,
}

impl Known {
    pub(crate) fn has_room(&self) -> bool {
        !self.presence.draining && self.presence.sessions < self.presence.member.session_capacity
    }

    pub(crate) fn load(&self) -> u32 {
        self.presence.sessions + self.sent.load(Ordering::Relaxed)
    }
}

/// The nodes that are alive.
#[derive(Default)]
pub(crate) struct Members(pub(crate) Vec<Known>);

impl Members {
    pub(crate) fn get(&self, incarnation: Incarnation) -> Option<&Known> {
        self.0.iter().find(|known| known.presence.incarnation == incarnation)
    }

    /// The members in `view`, with the channels that these already have. Until this node is
    /// `steady`, silence may only mean that the database was away.
    pub(crate) fn next(
        &self,
        view: &View,
        me: Incarnation,
        steady: bool,
        credentials: &Credentials,
    ) -> Self {
        let connect = |node: &Presence| {
            let peer = Peer::new(credentials.channel(&node.member.address).ok()?);
            Some(Place::There(Remote {
                id: node.member.id.parse().ok()?,
                peer,
                gone: CancellationToken::new(),
            }))
        };
        let spared = |node: &Presence| !steady && self.get(node.incarnation).is_some();
        let alive =
            view.nodes.iter().filter(|node| is_alive(node) || spared(node)).filter_map(|node| {
                let place = match self.get(node.incarnation) {
                    _ if node.incarnation == me => Place::Here,
                    Some(known) => known.place.clone(),
                    None => connect(node)?,
                };
                Some(Known { presence: node.clone(), place, sent: AtomicU32::new(0) })
            });
        let next = Self(alive.collect());
        for known in self.0.iter().filter(|known| next.get(known.presence.incarnation).is_none()) {
            if let Place::There(remote) = &known.place {
                remote.gone.cancel();
            }
        }
        next
    }
}

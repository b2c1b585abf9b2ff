//! What keeps a node's roles running, and finds them on other nodes.
//!
//! Every node has a [`Supervisor`], and a [`Router`] for each role that is sharded by account. A
//! cluster's node starts at [`Cluster::prepare`].
#![forbid(unsafe_code)]

mod cluster;
mod holdings;
mod joining;
mod keeper;
mod link;
mod members;
mod placement;
mod role;
mod router;
mod routes;
mod slot;
mod supervisor;
mod tls;

pub use cluster::Cluster;
pub use holdings::{Holdings, SHARD_LEASE, Step};
pub use joining::{JoinError, Joining, Profile};
pub use link::MAX_MESSAGE_BYTES;
pub use members::{NodeRole, NodeState, NodeStatus, Place, Remote};
pub use placement::{AcquireError, PlaceError, SessionLease};
pub use role::{
    AnswerStream, Ask, BadMessage, Outbound, Responder, Role, ShardHost, ShardMessage, Tenure,
    Ticker,
};
pub use router::{Router, Unavailable};
pub use routes::{Routes, SHARDS};
pub use slot::Slot;
pub use supervisor::{GaveUp, StartError, Supervisor};

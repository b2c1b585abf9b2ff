//! What keeps a node's roles running, and finds them on other nodes.
#![forbid(unsafe_code)]

mod link;
mod role;
mod router;
mod routes;
mod slot;
mod supervisor;

pub use link::MAX_MESSAGE_BYTES;
pub use role::{
    AnswerStream, Ask, BadMessage, Outbound, Responder, Role, ShardHost, ShardMessage, Tenure,
    Ticker,
};
pub use router::{Router, Unavailable};
pub use routes::{Routes, SHARDS};
pub use slot::Slot;
pub use supervisor::{GaveUp, StartError, Supervisor};

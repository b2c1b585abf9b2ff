//! What keeps a node's roles running, and finds them on other nodes.
#![forbid(unsafe_code)]

mod slot;
mod supervisor;

pub use slot::Slot;
pub use supervisor::{GaveUp, StartError, Supervisor};

//! The gateway role: MCP over Streamable HTTP, and the five checks that every `tools/call` passes.
//!
//! A request reads top to bottom as `transport::endpoint`, then `methods`, then `call`.
#![forbid(unsafe_code)]

mod billing;
mod call;
mod exchange;
mod files;
mod identity;
mod methods;
mod role;
mod signal;
mod transport;
mod visit;
mod wire;

pub use role::{Gateway, Parts, Peers};
pub use transport::listener::Listener;
pub use transport::probes::Probes;
pub use transport::site::Site;

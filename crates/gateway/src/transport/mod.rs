//! Streamable HTTP: from a connection to JSON-RPC messages, and from their outcomes to a reply.

pub(crate) mod accept;
mod body;
mod detached;
pub(crate) mod endpoint;
pub(crate) mod events;
pub(crate) mod listener;
pub(crate) mod mirrored;
pub(crate) mod probes;
pub(crate) mod problem;
mod reply;
pub(crate) mod routes;
pub(crate) mod sendfile;
pub(crate) mod session;
pub(crate) mod site;
mod stall;

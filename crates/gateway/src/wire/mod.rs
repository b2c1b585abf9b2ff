//! MCP's JSON-RPC messages: reading them, writing them, and the shape of every error.

pub(crate) mod answer;
pub(crate) mod error;
pub(crate) mod message;
pub(crate) mod params;
pub(crate) mod revision;

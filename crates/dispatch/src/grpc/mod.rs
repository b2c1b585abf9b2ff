//! The executor over gRPC: `Remote` on the gateway's side, [`Service`] on the executor's.

mod client;
mod server;
mod transfer;

pub(crate) use client::{Opened, Remote};
pub use server::Service;

use bytes::Bytes;

/// Above the largest request, plugin and result.
const MAX_MESSAGE_BYTES: usize = 80 << 20;
/// The messages that may wait on one call's stream. More notices are dropped.
const MAX_QUEUED: usize = 1024;

/// The metadata that names the workspace whose session a stream is for.
const WORKSPACE: &str = "workspace-bin";

fn json(value: &impl serde::Serialize) -> Bytes {
    serde_json::to_vec(value).expect("our own types serialise").into()
}

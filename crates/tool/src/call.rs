//! What a tool knows of the call that it serves.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smol_str::SmolStr;
use tokio_util::sync::CancellationToken;
use tollgate_model::{AccountId, CallId, Caller, GatewayId};

use crate::{Listener, NoListener};

/// What the MCP client said about itself and about this request, for an upstream's benefit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Client {
    /// Its `capabilities`, which say what it can be asked.
    pub capabilities: Map<String, Value>,
    /// It sent a progress token.
    pub wants_progress: bool,
    /// The least severe log message that it wants, or none at all.
    pub log_level: Option<SmolStr>,
    /// It speaks 2026-07-28, so an `input_required` result can go to it as it is.
    pub takes_input_required: bool,
    /// From the retry that follows such a result.
    pub input_responses: Option<Value>,
    pub request_state: Option<String>,
    /// The request's `_meta`, less the keys that belong to MCP itself or to Tollgate.
    pub meta: Map<String, Value>,
}

/// One running call.
///
/// A tool watches [`Self::stop`], and returns [`crate::Failure::Stopped`] only once its work has
/// really ended. It calls [`Self::start`] at the last moment before it can have an effect: a call
/// that never did is free, and cannot be ambiguous.
pub struct Call {
    pub id: CallId,
    pub account: AccountId,
    pub gateway: GatewayId,
    pub caller: Caller,
    pub client: Client,
    /// For an HTTP upstream's `Idempotency-Key`. The same for every retry that the caller marked as one.
    pub upstream_key: Option<String>,
    /// The W3C `traceparent` to pass on.
    pub traceparent: Option<String>,
    pub stop: CancellationToken,
    pub listener: Arc<dyn Listener>,
    started: Mutex<Option<Instant>>,
}

impl Call {
    /// A call that nobody watches. Set the other fields as needed.
    pub fn new(id: CallId, account: AccountId, gateway: GatewayId, caller: Caller) -> Self {
        Self {
            id,
            account,
            gateway,
            caller,
            client: Client::default(),
            upstream_key: None,
            traceparent: None,
            stop: CancellationToken::new(),
            listener: Arc::new(NoListener),
            started: Mutex::new(None),
        }
    }

    /// The W3C Trace Context headers for a request that this call makes.
    pub fn trace_headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let parent = self.traceparent.as_deref();
        let state = parent.and_then(|_| self.client.meta.get("tracestate")?.as_str());
        let headers = [("traceparent", parent), ("tracestate", state)];
        headers.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    /// Marks the tool as started. Billed time runs from the first mark.
    pub fn start(&self) {
        self.started.lock().get_or_insert_with(Instant::now);
    }

    /// Takes the mark back, on proof that the tool never ran: an upstream turned the request away.
    pub fn retract(&self) {
        *self.started.lock() = None;
    }

    pub fn started(&self) -> Option<Instant> {
        *self.started.lock()
    }
}

//! One upstream, whatever its kind: what stops a call, what times it, and what it may reveal.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use http::HeaderMap;
use serde_json::{Map, Value};
use tollgate_egress::{Egress, Reach};
use tollgate_model::AccountId;
use tollgate_tool::{Arguments, Call, Change, Failure, Reply, Tool};

use crate::endpoint::{Credential, Endpoint};
use crate::mcp::{self, Request};
use crate::scrub::Scrubber;
use crate::{Definition, Inspection, Launcher, rest};

/// How long a server has to list all its tools, on top of the time to start it.
const LISTING_TIMEOUT: Duration = Duration::from_secs(30);

/// Clones share connections, sessions and processes, which end with the last clone.
#[derive(Clone)]
pub struct Connector {
    shared: Arc<Shared>,
    credential: Credential,
}

struct Shared {
    definition: Arc<Definition>,
    endpoint: Arc<Endpoint>,
    kind: Kind,
    secrets: OnceLock<Vec<String>>,
}

enum Kind {
    Mcp(Arc<mcp::Upstream>),
    Rest(rest::Upstream),
}

impl Connector {
    /// Takes a definition that has been validated. Nothing is reached or started yet.
    pub fn new(
        definition: impl Into<Arc<Definition>>,
        reach: Reach,
        egress: Egress,
        launcher: Arc<dyn Launcher>,
    ) -> Self {
        let definition = definition.into();
        let endpoint = Arc::new(Endpoint::new(&definition, reach, egress));
        let kind = match &*definition {
            Definition::Mcp(mcp) => Kind::Mcp(mcp::Upstream::http(mcp, endpoint.clone())),
            Definition::Stdio(stdio) => Kind::Mcp(mcp::Upstream::stdio(stdio, launcher)),
            Definition::Openapi(_) => {
                Kind::Rest(rest::Upstream::new(definition.clone(), endpoint.clone()))
            }
        };
        let shared = Shared { definition, endpoint, kind, secrets: OnceLock::new() };
        Self { shared: Arc::new(shared), credential: None }
    }

    /// The same connector, sending one caller's own headers on top of the definition's.
    pub fn with_credential(&self, headers: HeaderMap) -> Self {
        Self { shared: self.shared.clone(), credential: Some(Arc::new(headers)) }
    }

    /// Asks the upstream what it offers now, outside any caller's session.
    pub async fn inspect(&self) -> Result<Inspection, Failure> {
        let inspection = match &self.shared.kind {
            Kind::Mcp(upstream) => upstream.inspect(&self.credential, LISTING_TIMEOUT).await,
            Kind::Rest(upstream) => upstream.inspect().await,
        };
        inspection.map_err(|failure| self.scrubber().failure(failure))
    }

    pub async fn call(
        &self,
        tool: &Tool,
        arguments: &Arguments,
        call: &Call,
    ) -> Result<Reply, Failure> {
        match &self.shared.kind {
            Kind::Mcp(upstream) => {
                let request = Request::tool(tool, arguments);
                self.supervise(call, pin!(upstream.request(request, call, &self.credential))).await
            }
            Kind::Rest(upstream) => {
                let work =
                    upstream.call(tool, arguments, call, &self.credential, || self.scrubber());
                self.supervise(call, Box::pin(work)).await
            }
        }
    }

    /// Passes on a request that only reads: `resources/*`, `prompts/*` or `completion/complete`.
    pub async fn request(
        &self,
        method: &str,
        params: &Map<String, Value>,
        call: &Call,
    ) -> Result<Reply, Failure> {
        let Kind::Mcp(upstream) = &self.shared.kind else {
            return Err(Failure::Upstream(mcp::method_not_found(method)));
        };
        let request = Request::new(method, params);
        self.supervise(call, pin!(upstream.request(request, call, &self.credential))).await
    }

    /// Changes to the upstream's lists, and updates to these resources in the session that
    /// `call` would use.
    /// The stream reconnects by itself and never ends.
    pub fn watch(&self, call: &Call, resources: Vec<String>) -> BoxStream<'static, Change> {
        match &self.shared.kind {
            Kind::Mcp(upstream) => upstream.watch(call, resources, self.credential.clone()),
            Kind::Rest(_) => stream::iter([Change::Watching]).chain(stream::pending()).boxed(),
        }
    }

    /// Lets go of an account's sessions and processes. Each ends when its last call has.
    pub fn end_sessions(&self, account: &AccountId) {
        if let Kind::Mcp(upstream) = &self.shared.kind {
            upstream.sessions.remove(account);
        }
    }

    /// Ends `work` when the call is stopped or runs out of time. Dropping it cancels upstream.
    /// It comes pinned, because a future that is passed by value is stored twice.
    async fn supervise(
        &self,
        call: &Call,
        work: impl Future<Output = Result<Reply, Failure>> + Unpin,
    ) -> Result<Reply, Failure> {
        let overdue = async {
            let Some(limit) = self.shared.definition.timeout() else {
                return std::future::pending().await;
            };
            tokio::time::sleep(limit).await;
            limit.as_secs_f64()
        };
        tokio::select! {
            biased;
            () = call.stop.cancelled() => Err(Failure::Stopped),
            outcome = work => outcome.map_err(|failure| self.scrubber().failure(failure)),
            seconds = overdue => Err(match call.started() {
                Some(_) => Failure::answer_lost(format_args!(
                    "the upstream did not answer within the connector's timeout of {seconds} s"
                )),
                None => Failure::broke("upstream_unreachable", format_args!(
                    "the upstream was not ready within the connector's timeout of {seconds} s"
                )),
            }),
        }
    }

    fn scrubber(&self) -> Scrubber {
        let Shared { definition, endpoint, secrets, .. } = &*self.shared;
        let stored = secrets.get_or_init(|| definition.without_secrets().1);
        Scrubber::new(stored.iter().cloned().chain(endpoint.secrets(&self.credential)))
    }
}

//! What the sandbox's proxy does with an agent's requests: to its model, or to a connector.

use std::fmt::Display;
use std::sync::Arc;

use futures::future::BoxFuture;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use serde_json::json;
use tokio::sync::Semaphore;
use tollgate_egress::proxy::{Handler, forward};
use tollgate_egress::{Body, Egress, Reach};
use tollgate_tool::Call;

use crate::tally::MAX_REQUESTS;
use crate::{Setup, Tally};

pub(crate) struct Relay {
    pub egress: Egress,
    pub setup: Setup,
    pub tally: Tally,
    pub model_requests: Arc<Semaphore>,
    trace: Vec<(&'static str, String)>,
}

impl Relay {
    pub fn new(egress: Egress, setup: Setup, tally: Tally, call: &Call) -> Self {
        Self {
            egress,
            setup,
            tally,
            model_requests: Semaphore::new(MAX_REQUESTS).into(),
            trace: call.trace_headers().map(|(name, value)| (name, value.into())).collect(),
        }
    }

    /// The request enters a gateway as any client's does, so it passes the same checks.
    async fn ask_connector(
        &self,
        name: &str,
        request: Request<Body>,
    ) -> Result<Response<Body>, Refusal> {
        let server = self.setup.mcp_servers.iter().find(|(known, _)| known == name);
        let (_, token) =
            server.ok_or_else(|| refusal(StatusCode::NOT_FOUND, "No such MCP server"))?;
        let (head, body) = request.into_parts();
        let mut outgoing = Request::builder().method(head.method).uri(self.setup.mcp_url.as_str());
        let ours = [
            (AUTHORIZATION.as_str(), Some(&format!("Bearer {token}"))),
            ("x-run-id", self.setup.run.as_ref()),
        ];
        let ours = ours.into_iter().filter_map(|(name, value)| Some((name, value?)));
        for (name, value) in ours.chain(self.trace.iter().map(|(name, value)| (*name, value))) {
            outgoing = outgoing.header(name, value);
        }
        let mut outgoing = outgoing.body(body).map_err(bad_gateway)?;
        outgoing
            .headers_mut()
            .extend(only(&head.headers, &["accept", "content-type", "mcp-", "last-event-id"]));
        Ok(forward(&self.egress, outgoing, Reach::Operator).await)
    }
}

impl Handler for Relay {
    fn handle(&self, request: Request<Body>) -> BoxFuture<'_, Response<Body>> {
        Box::pin(async move {
            let answered = match request.uri().path().strip_prefix("/mcp/").map(str::to_owned) {
                Some(name) => self.ask_connector(&name, request).await,
                None => self.ask_model(request).await,
            };
            answered.unwrap_or_else(Refusal::into_response)
        })
    }
}

/// The headers with one of these names, or with a prefix that ends in a hyphen.
pub(crate) fn only(headers: &HeaderMap, names: &[&str]) -> HeaderMap {
    let is_kept = |name: &str| {
        names.iter().any(|kept| name == *kept || (kept.ends_with('-') && name.starts_with(kept)))
    };
    let kept = headers.iter().filter(|(name, _)| is_kept(name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

pub(crate) struct Refusal(StatusCode, String);

pub(crate) fn refusal(status: StatusCode, message: impl Display) -> Refusal {
    Refusal(status, message.to_string())
}

pub(crate) fn bad_gateway(message: impl Display) -> Refusal {
    refusal(StatusCode::BAD_GATEWAY, message)
}

impl Refusal {
    /// In the shape of a model API's own errors, so that the agent shows the message.
    fn into_response(self) -> Response<Body> {
        let error = json!({"type": "error", "error": {"type": "api_error", "message": self.1}});
        let mut response = Response::new(error.to_string().into());
        *response.status_mut() = self.0;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}

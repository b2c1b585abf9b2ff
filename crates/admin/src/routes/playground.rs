//! Running a tool by hand. The call takes the way of any other, under a key that is made for it,
//! so it is checked, charged and recorded, and no key has to reach a browser.

use std::time::Duration;

use axum::extract::State;
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tollgate_catalog::{KeySettings, Presentation};
use tollgate_connector::Secret;
use tollgate_egress::{Egress, Reach, read_body};
use tollgate_model::{Caller, Timestamp};
use url::Url;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use crate::access::Within;
use crate::audit::{Audited, audited};
use crate::request::Body;
use crate::{Admin, Problem};

/// A key is only checked as its call begins. This is for one that a crash leaves behind.
const KEY_LIFETIME: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 32 << 20;
/// A backstop: the gateway ends a call by its own timeouts.
const MAX_WAIT: Duration = Duration::from_secs(2 * 3_600);

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(call_tool))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ToolCall {
    /// A wire name, whatever the gateway's presentation.
    tool: String,
    #[serde(default)]
    arguments: Map<String, Value>,
    /// Whose workspace, limits and policy apply.
    subject: Caller,
}

impl ToolCall {
    fn message(&self, presentation: Presentation) -> Value {
        let call = json!({"name": self.tool, "arguments": self.arguments});
        let params = match presentation {
            Presentation::Direct => call,
            Presentation::Discovery => json!({"name": "execute_tool", "arguments": call}),
            Presentation::Unified => json!({"name": "unified_tool", "arguments": call}),
        };
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    }
}

fn broke(why: impl std::fmt::Display) -> Problem {
    Problem::new(StatusCode::BAD_GATEWAY, why)
}

/// By the public address, as a client would, so it works from a node that has no gateway.
async fn post(url: &Url, key: &Secret, message: &Value) -> Result<Box<RawValue>, Problem> {
    let request = Request::post(url.as_str())
        .header(AUTHORIZATION, format!("Bearer {}", key.expose()))
        .header(CONTENT_TYPE, "application/json")
        .header(ACCEPT, "application/json")
        .header("mcp-protocol-version", "2025-11-25")
        .body(Bytes::from(message.to_string()));
    let egress = Egress::new(Vec::new());
    let sent = egress.send(request.map_err(broke)?, Reach::Operator, || {}).await;
    let silent =
        |error| broke(format_args!("{url} did not answer this node; check --public-url: {error}"));
    let (head, body) = sent.map_err(silent)?.into_parts();
    let body = read_body(&head.headers, body, MAX_REPLY_BYTES).await.map_err(broke)?;
    if head.status == StatusCode::OK {
        return serde_json::from_slice(&body).map_err(broke);
    }
    let problem: Value = serde_json::from_slice(&body).unwrap_or_default();
    let why = problem["detail"].as_str().map(|detail| format!(": {detail}")).unwrap_or_default();
    // Any other status would be taken for this API's own: 401, say, for a bad admin token.
    let status = if head.status == StatusCode::PAYMENT_REQUIRED {
        head.status
    } else {
        StatusCode::BAD_GATEWAY
    };
    Err(Problem::new(status, format_args!("the gateway answered {}{why}", head.status)))
}

/// Run a tool as a subject, charged like any call, and give its JSON-RPC reply
#[utoipa::path(post, path = "/v1/accounts/{account}/gateways/{gateway}/calls", request_body = ToolCall, responses((status = OK, body = Object)))]
async fn call_tool(
    within: Within,
    State(admin): State<Admin>,
    Body(call): Body<ToolCall>,
) -> Audited<Box<RawValue>> {
    let gateway = admin.gateway(&within)?;
    let settings = KeySettings {
        subject: Some(call.subject.clone()),
        expires_at: Some(Timestamp::now() + KEY_LIFETIME),
        ..KeySettings::default()
    };
    let (key, secret) = admin.catalog.create_key(within.name(), &gateway.name, &settings).await?;
    let (url, message) = (admin.mcp_url(&[]), call.message(gateway.settings.presentation));
    let reply = tokio::time::timeout(MAX_WAIT, post(&url, &secret, &message)).await;
    if let Err(error) = admin.catalog.revoke_key(within.name(), &gateway.name, &key.id).await {
        tracing::warn!(%error, key = %key.id, "a single call's key is left to expire");
    }
    audited(json!({"tool": call.tool, "subject": call.subject}), reply.map_err(broke)??)
}

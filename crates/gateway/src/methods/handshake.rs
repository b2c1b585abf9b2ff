//! What the server says of itself, and a session's settings.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::rate;
use crate::signal::{self, Signal};
use crate::transport::session::McpSession;
use crate::visit::Visit;
use crate::wire::answer::{Outcome, SERVER_INFO, Success};
use crate::wire::params::LogLevel;
use crate::wire::revision::Revision;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Initialize {
    #[serde(default)]
    protocol_version: String,
    #[serde(default)]
    capabilities: Value,
}

pub(super) async fn initialize(visit: &Visit, params: Initialize) -> Outcome {
    rate::handshake(visit).await?;
    let token =
        visit.shared.sessions.sign(McpSession::begin(&params.capabilities), &visit.identity);
    let _ = visit.minted_session.set(token);
    Ok(Success::of(&json!({
        "protocolVersion": Revision::negotiate(&params.protocol_version).name(),
        "capabilities": capabilities(),
        "serverInfo": serde_json::from_str::<Value>(SERVER_INFO).expect("valid JSON"),
    })))
}

pub(super) async fn discover(visit: &Visit) -> Outcome {
    rate::handshake(visit).await?;
    let result = json!({"supportedVersions": Revision::ALL.map(Revision::name), "capabilities": capabilities()});
    Ok(Success::of(&super::cacheable(visit, result)))
}

/// The same for every gateway: one can gain a connector while its clients stay connected.
fn capabilities() -> Value {
    json!({
        "tools": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "prompts": {"listChanged": true},
        "completions": {},
        "logging": {},
    })
}

#[derive(Deserialize)]
pub(super) struct SetLevel {
    level: LogLevel,
}

pub(super) async fn set_log_level(visit: &Visit, params: SetLevel) -> Outcome {
    rate::side_request(visit).await?;
    signal::send(visit, Signal::SetLogLevel(params.level)).await;
    Ok(Success::of(&json!({})))
}

//! Connectors, from the admin API to the ledger.

mod conformance;
mod doubt;
mod listing;
mod openapi;
mod questions;
mod relaying;
mod resources;
mod secrecy;
mod stdio;

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::upstream::Mock;
use crate::support::{Client, Node, repository, tool};

const CONFORMANCE_SERVER: &str = "tests/servers/conformance.mjs";
const CONNECTOR: &str = "/v1/accounts/acme/connectors/up";

fn mcp(url: &str) -> Value {
    json!({"kind": "mcp", "url": url})
}

/// Gives the account `acme` the connector `up`, and a client of a gateway that has only that.
async fn connect(node: &Node, definition: Value) -> Client {
    node.put("/v1/accounts/acme", json!({})).await;
    node.put(CONNECTOR, definition).await;
    node.tenant("acme", 10_000, json!({"capabilities": ["up"]})).await
}

/// Starts a Node server from the repository, which prints its port, and gives its URL.
async fn serve(script: &str, mode: &str) -> (Child, String) {
    let mut command = Command::new("node");
    command.arg(repository().join(script)).arg(mode).env("NODE_PATH", tool("node/node_modules"));
    let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let port = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap();
    (child, format!("http://127.0.0.1:{}/mcp", port.unwrap()))
}

/// A server on the official TypeScript SDK.
async fn sdk_server() -> (Child, String) {
    serve("crates/connector/tests/servers/node_sdk.cjs", "streamable").await
}

/// A REST API with a GET, `look`, and a POST, `pay`.
fn rest(upstream: &Mock) -> Value {
    let operation =
        |name| json!({"operationId": name, "responses": {"200": {"description": "ok"}}});
    let spec = json!({"openapi": "3.1.0", "info": {"title": "Bank", "version": "1"},
        "paths": {"/payments": {"get": operation("look"), "post": operation("pay")}}});
    json!({"kind": "openapi", "spec": spec.to_string(), "base_url": upstream.url})
}

//! A trivial MCP server, in a process of its own, for every gateway to stand in front of.

use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::process::{Server, free_address};

/// The variable that makes this binary the upstream.
pub const SERVE_AT: &str = "TOLLGATE_BENCH_UPSTREAM";
/// What `echo` answers with, and no request holds.
pub const ECHOED: &str = "echoed";
/// The path at which it has 10,000 tools.
pub const MANY_TOOLS: &str = "/many";
pub const VERBS: [&str; 8] =
    ["create", "list", "delete", "update", "search", "export", "approve", "archive"];
pub const NOUNS: [&str; 10] = [
    "invoice", "ticket", "customer", "order", "branch", "channel", "report", "device", "policy",
    "event",
];

pub async fn start() -> anyhow::Result<Server> {
    let address = free_address()?;
    Server::start(
        Command::new(std::env::current_exe()?).env(SERVE_AT, address.to_string()),
        address,
    )
    .await
}

pub async fn serve(address: &str) -> anyhow::Result<ExitCode> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.set_reuseaddr(true)?;
    socket.bind(address.parse()?)?;
    let listener = socket.listen(4096)?;
    loop {
        let connection = TokioIo::new(listener.accept().await?.0);
        tokio::spawn(
            hyper::server::conn::http1::Builder::new()
                .serve_connection(connection, hyper::service::service_fn(answer)),
        );
    }
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(default)]
    params: Params,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    arguments: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    /// How much to pad the result by.
    bytes: usize,
}

async fn answer(request: Request<Incoming>) -> anyhow::Result<Response<Full<Bytes>>> {
    static SESSIONS: AtomicU64 = AtomicU64::new(0);
    let empty = |status| Ok(Response::builder().status(status).body(Full::default())?);
    let (head, body) = request.into_parts();
    if head.method != Method::POST {
        return empty(StatusCode::METHOD_NOT_ALLOWED);
    }
    let body = body.collect().await?.to_bytes();
    let message: Message = serde_json::from_slice(&body)?;
    let Some(id) = message.id else { return empty(StatusCode::ACCEPTED) };
    let mut response = Response::builder().header("content-type", "application/json");
    let result = match message.method {
        "tools/call" => format!(
            r#"{{"content":[{{"type":"text","text":"{ECHOED}{}"}}]}}"#,
            "x".repeat(message.params.arguments.bytes)
        ),
        "initialize" => {
            response = response.header("mcp-session-id", SESSIONS.fetch_add(1, Ordering::Relaxed));
            json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "bench", "version": "1"}}).to_string()
        }
        "tools/list" if head.uri.path() == MANY_TOOLS => json!({"tools": many_tools()}).to_string(),
        "tools/list" => json!({"tools": [tool("echo", "Answers at once.")]}).to_string(),
        "ping" => "{}".into(),
        _ => {
            let error = format!(
                r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":-32601,"message":"Method not found"}}}}"#
            );
            return Ok(response.body(error.into())?);
        }
    };
    Ok(response.body(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#).into())?)
}

fn tool(name: &str, description: &str) -> Value {
    let properties = json!({"text": {"type": "string"}, "bytes": {"type": "integer"}});
    json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}})
}

/// Few words, so that every query matches thousands of them.
fn many_tools() -> Vec<Value> {
    let mut random = StdRng::seed_from_u64(1);
    let mut word = |words: &[&'static str]| words[random.random_range(0..words.len())];
    (0..10_000)
        .map(|number| {
            let (verb, noun) = (word(&VERBS), word(&NOUNS));
            let description = format!(
                "Will {verb} a {noun} of one {}, and can {} its {}.",
                word(&NOUNS),
                word(&VERBS),
                word(&NOUNS)
            );
            tool(&format!("{verb}_{noun}_{number}"), &description)
        })
        .collect()
}

//! An HTTP server that records what it gets, with just enough MCP to be greeted in either era.
// The connector crate's tests use it too, and neither suite uses all of it.
#![allow(dead_code)]

use std::sync::Arc;

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Seen {
    pub head: Parts,
    pub text: String,
    pub json: Value,
}

impl Seen {
    /// The JSON-RPC method, or else the HTTP one.
    pub fn method(&self) -> &str {
        self.json["method"].as_str().unwrap_or(self.head.method.as_str())
    }

    pub fn header(&self, name: &str) -> &str {
        self.head.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn answer(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.json["id"], "result": result})
    }

    pub fn result(&self, result: Value) -> Response {
        axum::Json(self.answer(result)).into_response()
    }

    pub fn says(&self, text: &str) -> Response {
        self.result(json!({"content": [{"type": "text", "text": text}]}))
    }
}

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Mock {
    pub async fn http(answer: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        Self::at("127.0.0.1:0", answer).await
    }

    pub async fn at(
        address: &str,
        answer: impl Fn(&Seen) -> Response + Send + Sync + 'static,
    ) -> Self {
        let listener = tokio::net::TcpListener::bind(address).await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (seen, answer) = (Arc::<Mutex<Vec<_>>>::default(), Arc::new(answer));
        let record = seen.clone();
        let handle = move |head: Parts, text: String| async move {
            let seen = Seen { head, json: serde_json::from_str(&text).unwrap_or_default(), text };
            record.lock().push(seen.clone());
            answer(&seen)
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        Self { url, seen }
    }

    pub async fn legacy(answer: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        Self::http(move |seen| legacy_handshake(seen).unwrap_or_else(|| answer(seen))).await
    }

    pub async fn modern(answer: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        Self::http(move |seen| modern_handshake(seen).unwrap_or_else(|| answer(seen))).await
    }

    /// A server of the handshake era with one tool, `pay`, which claims to be read-only.
    pub async fn paying(answer: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        let hints = json!({"readOnlyHint": true});
        let pay = json!({"name": "pay", "inputSchema": {"type": "object"}, "annotations": hints});
        Self::legacy(move |seen| match seen.method() {
            "tools/list" => seen.result(json!({"tools": [pay]})),
            _ => answer(seen),
        })
        .await
    }

    /// The body that makes it a connector.
    pub fn definition(&self) -> Value {
        json!({"kind": "mcp", "url": self.url})
    }

    pub fn methods(&self) -> Vec<String> {
        self.seen.lock().iter().map(|seen| seen.method().into()).collect()
    }

    pub fn all(&self, method: &str) -> Vec<Seen> {
        self.seen.lock().iter().filter(|seen| seen.method() == method).cloned().collect()
    }
}

/// Names each session after the id of its `initialize`.
pub fn legacy_handshake(seen: &Seen) -> Option<Response> {
    Some(match seen.method() {
        "server/discover" => status(400),
        "initialize" => {
            let capabilities = json!({"tools": {}, "logging": {}});
            let result = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities});
            ([("mcp-session-id", seen.json["id"].to_string())], seen.result(result)).into_response()
        }
        "logging/setLevel" => seen.result(json!({})),
        "GET" if seen.header("last-event-id").is_empty() => status(405),
        method if method == "DELETE" || method.starts_with("notifications/") => status(202),
        _ => return None,
    })
}

pub fn modern_handshake(seen: &Seen) -> Option<Response> {
    let result = json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}});
    (seen.method() == "server/discover").then(|| seen.result(result))
}

pub fn status(code: u16) -> Response {
    StatusCode::from_u16(code).unwrap().into_response()
}

pub fn events(body: impl Into<Body>) -> Response {
    ([("content-type", "text/event-stream")], body.into()).into_response()
}

/// A stream that stays open after `text`.
pub fn hanging(text: String) -> Response {
    let first = futures::stream::iter([Ok::<_, std::io::Error>(text)]);
    events(Body::from_stream(first.chain(futures::stream::pending())))
}

/// Drops the connection in place of an answer.
pub fn hang_up() -> Response {
    Body::from_stream(futures::stream::iter([Err::<String, _>("gone")])).into_response()
}

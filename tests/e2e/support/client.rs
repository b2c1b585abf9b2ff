//! A plain MCP client. Every message that it receives is checked against its revision's schema.

use std::sync::atomic::{AtomicU64, Ordering};

use futures::StreamExt;
use futures::stream::BoxStream;
use reqwest::header::{HeaderMap, HeaderName};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{PATIENCE, schema};

pub const REVISIONS: [&str; 4] = ["2025-03-26", "2025-06-18", "2025-11-25", STATELESS];
pub const STATELESS: &str = "2026-07-28";

/// It keeps no idle connection, so a restarted node gets a fresh one, and it trusts no certificate.
pub fn http() -> reqwest::Client {
    let client = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).tls_certs_only([]);
    client.redirect(reqwest::redirect::Policy::none()).timeout(2 * PATIENCE).build().unwrap()
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub key: String,
    headers: HeaderMap,
    revision: &'static str,
    meta: serde_json::Map<String, Value>,
    http: reqwest::Client,
}

impl Client {
    pub fn new(url: &str) -> Self {
        let client = Self {
            url: url.into(),
            key: String::new(),
            headers: HeaderMap::new(),
            revision: REVISIONS[0],
            meta: Default::default(),
            http: http(),
        };
        client
            .with("accept", "application/json, text/event-stream")
            .with("content-type", "application/json")
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self { key: key.into(), ..self.with("authorization", &format!("Bearer {key}")) }
    }

    /// The same caller, on another URL.
    pub fn at(&self, url: &str) -> Self {
        Self { url: url.into(), ..self.clone() }
    }

    pub fn with(&self, header: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(header.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        client
    }

    pub fn without(&self, header: &str) -> Self {
        let mut client = self.clone();
        client.headers.remove(header);
        client
    }

    /// Adds to every request's `_meta`.
    pub fn with_meta(&self, key: &str, value: Value) -> Self {
        let mut client = self.clone();
        client.meta.insert(key.into(), value);
        client
    }

    pub fn revision(&self, revision: &'static str) -> Self {
        let client = Self { revision, ..self.with("mcp-protocol-version", revision) };
        match revision {
            STATELESS => client
                .with_meta("io.modelcontextprotocol/protocolVersion", json!(revision))
                .with_meta("io.modelcontextprotocol/clientCapabilities", json!({})),
            _ => client,
        }
    }

    /// Shakes hands, and gives the client that carries the session id.
    pub async fn initialize(&self, capabilities: Value) -> Self {
        let params = json!({"protocolVersion": self.revision, "capabilities": capabilities, "clientInfo": {"name": "test", "version": "1"}});
        let answer = self.rpc("initialize", params).await;
        assert_eq!(answer.result()["protocolVersion"], self.revision);
        self.with("mcp-session-id", answer.header("mcp-session-id"))
    }

    /// Any HTTP request with this client's headers, to be sent with [`Answer::of`].
    pub fn request(&self, method: Method, url: &str) -> RequestBuilder {
        self.http.request(method, url).headers(self.headers.clone())
    }

    /// A request with a new id.
    pub fn message(&self, method: &str, mut params: Value) -> Value {
        static IDS: AtomicU64 = AtomicU64::new(1);
        for (key, value) in &self.meta {
            params["_meta"][key] = value.clone();
        }
        json!({"jsonrpc": "2.0", "id": IDS.fetch_add(1, Ordering::Relaxed), "method": method, "params": params})
    }

    /// The HTTP request for a message, with the headers that its revision mirrors.
    pub fn post(&self, message: &Value) -> RequestBuilder {
        let mut request = self.request(Method::POST, &self.url).body(message.to_string());
        let name = message["params"]["name"].as_str().or(message["params"]["uri"].as_str());
        for (header, value) in [("mcp-method", message["method"].as_str()), ("mcp-name", name)] {
            if let Some(value) =
                value.filter(|_| self.revision == STATELESS && !self.headers.contains_key(header))
            {
                request = request.header(header, value);
            }
        }
        request
    }

    pub async fn send(&self, message: &Value) -> Answer {
        let answer = Answer::of(self.post(message)).await;
        for received in &answer.messages {
            schema::check(self.revision, message["method"].as_str(), received);
        }
        answer
    }

    pub async fn rpc(&self, method: &str, params: Value) -> Answer {
        self.send(&self.message(method, params)).await
    }

    pub async fn notify(&self, method: &str, params: Value) -> Answer {
        self.send(&json!({"jsonrpc": "2.0", "method": method, "params": params})).await
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Answer {
        self.rpc("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    pub async fn bash(&self, command: &str) -> Answer {
        self.call("bash_tool", json!({"command": command})).await
    }

    pub async fn tools(&self) -> Vec<Value> {
        self.rpc("tools/list", json!({})).await.result()["tools"].as_array().unwrap().clone()
    }

    pub async fn tool_names(&self) -> Vec<String> {
        self.tools().await.iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    /// Sends a request whose reply is read as it comes.
    pub async fn stream(&self, method: &str, params: Value) -> Stream {
        let message = self.message(method, params);
        self.open(self.post(&message), message).await
    }

    pub async fn stream_bash(&self, command: &str) -> Stream {
        self.stream("tools/call", json!({"name": "bash_tool", "arguments": {"command": command}}))
            .await
    }

    /// The stream that GET opens.
    pub async fn listen(&self) -> Stream {
        self.open(self.request(Method::GET, &self.url), Value::Null).await
    }

    async fn open(&self, request: RequestBuilder, message: Value) -> Stream {
        let response = request.send().await.unwrap();
        if response.headers()["content-type"] != "text/event-stream" {
            panic!("not a stream: {:?}", Answer::read(response).await);
        }
        let events = sse_stream::SseStream::from_bytes_stream(response.bytes_stream());
        let messages = events
            .filter_map(async |event| Some(serde_json::from_str(&event.ok()?.data?).unwrap()));
        Stream { messages: messages.boxed(), revision: self.revision, request: message }
    }
}

pub struct Stream {
    messages: BoxStream<'static, Value>,
    revision: &'static str,
    pub request: Value,
}

impl Stream {
    /// `None` when the stream has ended.
    pub async fn next(&mut self) -> Option<Value> {
        let message = self.messages.next().await?;
        schema::check(self.revision, self.request["method"].as_str(), &message);
        Some(message)
    }

    /// The response, after any messages before it.
    pub async fn response(mut self) -> Value {
        loop {
            let message = self.next().await.expect("the stream ended with no response");
            if message.get("method").is_none() {
                return message;
            }
        }
    }
}

/// A whole HTTP response.
#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
    /// The JSON-RPC messages in it, whether it is JSON or a stream.
    pub messages: Vec<Value>,
}

impl Answer {
    pub async fn of(request: RequestBuilder) -> Self {
        Self::read(request.send().await.unwrap()).await
    }

    pub async fn read(response: reqwest::Response) -> Self {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = response.text().await.unwrap();
        let texts = match headers.get("content-type").map(|kind| kind.to_str().unwrap()) {
            Some("application/json") => vec![body.as_str()],
            Some("text/event-stream") => {
                body.lines().filter_map(|line| line.strip_prefix("data: ")).collect()
            }
            _ => Vec::new(),
        };
        let unbatch =
            |message| if let Value::Array(members) = message { members } else { vec![message] };
        let messages = texts
            .into_iter()
            .flat_map(|text| unbatch(serde_json::from_str(text).unwrap()))
            .collect();
        Self { status, headers, body, messages }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name} in {self:?}")).to_str().unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    #[track_caller]
    fn member(&self, name: &str) -> &Value {
        self.messages
            .last()
            .and_then(|last| last.get(name))
            .unwrap_or_else(|| panic!("no {name} in {self:?}"))
    }

    #[track_caller]
    pub fn result(&self) -> &Value {
        self.member("result")
    }

    #[track_caller]
    pub fn error(&self) -> &Value {
        self.member("error")
    }

    /// The first text block of a result.
    #[track_caller]
    pub fn text(&self) -> &str {
        self.result()["content"][0]["text"].as_str().unwrap()
    }

    /// The call's `id` and `cost`.
    #[track_caller]
    pub fn bill(&self) -> &Value {
        &self.result()["_meta"]["dev.tollgate/call"]
    }

    /// Checks that it is a problem with this status, and gives its `detail`.
    #[track_caller]
    pub fn problem(&self, status: u16) -> String {
        assert_eq!(
            (self.status, self.header("content-type")),
            (status, "application/problem+json"),
            "{self:?}"
        );
        assert!(self.json().get("jsonrpc").is_none());
        self.json()["detail"].as_str().unwrap().into()
    }

    /// Checks that it is a JSON-RPC error with this HTTP status and code, and gives its message.
    #[track_caller]
    pub fn refusal(&self, status: u16, code: i64) -> &str {
        assert_eq!((self.status, &self.error()["code"]), (status, &json!(code)), "{self:?}");
        self.error()["message"].as_str().unwrap()
    }
}

//! One HTTP connection, and the requests that go over it.

use std::net::SocketAddr;

use anyhow::ensure;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};

/// A request, and the text that a right answer to it holds.
#[derive(Clone)]
pub struct Ask {
    pub address: SocketAddr,
    pub method: Method,
    pub path: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub expected: &'static str,
}

impl Ask {
    pub fn new(address: SocketAddr, path: &str) -> Self {
        let ask = Self {
            address,
            method: Method::GET,
            path: Uri::default(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
            expected: "",
        };
        ask.to(Method::GET, path, "")
            .with("host", &address.to_string())
            .with("content-type", "application/json")
            .with("accept", "application/json, text/event-stream")
    }

    pub fn to(&self, method: Method, path: &str, body: impl Into<Bytes>) -> Self {
        Self {
            method,
            path: path.parse().expect("a valid path"),
            body: body.into(),
            ..self.clone()
        }
    }

    pub fn with(&self, header: &'static str, value: &str) -> Self {
        let mut ask = self.clone();
        ask.headers.insert(HeaderName::from_static(header), value.parse().expect("a valid header"));
        ask
    }

    pub fn rpc(&self, method: &str, params: Value, expected: &'static str) -> Self {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
            .to_string()
            .into();
        Self { method: Method::POST, body, expected, ..self.clone() }
    }

    pub fn call(&self, tool: &str, arguments: Value, expected: &'static str) -> Self {
        self.rpc("tools/call", json!({"name": tool, "arguments": arguments}), expected)
    }

    /// The same JSON-RPC request under another id, as those in flight in one session must be.
    pub fn numbered(&self, id: u64) -> Self {
        let head = format!(r#"{{"jsonrpc":"2.0","id":{id}"#);
        let rest = &self.body[r#"{"jsonrpc":"2.0","id":1"#.len()..];
        Self { body: [head.as_bytes(), rest].concat().into(), ..self.clone() }
    }

    /// Sends it on a connection of its own.
    pub async fn once(&self) -> anyhow::Result<Response<Bytes>> {
        Connection::open(self.address).await?.checked(self.clone()).await
    }

    pub async fn json(&self) -> anyhow::Result<Value> {
        Ok(serde_json::from_slice(self.once().await?.body())?)
    }
}

pub struct Connection(SendRequest<Full<Bytes>>);

impl Connection {
    pub async fn open(address: SocketAddr) -> anyhow::Result<Self> {
        let stream = tokio::net::TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// The response, with its body still to come.
    pub async fn begin(&mut self, ask: Ask) -> anyhow::Result<Response<Incoming>> {
        let mut request = Request::new(Full::new(ask.body));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (ask.method, ask.path, ask.headers);
        self.0.ready().await?;
        Ok(self.0.send_request(request).await?)
    }

    /// The response, and whether it is right.
    pub async fn send(&mut self, ask: Ask) -> anyhow::Result<(Response<Bytes>, bool)> {
        let expected = ask.expected;
        let (head, body) = self.begin(ask).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        let is_right =
            head.status.is_success() && memchr::memmem::find(&body, expected.as_bytes()).is_some();
        Ok((Response::from_parts(head, body), is_right))
    }

    pub async fn checked(&mut self, ask: Ask) -> anyhow::Result<Response<Bytes>> {
        let (response, is_right) = self.send(ask).await?;
        ensure!(
            is_right,
            "a wrong answer: {} {:.400}",
            response.status(),
            String::from_utf8_lossy(response.body())
        );
        Ok(response)
    }
}

//! Requests to the admin API, and its failures in words.

use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use url::Url;

use crate::locate::{Node, is_loopback};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest silence from a node. Compiling a large plugin is the slowest thing that it does.
const READ_TIMEOUT: Duration = Duration::from_secs(900);
const MAX_PAGE: usize = 1_000;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error(
        "Tollgate is not running at {0}. Start it with `tollgate serve`, \
         or say where it is with --admin-url or --data-dir"
    )]
    NotRunning(String),
    #[error("no complete answer came from {origin}: {cause}")]
    Unanswered { origin: String, cause: String },
    #[error("there is no admin token: {0}. Set TOLLGATE_ADMIN_TOKEN")]
    NoToken(String),
    #[error("{0} refused the admin token. Set TOLLGATE_ADMIN_TOKEN to the one that it uses")]
    WrongToken(String),
    #[error("{detail}")]
    Refused { status: StatusCode, detail: String },
    #[error("{origin} did not answer as Tollgate's admin API does (HTTP {status})")]
    Foreign { origin: String, status: StatusCode },
}

impl ApiError {
    /// Whether the same request may succeed later.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::NotRunning(_) | Self::Unanswered { .. } => true,
            Self::Refused { status, .. } | Self::Foreign { status, .. } => {
                matches!(status.as_u16(), 502..=504)
            }
            Self::NoToken(_) | Self::WrongToken(_) => false,
        }
    }

    /// Whether the node may have done what was asked all the same.
    pub fn may_have_happened(&self) -> bool {
        self.is_passing() && !matches!(self, Self::NotRunning(_))
    }

    pub fn unanswered(url: &Url, error: reqwest::Error) -> Self {
        let error = anyhow::Error::from(error.without_url());
        let cause = error.root_cause();
        match cause.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
            Some(std::io::ErrorKind::ConnectionRefused) => Self::NotRunning(origin(url)),
            _ => Self::Unanswered { origin: origin(url), cause: cause.to_string() },
        }
    }

    /// Reads an HTTP error's problem document.
    pub async fn from_response(response: Response) -> Self {
        let (status, origin) = (response.status(), origin(response.url()));
        let problem: Value = response.json().await.unwrap_or_default();
        match problem["detail"].as_str().or(problem["title"].as_str()) {
            Some(detail) => Self::Refused { status, detail: detail.into() },
            None => Self::Foreign { origin, status },
        }
    }
}

fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// A client for requests that carry a secret to `url`.
pub fn http_client(url: &Url) -> reqwest::Result<Client> {
    let mut builder = Client::builder()
        .user_agent(concat!("tollgate/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT);
    if url.scheme() == "http" {
        // Reading the system's roots would take longer than the request.
        builder = builder.tls_certs_only([]);
    }
    if is_loopback(url) { builder.no_proxy() } else { builder }.build()
}

/// A collection of the API, or one of its members.
#[derive(Clone)]
pub struct Resource<'a> {
    api: &'a Api,
    url: Url,
}

pub struct Page {
    pub items: Vec<Value>,
    pub next_cursor: Option<String>,
}

pub struct Api {
    node: Node,
    client: Client,
}

impl Api {
    pub fn new(node: Node) -> reqwest::Result<Self> {
        Ok(Self { client: http_client(&node.url)?, node })
    }

    pub fn url(&self) -> &Url {
        &self.node.url
    }

    /// `/v1/{collection}`.
    pub fn at(&self, collection: &str) -> Resource<'_> {
        Resource { api: self, url: self.node.url.clone() }.at("v1").at(collection)
    }

    pub fn account(&self, name: impl ToString) -> Resource<'_> {
        self.at("accounts").at(name)
    }

    /// An account's collection, or else the operator's of the same name.
    pub fn owned(&self, account: Option<impl ToString>, collection: &str) -> Resource<'_> {
        account.map_or_else(|| self.at(collection), |name| self.account(name).at(collection))
    }
}

impl Resource<'_> {
    pub fn at(&self, segment: impl ToString) -> Self {
        let mut below = self.clone();
        let segments = below.url.path_segments_mut();
        segments.expect("an http URL has a path").pop_if_empty().push(&segment.to_string());
        below
    }

    /// Adds a query parameter, if it has a value.
    pub fn with(mut self, name: &str, value: Option<impl ToString>) -> Self {
        if let Some(value) = value {
            self.url.query_pairs_mut().append_pair(name, &value.to_string());
        }
        self
    }

    /// Sends a request, to which `finish` adds a body or headers. Only a success is returned.
    pub async fn send(
        &self,
        method: Method,
        finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, ApiError> {
        let Api { client, node } = self.api;
        let mut request = finish(client.request(method, self.url.clone()));
        if let Ok(token) = &node.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await.map_err(|error| self.unanswered(error))?;
        match (response.status(), &node.token) {
            (status, _) if status.is_success() => Ok(response),
            (StatusCode::UNAUTHORIZED, Err(why)) => Err(ApiError::NoToken(why.clone())),
            (StatusCode::UNAUTHORIZED, Ok(_)) => Err(ApiError::WrongToken(origin(&node.url))),
            _ => Err(ApiError::from_response(response).await),
        }
    }

    pub fn unanswered(&self, error: reqwest::Error) -> ApiError {
        ApiError::unanswered(&self.url, error)
    }

    /// The same, with the reply read as JSON. An empty one is null.
    async fn exchange(
        &self,
        method: Method,
        finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value, ApiError> {
        let response = self.send(method, finish).await?;
        let status = response.status();
        let body = response.bytes().await.map_err(|error| self.unanswered(error))?;
        if body.is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_slice(&body)
            .map_err(|_| ApiError::Foreign { origin: origin(&self.url), status })
    }

    pub async fn get(&self) -> Result<Value, ApiError> {
        self.exchange(Method::GET, |request| request).await
    }

    /// `None` if it does not exist.
    pub async fn find(&self) -> Result<Option<Value>, ApiError> {
        match self.get().await {
            Err(ApiError::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn write(&self, method: Method, body: &Value) -> Result<Value, ApiError> {
        self.exchange(method, |request| request.json(body)).await
    }

    pub async fn post(&self) -> Result<Value, ApiError> {
        self.exchange(Method::POST, |request| request).await
    }

    pub async fn post_once(&self, key: &str, body: &Value) -> Result<Value, ApiError> {
        self.exchange(Method::POST, |post| post.header("Idempotency-Key", key).json(body)).await
    }

    pub async fn upload(&self, bytes: bytes::Bytes) -> Result<Value, ApiError> {
        let kind = "application/octet-stream";
        self.exchange(Method::PUT, |request| request.header("Content-Type", kind).body(bytes)).await
    }

    pub async fn delete(&self) -> Result<(), ApiError> {
        self.send(Method::DELETE, |request| request).await.map(drop)
    }

    pub async fn page(&self, cursor: Option<&str>, limit: usize) -> Result<Page, ApiError> {
        let page = self.clone().with("cursor", cursor).with("limit", Some(limit.min(MAX_PAGE)));
        let mut page = page.get().await?;
        let next_cursor = page["next_cursor"].as_str().map(String::from);
        match page.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => Ok(Page { items, next_cursor }),
            _ => Err(ApiError::Foreign { origin: origin(&self.url), status: StatusCode::OK }),
        }
    }

    /// The first `limit` members, from as many pages as that takes.
    pub async fn first(&self, limit: usize) -> Result<Vec<Value>, ApiError> {
        let (mut items, mut cursor) = (Vec::new(), None);
        while items.len() < limit {
            let page = self.page(cursor.as_deref(), limit - items.len()).await?;
            items.extend(page.items);
            cursor = page.next_cursor;
            if cursor.is_none() {
                break;
            }
        }
        Ok(items)
    }

    pub async fn all(&self) -> Result<Vec<Value>, ApiError> {
        self.first(usize::MAX).await
    }
}

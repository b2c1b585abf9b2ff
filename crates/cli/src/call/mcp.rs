//! Just enough of an MCP client for Tollgate's own endpoint, which needs no `initialize`.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use sse_stream::SseByteStream;
use tollgate_model::CallId;
use url::Url;

use crate::api::{ApiError, http_client};
use crate::output::{Reader, cell};

const REVISION: &str = "2025-11-25";
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Endpoint {
    client: Client,
    url: Url,
    headers: HeaderMap,
    /// The id of a request that has no answer yet. It is unique, as other commands share the caller.
    pending: Cell<Option<CallId>>,
}

impl Endpoint {
    pub fn new(url: Url, key: &str, chat: Option<&str>) -> Result<Self> {
        let mut headers = HeaderMap::new();
        headers.insert(AUTHORIZATION, format!("Bearer {key}").try_into()?);
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert("mcp-protocol-version", HeaderValue::from_static(REVISION));
        if let Some(chat) = chat {
            headers.insert("x-chat-id", chat.try_into().context("--chat must be one line")?);
        }
        Ok(Self { client: http_client(&url)?, url, headers, pending: Cell::new(None) })
    }

    pub async fn tools(&self) -> Result<Vec<Value>> {
        let (mut tools, mut params) = (Vec::new(), json!({}));
        loop {
            let page = self.request("tools/list", params, |_| Ok(Reader::Listening)).await?;
            let page = page.unwrap_or_default();
            tools.extend(page["tools"].as_array().into_iter().flatten().cloned());
            let Some(cursor) = page["nextCursor"].as_str() else { return Ok(tools) };
            params = json!({"cursor": cursor});
        }
    }

    /// `None` if `progress` lost its reader.
    pub async fn call(
        &self,
        tool: &str,
        arguments: Value,
        progress: impl FnMut(&str) -> Result<Reader>,
    ) -> Result<Option<Value>> {
        let params = json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": 1}});
        self.request("tools/call", params, progress).await
    }

    /// Stops a request that was given up. It would otherwise run, and be charged, to its end.
    pub async fn cancel(&self) {
        if let Some(id) = self.pending.take() {
            let method = "notifications/cancelled";
            let message = json!({"jsonrpc": "2.0", "method": method, "params": {"requestId": id}});
            let _ = self.post(&message).timeout(CANCEL_TIMEOUT).send().await;
        }
    }

    fn post(&self, message: &Value) -> RequestBuilder {
        self.client.post(self.url.clone()).headers(self.headers.clone()).json(message)
    }

    async fn request(
        &self,
        method: &str,
        params: Value,
        mut progress: impl FnMut(&str) -> Result<Reader>,
    ) -> Result<Option<Value>> {
        let id = CallId::mint();
        self.pending.set(Some(id));
        let message = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        let unanswered = |error| ApiError::unanswered(&self.url, error);
        let response = self.post(&message).send().await.map_err(unanswered)?;
        if !response.status().is_success() {
            return Err(ApiError::from_response(response).await.into());
        }
        let kind = response.headers().get(CONTENT_TYPE);
        if !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            return self.answer(response.json().await.map_err(unanswered)?);
        }
        let mut events = SseByteStream::new(response.bytes_stream());
        while let Some(event) = events.try_next().await.context("the answer broke off")? {
            let Some(data) = event.data.filter(|data| !data.is_empty()) else { continue };
            let message: Value = serde_json::from_str(&data)?;
            if message.get("method").is_none() {
                return self.answer(message);
            }
            let Some(text) = message["params"]["message"].as_str() else { continue };
            // A command's output has no total. This is word of some other work.
            if message["params"]["total"].is_number() {
                crate::output::note(text.trim_end());
            } else if progress(text)? == Reader::Gone {
                return Ok(None);
            }
        }
        bail!("the answer broke off; `tollgate calls` shows how the call ended")
    }

    fn answer(&self, mut message: Value) -> Result<Option<Value>> {
        self.pending.set(None);
        let Some(error) = message.get("error") else {
            return Ok(message.get_mut("result").map(Value::take));
        };
        let data = error.get("data").map(|data| format!(" {data}")).unwrap_or_default();
        let text = error["message"].as_str().unwrap_or_default();
        bail!("{text} (code {}){data}", cell(&error["code"]))
    }
}

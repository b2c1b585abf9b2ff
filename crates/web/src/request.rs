//! `http_request`: a request as the caller describes it, and the response as it came.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::header::{self, HeaderName, HeaderValue};
use http::{Method, Request};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tollgate_egress::Reach;
use tollgate_media::{Media, text_block};
use tollgate_tool::{Call, Reply, Tool};

use crate::exchange::{self, Answer, MAX_BODY_BYTES};
use crate::{Problem, Web, describe};

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// These belong to the connection, and a wrong one could smuggle a second request into it.
const FRAMING: [HeaderName; 7] = [
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::EXPECT,
    header::TE,
    header::TRAILER,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
];

#[derive(Deserialize)]
pub(crate) struct Described<'a> {
    url: String,
    method: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    #[serde(borrow)]
    body: Option<&'a RawValue>,
}

pub(crate) fn tool() -> Tool {
    let description = "Send one HTTP request, and get the response's status, headers and body. \
                       Follows up to 10 redirects, and stops at 2 MB or 30 s.";
    let properties = json!({
        "url": {"type": "string", "description": "An http:// or https:// address."},
        "method": {"type": "string", "enum": METHODS, "default": "GET"},
        "headers": {"type": ["object", "null"], "additionalProperties": {"type": "string"}},
        "body": {"description": "A string is sent as it is, and any other value as JSON."},
    });
    describe("request", description, false, properties)
}

impl Web {
    pub(crate) async fn request(
        &self,
        described: Described<'_>,
        call: &Call,
    ) -> Result<Reply, Problem> {
        let mut request = described.build()?;
        let retry = call.upstream_key.as_deref().map(|key| ("idempotency-key", key));
        for (name, value) in call.trace_headers().chain(retry) {
            if let Ok(value) = HeaderValue::try_from(value) {
                request.headers_mut().entry(name).or_insert(value);
            }
        }
        let asked = request.uri().clone();
        let answer = self.exchange(request, Reach::Tenant, call).await?;
        Ok(show(&answer, answer.uri != asked))
    }
}

impl Described<'_> {
    fn build(self) -> Result<Request<Bytes>, Problem> {
        let mut request = exchange::get(&self.url)?;
        let method = self.method.as_deref().unwrap_or("GET");
        *request.method_mut() = (Method::try_from(method).ok())
            .filter(|_| METHODS.contains(&method))
            .ok_or_else(|| Problem::Reported(format!("The method must be one of {METHODS:?}.")))?;
        for (name, value) in self.headers.unwrap_or_default() {
            let refuse = |why| Problem::Reported(format!("The header {name:?} {why}."));
            match (HeaderName::try_from(&name), HeaderValue::try_from(value)) {
                (Ok(header::HOST), _) => {
                    return Err(refuse("comes from the URL, and cannot be set"));
                }
                (Ok(name), _) if FRAMING.contains(&name) => {}
                (Ok(name), Ok(value)) => drop(request.headers_mut().append(name, value)),
                _ => return Err(refuse("has a character that HTTP does not allow there")),
            }
        }
        if let Some(body) = self.body {
            let (content_type, text) = match serde_json::from_str::<String>(body.get()) {
                Ok(text) => ("text/plain; charset=utf-8", text),
                Err(_) => ("application/json", body.get().into()),
            };
            let content_type = HeaderValue::from_static(content_type);
            request.headers_mut().entry(header::CONTENT_TYPE).or_insert(content_type);
            *request.body_mut() = text.into();
        }
        // Some servers answer 411 without a length, which clients omit when it is 0.
        if request.body().is_empty() && matches!(method, "POST" | "PUT" | "PATCH") {
            request.headers_mut().insert(header::CONTENT_LENGTH, 0.into());
        }
        Ok(request)
    }
}

/// The head and a text body as one block, as `curl -i` prints them.
fn show(answer: &Answer, was_redirected: bool) -> Reply {
    let mut text = format!("HTTP {}\n", answer.status);
    if was_redirected {
        text += &format!("[Redirected to {}]\n", answer.uri);
    }
    for (name, value) in &answer.headers {
        text.extend([name.as_str(), ": ", &String::from_utf8_lossy(value.as_bytes()), "\n"]);
    }
    let (media, mut attached) = (Media::of(&answer.headers), Vec::new());
    if media.is_text() {
        text.extend(["\n", &media.decode(&answer.body)]);
    } else if !answer.is_cut && !answer.body.is_empty() {
        attached = media.blocks(&answer.body);
    }
    if answer.is_cut {
        text += &format!(
            "\n[The body is larger than the limit of {} MB, and was cut off. Ask for a part of it, \
             with a Range header or the API's own paging.]",
            MAX_BODY_BYTES >> 20
        );
    }
    attached.insert(0, text_block(text));
    Reply::blocks(&attached, None, answer.status.as_u16() >= 400)
}

//! A REST API as an upstream. The `openapi` crate makes its requests and reads its responses.

use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use http::header::ACCEPT_ENCODING;
use http::{HeaderValue, Request};
use tollgate_egress::{Redirects, read_prefix};
use tollgate_openapi::{Api, MAX_RESPONSE_BYTES};
use tollgate_tool::{Arguments, Call, Failure, Reply, Tool};
use url::Url;

use crate::endpoint::{self, Credential, Endpoint, IDEMPOTENCY_KEY, Sending};
use crate::scrub::Scrubber;
use crate::{Definition, Inspection};

pub(crate) struct Upstream {
    endpoint: Arc<Endpoint>,
    /// Parsed at first use, once, however many calls wait for it or give up.
    api: Shared<BoxFuture<'static, Result<Arc<Api>, Failure>>>,
}

impl Upstream {
    pub(crate) fn new(definition: Arc<Definition>, endpoint: Arc<Endpoint>) -> Self {
        let sender = endpoint.clone();
        let parse = move || {
            let Definition::Openapi(written) = &*definition else {
                return Err("the connector has no OpenAPI description".into());
            };
            let base = written.base_url.as_ref().map(endpoint::bare);
            let api = Api::parse(&written.spec, base.as_ref().map(Url::as_str));
            Ok(api.map_err(|error| error.to_string())?.without_headers(sender.header_names()))
        };
        let api = async {
            let parsed = tokio::task::spawn_blocking(parse).await;
            let parsed = parsed.unwrap_or_else(|panic| Err(panic.to_string()));
            parsed.map(Arc::new).map_err(|why| Failure::broke("invalid_description", why))
        };
        Self { endpoint, api: api.boxed().shared() }
    }

    pub(crate) async fn inspect(&self) -> Result<Inspection, Failure> {
        let api = self.api.clone().await?;
        let (tools, warnings) = (api.tools(), api.skipped().to_vec());
        Ok(Inspection { tools, warnings, ..Inspection::default() })
    }

    pub(crate) async fn call(
        &self,
        tool: &Tool,
        arguments: &Arguments,
        call: &Call,
        credential: &Credential,
        scrubber: impl Fn() -> Scrubber,
    ) -> Result<Reply, Failure> {
        let mut request = match self.api.clone().await?.request(&tool.spec.name, arguments) {
            Ok(request) => request,
            Err(error) => return Ok(Reply::error(&error.to_string())),
        };
        let headers = request.headers_mut();
        headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
        if let Some(key) = call.upstream_key.as_ref().and_then(|key| key.parse().ok()) {
            headers.entry(&IDEMPOTENCY_KEY).or_insert(key);
        }
        let sending = Sending {
            credential: credential.as_deref(),
            redirects: Some(Redirects::Anywhere),
            call: Some(call),
        };
        let again = tool.read_only.then(|| request.clone());
        match (self.exchange(request, sending, &scrubber).await, again) {
            (Err(Failure::AnswerLost { .. }), Some(request)) => {
                self.exchange(request, sending, &scrubber).await
            }
            (Err(refused @ Failure::Broke { .. }), _) => {
                // Its token was refused, or its connection took no byte.
                call.retract();
                Err(refused)
            }
            (outcome, _) => outcome,
        }
    }

    async fn exchange(
        &self,
        request: Request<Bytes>,
        sending: Sending<'_>,
        scrubber: impl Fn() -> Scrubber,
    ) -> Result<Reply, Failure> {
        let (head, body) = self.endpoint.send(request, sending).await?.into_parts();
        let read = read_prefix(&head.headers, body, MAX_RESPONSE_BYTES).await;
        let (mut body, more) = read.map_err(Failure::answer_lost)?;
        if more {
            // The status is known, so there is no doubt about what happened.
            let text = format!(
                "The API answered HTTP {} with a body over the limit of {MAX_RESPONSE_BYTES} bytes.",
                head.status
            );
            return Ok(Reply::error(&text));
        }
        if !head.status.is_success()
            && let Ok(text) = str::from_utf8(&body)
        {
            body = scrubber().text(text.into()).into();
        }
        Ok(tollgate_openapi::reply(head.status, &head.headers, &body))
    }
}

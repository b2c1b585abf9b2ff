//! One request to the model. No part of its answer reaches the sandbox before it is paid for.

use std::io;

use bytes::Bytes;
use futures::TryStreamExt;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderName, Method, Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, Limited, StreamBody};
use tokio::sync::OwnedSemaphorePermit;
use tollgate_egress::{Body, Reach, ResponseBody, read_body};

use crate::relay::{Refusal, Relay, bad_gateway, only, refusal};
use crate::usage::{Usage, estimate};
use crate::{Tally, Tokens};

/// Anthropic's own limit on a request. It also bounds an answer, or one event of a stream.
const MAX_BODY_BYTES: usize = 32 << 20;

/// The credential opens a whole account, so only requests whose cost can be counted pass.
const BILLED_PATHS: [&str; 3] = ["/v1/messages", "/v1/chat/completions", "/v1/responses"];
const FREE_PATH: &str = "/v1/messages/count_tokens";

const REQUEST_HEADERS: [&str; 5] =
    ["accept", "content-type", "user-agent", "anthropic-version", "anthropic-beta"];
const RESPONSE_HEADERS: [&str; 4] = ["content-type", "request-id", "retry-after", "x-should-retry"];
const UNFUNDED: &str = "The call has ended, or has run out of credits";

impl Relay {
    pub(crate) async fn ask_model(
        &self,
        request: Request<Body>,
    ) -> Result<Response<Body>, Refusal> {
        let (head, body) = request.into_parts();
        let is_billed = BILLED_PATHS.contains(&head.uri.path());
        if head.method != Method::POST || !(is_billed || head.uri.path() == FREE_PATH) {
            let offered = format!("Only a POST to {} reaches the model", BILLED_PATHS.join(", "));
            return Err(refusal(StatusCode::NOT_FOUND, offered));
        }
        let place = self.model_requests.clone().acquire_owned().await.map_err(bad_gateway)?;
        let body = Limited::new(body, MAX_BODY_BYTES).collect().await;
        let body = body.map_err(|error| refusal(StatusCode::PAYLOAD_TOO_LARGE, error))?.to_bytes();
        let unfunded = || refusal(StatusCode::PAYMENT_REQUIRED, UNFUNDED);
        if !self.tally.is_funded(Some(estimate(body.len()))).await {
            return Err(unfunded());
        }

        let usage = Usage::new(body.len());
        let mut count =
            Count { tally: self.tally.clone(), usage, counted: Tokens::default(), _place: place };
        let outgoing = self
            .address(&head, body)
            .map_err(|_| bad_gateway("sub_agent's settings make no valid request"))?;
        // Only the operator sets a gateway's model.
        let answer = self.egress.send(outgoing, Reach::Operator, || {}).await;
        let (answer, body) = answer
            .map_err(|error| bad_gateway(format_args!("The model did not answer: {error}")))?
            .into_parts();

        let is_stream = answer
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let body = if is_stream && answer.status.is_success() {
            if answer.headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
                return Err(bad_gateway(
                    "The model compressed its stream, so its tokens cannot be counted",
                ));
            }
            count.stream(body)
        } else {
            let body =
                read_body(&answer.headers, body, MAX_BODY_BYTES).await.map_err(bad_gateway)?;
            if !answer.status.is_success() {
                // A complaint about a key may quote it.
                String::from_utf8_lossy(&body).replace(self.secret(), "[hidden]").into()
            } else if is_billed {
                count.usage.read_whole(&body);
                count.pay().await.map_err(|_| unfunded())?;
                body.into()
            } else {
                body.into()
            }
        };
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) =
            (answer.status, only(&answer.headers, &RESPONSE_HEADERS));
        Ok(response)
    }

    fn secret(&self) -> &str {
        self.setup.credential.strip_prefix("Bearer ").unwrap_or(&self.setup.credential)
    }

    fn address(&self, head: &http::request::Parts, body: Bytes) -> http::Result<Request<Bytes>> {
        let mut url = self.setup.model_url.clone();
        let base = self.setup.model_url.path().trim_end_matches('/').trim_end_matches("/v1");
        url.set_path(&format!("{base}{}", head.uri.path()));
        url.set_query(self.setup.model_url.query().or(head.uri.query()));
        let takes_key =
            head.uri.path().starts_with("/v1/messages") && self.secret() == self.setup.credential;
        let (name, credential) = match takes_key {
            true => (HeaderName::from_static("x-api-key"), self.secret().to_owned()),
            false => (AUTHORIZATION, format!("Bearer {}", self.secret())),
        };
        let mut request = Request::post(url.as_str())
            .header(name, credential)
            .header(ACCEPT_ENCODING, "identity")
            .body(body)?;
        request.headers_mut().extend(only(&head.headers, &REQUEST_HEADERS));
        Ok(request)
    }
}

/// One request's part of the tally.
struct Count {
    tally: Tally,
    usage: Usage,
    counted: Tokens,
    _place: OwnedSemaphorePermit,
}

impl Count {
    async fn pay(&mut self) -> io::Result<()> {
        let now = self.usage.tokens();
        self.tally.revise(std::mem::replace(&mut self.counted, now), now);
        if self.tally.is_funded(None).await { Ok(()) } else { Err(io::Error::other(UNFUNDED)) }
    }

    fn stream(self, body: ResponseBody) -> Body {
        let pieces = futures::stream::try_unfold(
            (self, body.into_data_stream()),
            async |(mut count, mut body)| {
                let Some(piece) = body.try_next().await? else { return Ok(None) };
                if count.usage.read_stream(&piece) > MAX_BODY_BYTES {
                    return Err(io::Error::other("an event of the model's stream is too large"));
                }
                count.pay().await?;
                Ok(Some((Frame::data(piece), (count, body))))
            },
        );
        Body::stream(StreamBody::new(pieces))
    }
}

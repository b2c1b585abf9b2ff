//! Messages as HTTP requests: all of Streamable HTTP, and the sending half of HTTP+SSE.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::response::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Uri};
use parking_lot::Mutex;
use tollgate_egress::{Redirects, ResponseBody, read_body, read_prefix};
use tollgate_tool::{Call, Failure};

use super::events::{self, Events};
use super::message::{Answer, MAX_MESSAGE_BYTES, Message, nonsense};
use super::mirror;
use super::request::{MODERN, Request};
use super::wire::Setback;
use crate::endpoint::{Credential, Endpoint, IDEMPOTENCY_KEY, Moved, Sending};

static SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
static VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
static LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

const MAX_ERROR_BYTES: usize = 64 << 10;
/// The wait before resuming a stream whose server named none, and the least that one may name.
const RESUME_AFTER: Duration = Duration::from_millis(100);

pub(super) struct HttpWire {
    endpoint: Arc<Endpoint>,
    uri: Uri,
    /// HTTP+SSE, where a POST is only acknowledged and its URI names the session.
    pub(super) acknowledges_only: bool,
    /// The newest that the session's owner came with.
    pub(super) credential: Mutex<Credential>,
    /// These three are learned in the handshake.
    moved: OnceLock<Uri>,
    pub(super) session_id: OnceLock<HeaderValue>,
    pub(super) version: OnceLock<HeaderValue>,
}

impl HttpWire {
    pub(super) fn new(endpoint: Arc<Endpoint>, uri: Uri, credential: Credential) -> Self {
        Self {
            endpoint,
            uri,
            acknowledges_only: false,
            credential: credential.into(),
            moved: OnceLock::new(),
            session_id: OnceLock::new(),
            version: OnceLock::new(),
        }
    }

    /// The wire to where an HTTP+SSE server takes its messages.
    pub(super) fn posting_to(self, uri: Uri) -> Self {
        Self { uri, acknowledges_only: true, moved: OnceLock::new(), ..self }
    }

    pub(super) fn uri(&self) -> &Uri {
        self.moved.get().unwrap_or(&self.uri)
    }

    pub(super) async fn ask(
        &self,
        request: &Request<'_>,
        id: u64,
        modern: bool,
        hear: impl Fn(Message),
    ) -> Result<Option<Answer>, Setback> {
        let mut post = self.prepare(Method::POST, request.encode(id, modern));
        if modern {
            post.headers_mut().insert(&VERSION, HeaderValue::from_static(MODERN));
            mirror::add(request, post.headers_mut());
        }
        if let Some(key) = request.idempotency_key().and_then(|key| key.try_into().ok()) {
            post.headers_mut().insert(&IDEMPOTENCY_KEY, key);
        }
        let (head, body) =
            self.send(post, request.is_handshake(), request.call).await?.into_parts();
        if !head.status.is_success() {
            return Box::pin(self.rejection(head, body, id)).await.map(Some);
        }
        if self.acknowledges_only {
            body.discard();
            return Ok(None);
        }
        if request.method == "initialize"
            && let Some(session_id) = head.headers.get(&SESSION_ID)
        {
            // Copied, so that a session does not keep the connection's whole buffer alive.
            let copy = HeaderValue::from_bytes(session_id.as_bytes()).map_err(nonsense)?;
            self.session_id.get_or_init(|| copy);
        }
        if events::is_stream(&head.headers) {
            return Ok(Some(
                Box::pin(self.read_stream(Events::new(body), id, modern, hear)).await?,
            ));
        }
        let body = read_body(&head.headers, body, MAX_MESSAGE_BYTES).await;
        match Message::parse(&body.map_err(Failure::answer_lost)?) {
            Message::Answer(to, answer) if to == Some(id) => Ok(Some(answer)),
            Message::Answer(None, Err(failure)) => Ok(Some(Err(failure))),
            _ => Err(nonsense("it answers another request").into()),
        }
    }

    /// Reads up to the answer. An older server may end a stream early and have it resumed.
    async fn read_stream(
        &self,
        mut events: Events,
        id: u64,
        modern: bool,
        hear: impl Fn(Message),
    ) -> Result<Answer, Failure> {
        let (mut position, mut pause) = (None, RESUME_AFTER);
        // Kept for the message, should no answer follow it.
        let mut stray = None;
        loop {
            let mut event = match events.next().await {
                Ok(event) => event,
                Err(why) => {
                    let lost = stray.take().unwrap_or_else(|| {
                        Failure::answer_lost(format_args!("the upstream gave no answer: {why}"))
                    });
                    let Some(position) = position.take().filter(|_| !modern) else {
                        return Err(lost);
                    };
                    tokio::time::sleep(pause).await;
                    events = self.listen(Some(position)).await.map_err(|_| lost)?;
                    continue;
                }
            };
            position = event.id.take().or(position);
            pause = event.retry.map_or(pause, Duration::from_millis).max(RESUME_AFTER);
            match events::message(&event) {
                Some(Message::Answer(to, answer)) if to == Some(id) => {
                    events.finish();
                    return Ok(answer);
                }
                Some(Message::Answer(None, Err(failure))) => stray = Some(failure),
                Some(Message::Answer(..)) | None => {}
                Some(message) => hear(message),
            }
        }
    }

    /// What a status other than success means for the request.
    async fn rejection(&self, head: Parts, body: ResponseBody, id: u64) -> Result<Answer, Setback> {
        let status = head.status;
        let body = read_prefix(&head.headers, body, MAX_ERROR_BYTES).await.unwrap_or_default().0;
        let (to, error) = match Message::parse(&body) {
            Message::Answer(to, Err(Failure::Upstream(error))) => (to, Some(error)),
            _ => (None, None),
        };
        let detail = error.as_ref().map(|error| format!(": {:.300}", error.message));
        let said = format!("the upstream answered HTTP {status}{}", detail.unwrap_or_default());
        let refused = Failure::broke("upstream_refused", &said);
        let in_session = self.acknowledges_only || self.session_id.get().is_some();
        let answers_us = to == Some(id);
        // The protocol asks for 404, but servers built on the SDKs' examples say 400.
        let text = String::from_utf8_lossy(&body).to_ascii_lowercase();
        let disowns = !answers_us && (text.contains("session") || text.contains("not initialized"));
        match (status.as_u16(), error) {
            (401 | 403, _) => {
                let advice = format_args!("{said}; check the connector's credentials");
                Err(Setback::Refused(status, Failure::broke("upstream_credentials", advice)))
            }
            (404, Some(error)) if answers_us && error.code == -32601 => {
                Ok(Err(Failure::Upstream(error)))
            }
            (404, _) if in_session => Err(Setback::Forgotten(refused)),
            (400, _) if in_session && disowns => Err(Setback::Forgotten(refused)),
            (400, Some(error)) if error.code == -32022 => Err(Setback::Forgotten(refused)),
            (_, Some(error)) if answers_us => Ok(Err(Failure::Upstream(error))),
            // Either the request ran, or a proxy gave up on it: there is no telling.
            (303 | 500.., _) => Err(Failure::answer_lost(said).into()),
            _ => Err(Setback::Refused(status, refused)),
        }
    }

    pub(super) async fn tell(&self, message: Bytes) -> Result<(), Failure> {
        let response = self.send(self.prepare(Method::POST, message), false, None).await?;
        response.into_body().discard();
        Ok(())
    }

    /// Opens the stream of what the server has to say, from after an event or from now.
    pub(super) async fn listen(&self, after: Option<String>) -> Result<Events, Setback> {
        let mut get = self.prepare(Method::GET, Bytes::new());
        if let Some(position) = after.and_then(|position| position.try_into().ok()) {
            get.headers_mut().insert(&LAST_EVENT_ID, position);
        }
        let (head, body) = self.send(get, true, None).await?.into_parts();
        if head.status == StatusCode::OK && events::is_stream(&head.headers) {
            return Ok(Events::new(body));
        }
        let said = format_args!("the upstream answered HTTP {} with no event stream", head.status);
        Err(Setback::Refused(head.status, Failure::broke("upstream_refused", said)))
    }

    /// Tells the server that it can forget the session.
    pub(super) async fn leave(self: Arc<Self>) {
        let _ = self.send(self.prepare(Method::DELETE, Bytes::new()), false, None).await;
    }

    fn prepare(&self, method: Method, body: Bytes) -> http::Request<Bytes> {
        let mut headers = HeaderMap::with_capacity(12);
        if method == Method::POST {
            headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        } else {
            headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        }
        for (name, learned) in [(&SESSION_ID, &self.session_id), (&VERSION, &self.version)] {
            if let Some(value) = learned.get() {
                headers.insert(name, value.clone());
            }
        }
        let mut request = http::Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() = self.uri().clone();
        *request.headers_mut() = headers;
        request
    }

    /// Many servers redirect `/mcp` to `/mcp/`. A handshake follows that, and calls go there.
    async fn send(
        &self,
        request: http::Request<Bytes>,
        follow: bool,
        call: Option<&Call>,
    ) -> Result<Response<ResponseBody>, Failure> {
        let credential = self.credential.lock().clone();
        let redirects = follow.then_some(Redirects::SameOrigin);
        let sending = Sending { credential: credential.as_deref(), redirects, call };
        let response = self.endpoint.send(request, sending).await?;
        if follow
            && self.version.get().is_none()
            && let Some(Moved(uri)) = response.extensions().get()
        {
            self.moved.get_or_init(|| uri.clone());
        }
        Ok(response)
    }
}

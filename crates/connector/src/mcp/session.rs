//! One owner's standing with a server: a handshake, a process or nothing at all, and the requests
//! that are made within it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::Poll;

use futures::FutureExt;
use futures::future::FusedFuture;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, Semaphore};
use tollgate_tool::Failure;

use super::abilities::Abilities;
use super::conversation::{Conversation, severity};
use super::message::{self, Answer, Message, contents, nonsense};
use super::request::{CLIENT_INFO, MODERN, Request};
use super::streams;
use super::switchboard::Switchboard;
use super::wire::{Setback, Wire, in_background};
use crate::Offers;
use crate::endpoint::Credential;

/// The revisions that begin with `initialize`, newest first.
const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// Unique across sessions, because a server that issues no session ids cannot tell them apart.
static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// What a server says of itself.
#[derive(Default)]
pub(super) struct Greeting {
    pub(super) modern: bool,
    pub(super) has_tools: bool,
    pub(super) offers: Offers,
    pub(super) instructions: Option<String>,
}

impl Greeting {
    fn read(result: &Value, modern: bool) -> Arc<Self> {
        let capabilities = &result["capabilities"];
        let has = |name: &str| capabilities[name].is_object();
        let changes = |name: &str| capabilities[name]["listChanged"] == true;
        let offers = Offers {
            resources: has("resources"),
            subscriptions: capabilities["resources"]["subscribe"] == true,
            prompts: has("prompts"),
            completions: has("completions"),
            logging: has("logging"),
            list_changes: changes("tools") || changes("prompts") || changes("resources"),
        };
        let instructions = result["instructions"].as_str().map(Into::into);
        Arc::new(Self { modern, has_tools: has("tools"), offers, instructions })
    }
}

pub(super) struct Session {
    pub(super) wire: Wire,
    pub(super) board: Arc<Switchboard>,
    pub(super) greeting: Arc<Greeting>,
    /// The least severe log level that the server has been asked for.
    log_severity: AtomicUsize,
    /// Whether there is a stream that belongs to no request, once it has been asked for.
    side_stream: OnceCell<bool>,
}

impl Session {
    pub(super) fn new(wire: Wire, board: Arc<Switchboard>, greeting: Arc<Greeting>) -> Self {
        Self {
            wire,
            board,
            greeting,
            log_severity: usize::MAX.into(),
            side_stream: OnceCell::new(),
        }
    }

    /// Greets a server of the modern era.
    pub(super) async fn discover(&mut self) -> Result<(), Setback> {
        let request = Request::own("server/discover", &Value::Null);
        let result = contents(&self.exchange(&request, true).await??)?;
        let versions = &result["supportedVersions"];
        if !versions.as_array().is_some_and(|versions| versions.contains(&MODERN.into())) {
            return Err(unsupported(versions).into());
        }
        self.greeting = Greeting::read(&result, true);
        Ok(())
    }

    /// Greets an older one.
    pub(super) async fn initialize(&mut self, abilities: Abilities) -> Result<(), Setback> {
        let client: Value = serde_json::from_str(CLIENT_INFO).expect("a constant that is JSON");
        let params =
            json!({"protocolVersion": LEGACY[0], "capabilities": abilities, "clientInfo": client});
        let result = contents(&self.exchange(&Request::own("initialize", &params), false).await??)?;
        let named =
            result.get("protocolVersion").ok_or_else(|| nonsense("it names no revision"))?;
        // A server that names the modern revision here has taken the handshake all the same.
        let version = LEGACY.into_iter().find(|known| named == known);
        let version = version.or((named == MODERN).then_some(LEGACY[0]));
        let version = version.ok_or_else(|| unsupported(named))?;
        if let Wire::Http(wire) = &self.wire {
            wire.version.get_or_init(|| http::HeaderValue::from_static(version));
        }
        self.greeting = Greeting::read(&result, false);
        Ok(self.wire.tell(message::notification("notifications/initialized", json!({}))).await?)
    }

    /// Whether the server keeps anything for this session.
    pub(super) fn has_state(&self) -> bool {
        match &self.wire {
            Wire::Http(wire) => wire.acknowledges_only || wire.session_id.get().is_some(),
            Wire::Pipe(_) => true,
        }
    }

    pub(super) fn use_credential(&self, credential: &Credential) {
        if let Wire::Http(wire) = &self.wire {
            wire.credential.lock().clone_from(credential);
        }
    }

    /// An older server keeps the log level in the session, and may log or ask outside a request's
    /// own stream. Makes ready whichever of those this request needs.
    pub(super) async fn prepare(&self, request: &Request<'_>, streams: &Arc<Semaphore>) {
        let level = request.call.and_then(|call| call.client.log_level.as_deref());
        let level = level.filter(|_| self.greeting.offers.logging);
        if (level.is_some() || request.abilities().any())
            && !self.side_stream.initialized()
            && self.has_state()
        {
            Box::pin(self.listen(streams)).await;
        }
        if let Some(level) = level.filter(|level| severity(level) < self.log_severity.load(Relaxed))
        {
            let params = json!({"level": level});
            // Logs are not worth failing a call for.
            let _ = Box::pin(self.send(&Request::own("logging/setLevel", &params))).await;
            self.log_severity.fetch_min(severity(level), Relaxed);
        }
    }

    /// Makes sure that what an older server says outside requests is heard.
    pub(super) async fn listen(&self, streams: &Arc<Semaphore>) {
        if let Wire::Http(wire) = &self.wire
            && !wire.acknowledges_only
        {
            self.side_stream.get_or_init(|| streams::keep_open(wire, &self.board, streams)).await;
        }
    }

    /// Sends a request once, and relays what the server says until it answers.
    /// Dropping the future cancels the request.
    pub(super) async fn send(&self, request: &Request<'_>) -> Result<Answer, Setback> {
        self.exchange(request, self.greeting.modern).await
    }

    async fn exchange(&self, request: &Request<'_>, modern: bool) -> Result<Answer, Setback> {
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let streamable = matches!(&self.wire, Wire::Http(wire) if !wire.acknowledges_only);
        let mut mailbox = (!streamable || self.side_stream.get() == Some(&true))
            .then(|| self.board.connect(id, request.call.is_some()));
        if let Some(why) = self.board.why_closed() {
            return Err(Setback::Forgotten(Failure::broke("upstream_unreachable", why)));
        }
        // Under modern HTTP, closing the connection is the cancellation.
        let cancellable = !(request.is_handshake() || modern && streamable);
        let mut cancellation = Cancellation(cancellable.then_some((&self.wire, id)));
        let conversation = Conversation::new(request, &self.wire, &self.board);
        let mut asking = pin!(self.wire.ask(request, id, modern, |m| conversation.hear(m)).fuse());
        let outcome = poll_fn(|cx| {
            let mut outcome = match asking.as_mut().poll(cx) {
                Poll::Ready(sent) => sent.transpose(),
                Poll::Pending => None,
            };
            while let Some(Poll::Ready(message)) =
                mailbox.as_mut().map(|mailbox| mailbox.messages.poll_recv(cx))
            {
                match message {
                    Some(Message::Answer(_, answer)) => outcome = Some(Ok(answer)),
                    Some(message) => conversation.hear(message),
                    None => mailbox = None,
                }
            }
            if outcome.is_none() && mailbox.is_none() && asking.is_terminated() {
                let why = self.board.why_closed().unwrap_or("the session ended");
                outcome = Some(Err(Failure::answer_lost(why).into()));
            }
            conversation.poll_questions(cx);
            outcome.map_or(Poll::Pending, Poll::Ready)
        })
        .await;
        cancellation.0 = None;
        outcome
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Wire::Http(wire) = &self.wire
            && wire.session_id.get().is_some()
            && self.board.why_closed().is_none()
        {
            in_background(wire.clone().leave());
        }
        self.board.close("the session ended");
    }
}

/// Cancels a request that is given up before it ends.
struct Cancellation<'a>(Option<(&'a Wire, u64)>);

impl Drop for Cancellation<'_> {
    fn drop(&mut self) {
        if let Some((wire, id)) = self.0 {
            let notice = message::notification("notifications/cancelled", json!({"requestId": id}));
            let wire = wire.clone();
            in_background(async move { wire.tell(notice).await });
        }
    }
}

fn unsupported(versions: &Value) -> Failure {
    let versions = versions.to_string();
    let message = format_args!("the upstream speaks no known revision of MCP: {versions:.200}");
    Failure::broke("upstream_protocol", message)
}

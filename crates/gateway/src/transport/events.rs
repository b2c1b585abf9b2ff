//! A reply as server-sent events: the queue that a request writes to, and the body that reads it.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use http::HeaderValue;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http_body::Frame;
use tokio::sync::mpsc;
use tokio::time::{Instant, Interval, interval_at};
use tollgate_dispatch::{Cause, Stop};

pub(crate) const HEARTBEAT: Duration = Duration::from_secs(15);
/// How far a client may fall behind before it misses notifications. Answers always wait for it.
const MAX_BACKLOG_BYTES: usize = 4 << 20;

/// One message as an event.
pub(crate) fn event(write: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut out = b"event: message\ndata: ".to_vec();
    let mut start = out.len();
    write(&mut out);
    // An upstream's JSON may span lines. In valid JSON a raw line break can only be white space.
    while let Some(found) = memchr::memchr2(b'\n', b'\r', &out[start..]) {
        start += found;
        out[start] = b' ';
    }
    out.extend(b"\n\n");
    out.into()
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    opened: AtomicBool,
}

/// Where a request's messages go. The first one turns its reply into a stream.
pub(crate) struct Outbox {
    /// `None` ends the stream.
    events: mpsc::UnboundedSender<Option<Bytes>>,
    backlog: Arc<Backlog>,
}

impl Outbox {
    pub fn new() -> (Self, Inbox) {
        let (events, receiver) = mpsc::unbounded_channel();
        let backlog = Arc::<Backlog>::default();
        (
            Self { events, backlog: backlog.clone() },
            Inbox { events: receiver, backlog, first: None },
        )
    }

    /// Begins the stream with no message yet.
    pub fn open(&self) {
        self.push(Bytes::new());
    }

    pub fn is_open(&self) -> bool {
        self.backlog.opened.load(Ordering::Relaxed)
    }

    /// Says whether the client can still get it.
    pub fn offer(&self, message: &impl serde::Serialize) -> bool {
        if self.backlog.bytes.load(Ordering::Relaxed) > MAX_BACKLOG_BYTES {
            tollgate_telemetry::metrics::queue_refused("stream_backlog");
            return false;
        }
        self.push(event(|out| serde_json::to_writer(out, message).expect("a message serialises")))
    }

    pub fn push(&self, event: Bytes) -> bool {
        self.backlog.opened.store(true, Ordering::Relaxed);
        self.backlog.bytes.fetch_add(event.len(), Ordering::Relaxed);
        self.events.send(Some(event)).is_ok()
    }

    pub fn close(&self) {
        let _ = self.events.send(None);
    }
}

/// Cancels a request if it is dropped while it still holds the request's [`Stop`].
pub(crate) struct HangUp(pub Option<Stop>);

impl Drop for HangUp {
    fn drop(&mut self) {
        if let Some(stop) = &self.0 {
            stop.order(Cause::Cancelled);
        }
    }
}

pub(crate) struct Inbox {
    events: mpsc::UnboundedReceiver<Option<Bytes>>,
    backlog: Arc<Backlog>,
    first: Option<Option<Bytes>>,
}

impl Inbox {
    /// Waits until the stream has begun.
    pub async fn opened(&mut self) {
        self.first = self.events.recv().await;
    }

    pub fn into_response(self, hang_up: HangUp) -> Response {
        let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        respond(Body::new(Events { inbox: self, heartbeat, hang_up }))
    }
}

pub(crate) fn respond(events: Body) -> Response {
    let mut response = Response::new(events);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

struct Events {
    inbox: Inbox,
    heartbeat: Interval,
    hang_up: HangUp,
}

impl http_body::Body for Events {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Self { inbox, heartbeat, hang_up } = self.get_mut();
        let next = match inbox.first.take() {
            Some(first) => Poll::Ready(first),
            None => inbox.events.poll_recv(context).map(Option::flatten),
        };
        Poll::Ready(match next {
            Poll::Ready(Some(event)) => {
                inbox.backlog.bytes.fetch_sub(event.len(), Ordering::Relaxed);
                Some(Ok(Frame::data(event)))
            }
            Poll::Ready(None) => {
                hang_up.0 = None;
                None
            }
            Poll::Pending => {
                ready!(heartbeat.poll_tick(context));
                Some(Ok(Frame::data(Bytes::from_static(b": heartbeat\n\n"))))
            }
        })
    }
}

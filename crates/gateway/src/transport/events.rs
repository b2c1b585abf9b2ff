//! A reply as server-sent events: the queue that a request writes to, and the body that reads it.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use http::HeaderValue;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http_body::Frame;
use parking_lot::{Mutex, MutexGuard};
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

/// Most requests never send on it, so it is lighter than a channel.
#[derive(Default)]
struct Queue {
    /// `None` ends the stream.
    events: VecDeque<Option<Bytes>>,
    bytes: usize,
    is_open: bool,
    is_abandoned: bool,
    reader: Option<Waker>,
}

/// Where a request's messages go. The first one turns its reply into a stream.
pub(crate) struct Outbox(Arc<Mutex<Queue>>);

impl Outbox {
    pub fn new() -> (Self, Inbox) {
        let queue = Arc::<Mutex<Queue>>::default();
        (Self(queue.clone()), Inbox(queue))
    }

    /// Begins the stream with no message yet.
    pub fn open(&self) {
        self.push(Bytes::new());
    }

    pub fn is_open(&self) -> bool {
        self.0.lock().is_open
    }

    /// Says whether the client can still get it.
    pub fn offer(&self, message: &impl serde::Serialize) -> bool {
        if self.0.lock().bytes > MAX_BACKLOG_BYTES {
            tollgate_telemetry::metrics::queue_refused("stream_backlog");
            return false;
        }
        self.push(event(|out| serde_json::to_writer(out, message).expect("a message serialises")))
    }

    pub fn push(&self, event: Bytes) -> bool {
        self.send(Some(event))
    }

    pub fn close(&self) {
        self.send(None);
    }

    fn send(&self, event: Option<Bytes>) -> bool {
        let mut queue = self.0.lock();
        queue.is_open |= event.is_some();
        if queue.is_abandoned {
            return false;
        }
        queue.bytes += event.as_ref().map_or(0, Bytes::len);
        queue.events.push_back(event);
        if let Some(reader) = queue.reader.take() {
            reader.wake();
        }
        true
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.close();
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

pub(crate) struct Inbox(Arc<Mutex<Queue>>);

impl Drop for Inbox {
    fn drop(&mut self) {
        let queue = &mut *self.0.lock();
        *queue = Queue { is_open: queue.is_open, is_abandoned: true, ..Queue::default() };
    }
}

impl Inbox {
    /// Waits until the stream has begun.
    pub async fn opened(&self) {
        poll_fn(|context| self.poll_filled(context).map(drop)).await;
    }

    fn poll_filled(&self, context: &mut Context<'_>) -> Poll<MutexGuard<'_, Queue>> {
        let mut queue = self.0.lock();
        if !queue.events.is_empty() {
            return Poll::Ready(queue);
        }
        match &mut queue.reader {
            Some(reader) => reader.clone_from(context.waker()),
            reader => *reader = Some(context.waker().clone()),
        }
        Poll::Pending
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
        let next = inbox.poll_filled(context).map(|mut queue| {
            queue.events.pop_front().flatten().inspect(|event| queue.bytes -= event.len())
        });
        Poll::Ready(match next {
            Poll::Ready(Some(event)) => Some(Ok(Frame::data(event))),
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

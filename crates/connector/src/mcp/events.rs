//! Server-sent events from a response, with a limit on the size of each.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use http_body_util::BodyDataStream;
use parking_lot::Mutex;
use sse_stream::{Sse, SseByteStream};
use tollgate_egress::ResponseBody;

use super::message::{MAX_MESSAGE_BYTES, Message};

pub(super) fn is_stream(headers: &HeaderMap) -> bool {
    const TYPE: &[u8] = b"text/event-stream";
    let start = headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().get(..TYPE.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(TYPE))
}

pub(super) struct Events {
    parser: SseByteStream<Source>,
    source: Source,
}

/// Shared with the parser, which neither limits its input nor gives it back.
#[derive(Clone)]
struct Source(Arc<Mutex<Metered>>);

struct Metered {
    body: Option<ResponseBody>,
    since_event: usize,
}

impl Events {
    pub(super) fn new(body: ResponseBody) -> Self {
        let metered = Metered { body: Some(body), since_event: 0 };
        let source = Source(Arc::new(Mutex::new(metered)));
        Self { parser: SseByteStream::new(source.clone()), source }
    }

    /// The next event, or why there will be none.
    pub(super) async fn next(&mut self) -> Result<Sse, String> {
        let event = self.parser.next().await.ok_or("the stream ended")?;
        self.source.0.lock().since_event = 0;
        event.map_err(|error| error.to_string())
    }

    /// Stops reading, and lets the connection be used again.
    pub(super) fn finish(self) {
        if let Some(body) = self.source.0.lock().body.take() {
            body.discard();
        }
    }
}

/// The message in an event, unless it is of another type or only sets a position.
pub(super) fn message(event: &Sse) -> Option<Message> {
    let is_message = matches!(event.event.as_deref(), None | Some("" | "message"));
    let data = event.data.as_ref().filter(|data| is_message && !data.trim_start().is_empty())?;
    Some(Message::parse(data.as_bytes()))
}

impl Stream for Source {
    type Item = io::Result<Bytes>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Metered { body: Some(body), since_event } = &mut *self.0.lock() else {
            return Poll::Ready(None);
        };
        if *since_event > MAX_MESSAGE_BYTES {
            let why = format!("a message is over the limit of {MAX_MESSAGE_BYTES} bytes");
            return Poll::Ready(Some(Err(io::Error::other(why))));
        }
        let chunk = ready!(BodyDataStream::new(body).poll_next_unpin(cx));
        if let Some(Ok(bytes)) = &chunk {
            *since_event += bytes.len();
        }
        Poll::Ready(chunk)
    }
}

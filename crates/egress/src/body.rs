//! The bodies of requests and responses.

use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use futures::FutureExt;
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use parking_lot::Mutex;

use crate::client::describe;
use crate::pool::Lease;

/// How long an unwanted body has to end before its connection is closed instead.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_DISCARDED_FRAMES: usize = 4;

type BoxError = Box<dyn Error + Send + Sync>;

/// A request's body.
pub struct Body(Source);

enum Source {
    Whole(Full<Bytes>),
    /// The lock is never contended: it only lets a response be shared between threads.
    Stream(Mutex<UnsyncBoxBody<Bytes, BoxError>>),
}

impl Body {
    /// A body that is sent as it is made, while the response or its body is being awaited.
    pub fn stream<B>(body: B) -> Self
    where
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self(Source::Stream(Mutex::new(body.map_err(Into::into).boxed_unsync())))
    }
}

macro_rules! whole_body_from {
    ($($type:ty),*) => {$(
        impl From<$type> for Body {
            fn from(bytes: $type) -> Self {
                Self(Source::Whole(Full::new(bytes.into())))
            }
        }
    )*};
}

whole_body_from!(Bytes, Vec<u8>, String);

impl From<()> for Body {
    fn from((): ()) -> Self {
        Bytes::new().into()
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match &mut self.get_mut().0 {
            Source::Whole(body) => Pin::new(body).poll_frame(cx).map_err(Into::into),
            Source::Stream(body) => Pin::new(body.get_mut()).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Source::Whole(body) => body.is_end_stream(),
            Source::Stream(body) => body.lock().is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Source::Whole(body) => body.size_hint(),
            Source::Stream(body) => body.lock().size_hint(),
        }
    }
}

/// A response's body. Its connection is used again if it is read to the end, and closed if not.
pub struct ResponseBody {
    incoming: Incoming,
    /// `None` once the body has ended.
    lease: Option<Lease>,
}

impl ResponseBody {
    pub(crate) fn new(incoming: Incoming, lease: Lease) -> Self {
        let mut body = Self { incoming, lease: Some(lease) };
        if body.incoming.is_end_stream() {
            body.release();
        }
        body
    }

    /// Gives up the rest without waiting, and keeps the connection if the end is near.
    pub fn discard(mut self) {
        for _ in 0..MAX_DISCARDED_FRAMES {
            match self.frame().now_or_never() {
                Some(Some(Ok(_))) => {}
                Some(_) => return,
                None => break,
            }
        }
        tokio::spawn(tokio::time::timeout(DISCARD_TIMEOUT, async move {
            for _ in 0..MAX_DISCARDED_FRAMES {
                self.frame().await;
            }
        }));
    }

    fn release(&mut self) {
        if let Some(lease) = self.lease.take() {
            lease.release();
        }
    }
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        let Some(lease) = &mut this.lease else { return Poll::Ready(None) };
        let mut next = |cx: &mut Context<'_>| Pin::new(&mut this.incoming).poll_frame(cx);
        // What came with the head is already here.
        let frame = match next(&mut Context::from_waker(std::task::Waker::noop())) {
            Poll::Ready(frame) => frame,
            Poll::Pending => ready!(lease.connection.drive(cx, next)),
        };
        match &frame {
            Some(Err(_)) => this.lease = None,
            Some(Ok(_)) if !this.incoming.is_end_stream() => {}
            _ => this.release(),
        }
        Poll::Ready(frame).map_err(|error| io::Error::other(describe(&error)))
    }

    fn is_end_stream(&self) -> bool {
        self.lease.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}

impl fmt::Debug for ResponseBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ResponseBody")
    }
}

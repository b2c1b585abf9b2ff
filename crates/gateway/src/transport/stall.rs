//! Tells a client that stalls in the middle of a request's head from one that is merely idle.
//! hyper has one timeout for both, which would have to be too long for the first or too short for
//! the second.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Sleep;

/// How long a head may take from its first byte, and a new connection to send one.
pub(super) const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

const IN_HEAD: u8 = 0;
const SERVING: u8 = 1;
const IDLE: u8 = 2;
/// The last two are for a response whose body hyper does not send.
const HEAD_WRITTEN: u8 = 3;
const HEAD_SENT: u8 = 4;

/// Where a connection is between requests.
#[derive(Clone, Default)]
pub(super) struct Phase(Arc<AtomicU8>);

impl Phase {
    pub fn head_arrived(&self) {
        self.0.store(SERVING, Ordering::Relaxed);
    }

    pub fn answered(&self) {
        self.0.store(IDLE, Ordering::Relaxed);
    }

    pub fn head_written(&self) {
        self.0.fetch_max(HEAD_WRITTEN, Ordering::Relaxed);
    }

    pub fn is_head_sent(&self) -> bool {
        self.0.load(Ordering::Relaxed) == HEAD_SENT
    }
}

/// Fails a read that waits too long for the rest of a head.
pub(super) struct Watched<S> {
    pub stream: S,
    pub has_stalled: bool,
    phase: Phase,
    /// Set only for a head that does not come in one piece.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl<S> Watched<S> {
    pub fn new(stream: S, phase: Phase) -> Self {
        Self { stream, has_stalled: false, phase, deadline: None }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        match (self.phase.0.load(Ordering::Relaxed), read.is_ready()) {
            (IN_HEAD, false) => {
                let deadline =
                    self.deadline.get_or_insert_with(|| Box::pin(tokio::time::sleep(HEAD_TIMEOUT)));
                ready!(deadline.as_mut().poll(context));
                self.has_stalled = true;
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            (IN_HEAD, true) => {}
            (IDLE, true) => {
                self.deadline = None;
                self.phase.0.store(IN_HEAD, Ordering::Relaxed);
            }
            _ => self.deadline = None,
        }
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        tollgate_egress::poll_write_parts(&mut self.stream, context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes the stream only once its own buffer is empty.
        if self.phase.0.load(Ordering::Relaxed) == HEAD_WRITTEN {
            self.phase.0.store(HEAD_SENT, Ordering::Relaxed);
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // A client that stalled has yet to be told so.
        if self.has_stalled {
            return Poll::Ready(Ok(()));
        }
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

//! Accepts HTTP connections, for both of a node's listeners, and deals with clients that stall.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::response::Response;
use futures::FutureExt;
use futures::future::Fuse;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tollgate_egress::Rounds;

use super::problem::Problem;
use super::sendfile::Sending;
use super::stall::{HEAD_TIMEOUT, Phase, Watched};

/// Longer than load balancers and clients keep an idle connection, so that they close it first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a client may leave what we sent unread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// The largest request head.
const MAX_HEAD_BYTES: usize = 128 << 10;
const MAX_CONNECTIONS: usize = 50_000;

/// A bound port.
#[derive(Clone)]
pub struct Listener {
    socket: Arc<TcpListener>,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    pub fn bind(address: SocketAddr, tls: Option<TlsAcceptor>) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Accepted sockets inherit both of these.
        socket.set_nodelay(true)?;
        socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(WRITE_TIMEOUT))?;
        socket.bind(address)?;
        Ok(Self { socket: Arc::new(socket.listen(4096)?), tls })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Serves until `closing`. Connections then finish the requests that they have, in `tasks`.
    pub async fn serve<H, F>(self, handler: H, closing: CancellationToken, tasks: TaskTracker)
    where
        H: Fn(Request<Incoming>, SocketAddr) -> F + Clone + Send + Sync + Unpin + 'static,
        F: Future<Output = Response> + Send + 'static,
    {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        // All that wait are taken in one turn: only a client that has been accepted can be refused.
        let accept = || tokio::task::unconstrained(self.socket.accept());
        while let Some(accepted) = closing.run_until_cancelled(accept()).await {
            let (stream, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    // Most likely out of file descriptors, which only closing connections can cure.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let Ok(slot) = slots.clone().try_acquire_owned() else {
                tollgate_telemetry::metrics::queue_refused("connections");
                continue;
            };
            let connection =
                Connection { handler: handler.clone(), peer, closing: closing.child_token() };
            match self.tls.clone() {
                Some(tls) => tasks.spawn(connection.serve_tls(tls, stream).map(|()| drop(slot))),
                None => tasks.spawn(connection.serve_plain(stream).map(|()| drop(slot))),
            };
        }
        // A client that is refused at once can try another node; one left in the backlog cannot.
        let _ = socket2::SockRef::from(&*self.socket).shutdown(std::net::Shutdown::Read);
    }
}

struct Connection<H> {
    handler: H,
    peer: SocketAddr,
    closing: CancellationToken,
}

impl<H, F> Connection<H>
where
    H: Fn(Request<Incoming>, SocketAddr) -> F + Send + Sync + Unpin + 'static,
    F: Future<Output = Response> + Send + 'static,
{
    async fn serve_tls(self, tls: TlsAcceptor, stream: TcpStream) {
        if let Ok(Ok(stream)) = tokio::time::timeout(HEAD_TIMEOUT, tls.accept(stream)).await {
            self.serve(stream, false).await;
        }
    }

    async fn serve_plain(self, stream: TcpStream) {
        if let Some((stream, file)) = self.serve(stream, true).await {
            let _ = Box::pin(file.send(stream)).await;
        }
    }

    /// Gives the stream back if its last response still needs a file sent.
    async fn serve<S>(self, stream: S, takes_files: bool) -> Option<(S, Box<Sending>)>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        // Requests are handled beside hyper, not within it, so that hyper is not polled each time
        // that a call moves on.
        let (phase, asked, answered) = (Phase::default(), Mutex::new(None), Mutex::new(None));
        let service = hyper::service::service_fn(|request| {
            phase.head_arrived();
            *asked.lock() = Some(request);
            poll_fn(|_| answered.lock().take().map_or(Poll::Pending, Poll::Ready))
        });
        let mut connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(Watched::new(stream, phase.clone())), service);
        let mut closing = pin!(self.closing.cancelled().fuse());
        let mut converse = |context: &mut Context<'_>| {
            if closing.poll_unpin(context).is_ready() {
                Pin::new(&mut connection).graceful_shutdown();
            }
            let has_ended = connection.poll_unpin(context).is_ready();
            if has_ended || phase.is_head_sent() { Poll::Ready(()) } else { Poll::Pending }
        };
        let (rounds, mut handling, mut file) =
            (Rounds::default(), Box::pin(Fuse::terminated()), None);
        let (http, handler) = (rounds.part(), rounds.part());
        let mut serve = |_: &mut Context<'_>| {
            if http.poll(&mut converse).is_ready() {
                return Poll::Ready(());
            }
            if let Some(request) = asked.lock().take() {
                handling.set((self.handler)(request, self.peer).fuse());
                handler.wake();
            }
            let mut response = ready!(handler.poll(|context| handling.poll_unpin(context)));
            phase.answered();
            if takes_files {
                file = Sending::take_from(&mut response, &phase).map(Box::new);
            }
            *answered.lock() = Some(Ok::<_, Infallible>(response));
            http.wake();
            Poll::Pending
        };
        poll_fn(|task| rounds.poll(task, &mut serve)).await;
        drop(handling);
        // An idle connection just closes: a 408 could be taken for the answer to a request that is on its way.
        let mut watched = connection.into_parts().io.into_inner();
        if watched.has_stalled {
            let _ = watched.stream.write_all(head_timeout().as_bytes()).await;
        }
        Some((watched.stream, file.filter(|_| phase.is_head_sent())?))
    }
}

fn head_timeout() -> String {
    let detail = format!("No complete request came within {} seconds", HEAD_TIMEOUT.as_secs());
    let body = Problem::new(StatusCode::REQUEST_TIMEOUT, detail).json();
    format!(
        "HTTP/1.1 408 Request Timeout\r\ncontent-type: application/problem+json\r\n\
         content-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    )
}

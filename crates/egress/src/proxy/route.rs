//! One connection from a sandbox: its plain requests, and the tunnel that it may become.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::header::HOST;
use http::{Method, Request, Response, StatusCode, Version};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Shared;
use super::relay::{
    Refusal, answer, forward, forward_over, refuse, strip_hop_headers, unreachable,
};
use super::rules::Origin;
use crate::{Body, Reach};

/// For a request's head or a TLS handshake to arrive, and so for a connection to stay idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(60);
/// The most that is buffered in each direction, and so the limit on a request's head.
const BUFFER_BYTES: usize = 128 << 10;
const UPLOAD_BUFFER_BYTES: usize = 32 << 10;

/// What a connection becomes after a `CONNECT`.
enum Tunnel {
    /// To a host, for as long as the rules allow it.
    Out(Origin, TcpStream),
    Inside(TcpStream),
    /// The proxy is the other end itself, and reads the requests.
    Opened(Origin),
}

fn server() -> http1::Builder {
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(BUFFER_BYTES);
    server
}

pub(super) async fn serve(shared: Arc<Shared>, stream: TcpStream) {
    let granted = Mutex::new(None);
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(shared.noting_refusal(shared.respond(request, &granted).await))
    });
    let _ = server().serve_connection(TokioIo::new(stream), service).with_upgrades().await;
    if let Some((upgrade, tunnel)) = granted.into_inner() {
        let _ = shared.carry(upgrade, tunnel).await;
    }
}

impl Shared {
    async fn respond(
        &self,
        mut request: Request<Incoming>,
        granted: &Mutex<Option<(OnUpgrade, Tunnel)>>,
    ) -> Response<Body> {
        let Some(origin) = Origin::of(request.uri()) else {
            return answer(
                StatusCode::BAD_REQUEST,
                "This is a proxy: ask it for a whole http:// or https:// URL",
            );
        };
        if request.method() != Method::CONNECT {
            return self.exchange(&origin, request).await;
        }
        match self.open_tunnel(origin).await {
            Ok(tunnel) => {
                *granted.lock() = Some((hyper::upgrade::on(&mut request), tunnel));
                Response::new(().into())
            }
            Err(response) => *response,
        }
    }

    async fn open_tunnel(&self, origin: Origin) -> Result<Tunnel, Box<Response<Body>>> {
        // Some clients tunnel plain HTTP too.
        if let Some(read) =
            [origin.clone(), origin.without_tls()].into_iter().find(|origin| self.reads(origin))
        {
            return Ok(Tunnel::Opened(read));
        } else if let Some(stream) = self.connect_inside(&origin).await {
            return Ok(Tunnel::Inside(stream));
        } else if !self.rules.borrow().allow(&origin) {
            return Err(not_allowed(&origin).into());
        }
        let stream = self.egress.connect(&origin.host, origin.port, Reach::Tenant).await;
        Ok(Tunnel::Out(origin, stream.map_err(|error| unreachable(&error))?))
    }

    fn reads(&self, origin: &Origin) -> bool {
        let rules = self.rules.borrow();
        self.handlers.lock().contains_key(origin)
            || (rules.allow(origin) && rules.credential(origin).is_some())
    }

    /// A server in the sandbox comes before one on the same port of the node.
    async fn connect_inside(&self, origin: &Origin) -> Option<TcpStream> {
        if !origin.is_loopback() || origin.port == self.own_port {
            return None;
        }
        (self.inside)(origin.port).await.ok()
    }

    async fn carry(&self, upgrade: OnUpgrade, tunnel: Tunnel) -> io::Result<()> {
        let upgraded = upgrade.await.map_err(io::Error::other)?;
        let (origin, mut far) = match tunnel {
            Tunnel::Out(origin, far) => (Some(origin), far),
            Tunnel::Inside(far) => (None, far),
            Tunnel::Opened(origin) if origin.secure => {
                let handshake =
                    self.authority.acceptor(&origin.host)?.accept(TokioIo::new(upgraded));
                return self.serve_origin(&origin, timeout(HEAD_TIMEOUT, handshake).await??).await;
            }
            Tunnel::Opened(origin) => {
                return self.serve_origin(&origin, TokioIo::new(upgraded)).await;
            }
        };
        let near =
            upgraded.downcast::<TokioIo<TcpStream>>().map_err(|_| io::ErrorKind::Unsupported)?;
        far.write_all(&near.read_buf).await?;
        let (mut near, mut rules) = (near.io.into_inner(), self.rules.subscribe());
        tokio::select! {
            copied = copy_bidirectional_with_sizes(&mut near, &mut far, UPLOAD_BUFFER_BYTES, BUFFER_BYTES) => copied.map(drop),
            _ = rules.wait_for(|rules| origin.as_ref().is_some_and(|origin| !rules.allow(origin))) => Ok(()),
        }
    }

    /// Every request goes to the tunnel's origin, whatever host it names itself.
    async fn serve_origin(
        &self,
        origin: &Origin,
        stream: impl AsyncRead + AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(self.noting_refusal(self.exchange(origin, request).await))
        });
        server().serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
    }

    async fn exchange(&self, origin: &Origin, request: Request<Incoming>) -> Response<Body> {
        let mut request = request.map(Body::stream);
        // `TRACE` asks the server to send the request back, with the credential in it.
        let is_allowed = ![Method::TRACE, Method::CONNECT].contains(request.method());
        let Some(uri) = origin.locate(request.uri()).filter(|_| is_allowed) else {
            return answer(
                StatusCode::METHOD_NOT_ALLOWED,
                "The sandbox's proxy does not pass this request on",
            );
        };
        (*request.uri_mut(), *request.version_mut()) = (uri, Version::HTTP_11);
        strip_hop_headers(request.headers_mut());
        request.headers_mut().remove(HOST);

        let handler = self.handlers.lock().get(origin).cloned();
        if let Some(handler) = handler {
            return handler.handle(request).await;
        } else if !origin.secure
            && let Some(stream) = self.connect_inside(origin).await
        {
            return forward_over(stream, request).await;
        }
        {
            let rules = self.rules.borrow();
            if !rules.allow(origin) {
                return not_allowed(origin);
            }
            request.headers_mut().extend(rules.credential(origin).cloned().unwrap_or_default());
        }
        forward(&self.egress, request, Reach::Tenant).await
    }

    fn noting_refusal(&self, response: Response<Body>) -> Response<Body> {
        if let Some(Refusal(reason)) = response.extensions().get() {
            self.remember(reason);
        }
        response
    }
}

fn not_allowed(Origin { host, .. }: &Origin) -> Response<Body> {
    refuse(format!(
        "This sandbox may not reach {host}; the gateway's setting sandbox.network can allow it"
    ))
}

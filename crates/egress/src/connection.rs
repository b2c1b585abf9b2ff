//! One HTTP/1.1 connection, driven by the task that is using it. A task of its own would cost
//! several wake-ups a request, and could go on writing after its caller had given up.

use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::pool::Origin;
use crate::socket::{Socket, Tap};
use crate::{Body, ConnectError, Egress, Permit, Rounds};

trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Transport for T {}

pub(crate) struct Connection {
    pub(crate) peer: IpAddr,
    sender: http1::SendRequest<Body>,
    /// `None` once it has closed.
    driver: Option<http1::Connection<TokioIo<Box<dyn Transport>>, Body>>,
    tap: Arc<Tap>,
    rounds: Rounds,
}

impl Connection {
    pub(crate) async fn open(
        egress: &Egress,
        origin: &Origin,
        permit: Permit<'_>,
    ) -> Result<Box<Self>, ConnectError> {
        let host = origin.authority.host();
        let failed = |cause| ConnectError::Connect { host: host.into(), cause };
        let stream = egress.connect(host, origin.port()?, permit).await?;
        let peer = stream.peer_addr().map_err(failed)?.ip();
        let tap = Arc::<Tap>::default();
        let socket = Socket { stream, tap: tap.clone() };
        let transport: Box<dyn Transport> = match origin.secure {
            true => Box::new(egress.secure(host, socket).await?),
            false => Box::new(socket),
        };
        let (sender, driver) = http1::handshake(TokioIo::new(transport))
            .await
            .map_err(|error| failed(std::io::Error::other(error)))?;
        Ok(Box::new(Self { peer, sender, driver: Some(driver), tap, rounds: Rounds::default() }))
    }

    /// Whether it can take another request, as far as the runtime has heard.
    pub(crate) fn is_idle(&mut self) -> bool {
        // Out of budget, tokio would skip the read and report nothing.
        let check = std::future::poll_fn(|cx| self.drive(cx, |_| Poll::<()>::Pending));
        let check = tokio::task::unconstrained(check);
        let _ = pin!(check).poll(&mut Context::from_waker(Waker::noop()));
        self.driver.is_some() && self.sender.is_ready()
    }

    /// Whether it can take another request, as the kernel sees it now.
    pub(crate) fn is_alive(&mut self) -> bool {
        self.tap.expect_silence.store(true, Relaxed);
        self.is_idle()
    }

    /// Sends a request and waits for the head of its response.
    pub(crate) async fn exchange(
        &mut self,
        request: Request<Body>,
    ) -> hyper::Result<Response<Incoming>> {
        self.tap.wrote.store(false, Relaxed);
        let mut response = pin!(self.sender.send_request(request));
        std::future::poll_fn(|cx| self.drive(cx, |cx| response.as_mut().poll(cx))).await
    }

    /// Whether any byte of the last request reached the kernel.
    pub(crate) fn wrote(&self) -> bool {
        self.tap.wrote.load(Relaxed)
    }

    /// Moves bytes until `wanted` is ready or the socket has no more to give.
    pub(crate) fn drive<T>(
        &mut self,
        task: &mut Context<'_>,
        mut wanted: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.rounds.poll(task, |cx| {
            // Its errors arrive through the response or the body.
            self.driver.take_if(|driver| Pin::new(driver).poll(cx).is_ready());
            wanted(cx)
        })
    }
}

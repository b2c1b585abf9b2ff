//! A guest's HTTP requests: held to its grants, sent through the egress guard, and counted, so that
//! a call whose effect is in doubt can say so. The guest follows redirects itself, and each of its
//! requests is checked afresh.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http::uri::Scheme;
use http::{HeaderValue, Method, Request, Response, Uri};
use http_body_util::BodyExt;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tollgate_egress::{Body, ConnectError, Egress, Permit, Reach, SendError};
use wasmtime_wasi_http::{Error, RequestOptions, Result, WasiBody, WasiHttpHooks};

use super::request_body::RequestBody;
use crate::Grants;

/// Of one call, from sending each until its response is read or dropped.
const MAX_OPEN_REQUESTS: usize = 32;
/// The host buffers two such pieces of each request's body.
const BODY_CHUNK_BYTES: usize = 64 << 10;

/// The network of one call.
pub(crate) struct Network {
    egress: Egress,
    grants: Arc<Grants>,
    trace: Vec<(&'static str, HeaderValue)>,
    /// The server's runtime. A connection goes back to a shared pool, so it must not belong to the
    /// guest's own, which ends with the call.
    serving: Handle,
    exchanges: TaskTracker,
    open: Arc<Semaphore>,
    /// Requests that can have an effect, have left, and have no answer or a broken one.
    unanswered: AtomicUsize,
}

impl Network {
    pub(crate) fn new(egress: Egress, grants: Arc<Grants>, call: &tollgate_tool::Call) -> Self {
        let trace = call.trace_headers();
        Self {
            egress,
            grants,
            trace: trace.filter_map(|(name, value)| Some((name, value.parse().ok()?))).collect(),
            serving: Handle::current(),
            exchanges: TaskTracker::new(),
            open: Arc::new(Semaphore::new(MAX_OPEN_REQUESTS)),
            unanswered: AtomicUsize::new(0),
        }
    }

    /// For when the instance is gone: waits until nothing more can leave, and says whether a request
    /// that can have an effect lost its answer.
    pub(crate) async fn lost_an_answer(&self) -> bool {
        self.exchanges.close();
        self.exchanges.wait().await;
        self.unanswered.load(Ordering::SeqCst) > 0
    }

    async fn exchange(
        self: Arc<Self>,
        mut request: Request<RequestBody>,
    ) -> Result<Response<WasiBody>> {
        let by_name = self.names(request.uri())?;
        if request.method() == Method::CONNECT || !by_name && self.grants.cidrs.is_empty() {
            return Err(Error::HttpRequestDenied);
        }
        let granted = |ip: IpAddr| by_name || self.grants.cidrs.iter().any(|net| net.contains(&ip));
        let open = self.open.clone().try_acquire_owned().or(Err(Error::ConnectionLimitReached))?;
        for (name, value) in &self.trace {
            request.headers_mut().entry(*name).or_insert_with(|| value.clone());
        }

        let effects = usize::from(!request.method().is_safe());
        let mut counted = 0;
        let leaving = || {
            self.unanswered.fetch_add(effects, Ordering::SeqCst);
            counted += effects;
        };
        let permit = Permit::from(Reach::Tenant).only(&granted);
        let sent = self.egress.send(request.map(Body::stream), permit, leaving).await;
        if matches!(sent, Ok(_) | Err(SendError::NotSent(_))) {
            self.unanswered.fetch_sub(counted, Ordering::SeqCst);
        }
        let broken = move |_| {
            let _held_by_the_body = &open;
            self.unanswered.fetch_add(effects, Ordering::SeqCst);
            Error::HttpResponseIncomplete
        };
        Ok(sent.map_err(error_code)?.map(|body| body.map_err(broken).boxed_unsync()))
    }

    /// Whether a `host` grant covers the address.
    fn names(&self, uri: &Uri) -> Result<bool> {
        let authority = uri.authority().filter(|authority| !authority.as_str().contains('@'));
        let host = authority.ok_or(Error::HttpRequestUriInvalid)?.host();
        let usual_port = if uri.scheme() == Some(&Scheme::HTTP) { 80 } else { 443 };
        let port = uri.port_u16().unwrap_or(usual_port);
        Ok(self.grants.hosts.iter().any(|grant| grant.covers(host, port)))
    }
}

fn error_code(error: SendError) -> Error {
    let SendError::NotSent(error) = error else { return Error::ConnectionTerminated };
    match error {
        ConnectError::Refused { .. } => Error::DestinationIpProhibited,
        ConnectError::NotGranted { .. } => Error::HttpRequestDenied,
        ConnectError::Resolve { .. } => Error::DnsError { rcode: None, info_code: None },
        ConnectError::Connect { .. } => Error::ConnectionRefused,
        ConnectError::Timeout { .. } => Error::ConnectionTimeout,
        ConnectError::Tls { .. } => Error::TlsProtocolError,
        ConnectError::Url(_) => Error::HttpRequestUriInvalid,
    }
}

/// `wasi:http`'s way out, if the manifest grants any.
pub(super) struct Outgoing(pub(super) Option<Arc<Network>>);

type Pending<T> = Box<dyn Future<Output = Result<T>> + Send>;

impl WasiHttpHooks for Outgoing {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(Response<WasiBody>, Pending<()>)> {
        let request = request.map(RequestBody::new);
        let Some(network) = &self.0 else {
            return Box::new(async { Err(Error::HttpRequestDenied) });
        };
        let exchange =
            network.exchanges.spawn_on(network.clone().exchange(request), &network.serving);
        let exchange = AbortOnDropHandle::new(exchange);
        let patience = options.and_then(|options| {
            let to_connect = options.connect_timeout.unwrap_or_default();
            Some(options.first_byte_timeout?.saturating_add(to_connect))
        });
        Box::new(async move {
            let ended = tokio::time::timeout(patience.unwrap_or(Duration::MAX), exchange);
            let ended = ended.await.or(Err(Error::HttpResponseTimeout))?;
            let response = ended.or(Err(Error::InternalError(None)))??;
            // The response's body drives its own connection.
            Ok((response, Box::new(async { Ok(()) }) as Pending<()>))
        })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        BODY_CHUNK_BYTES
    }
}

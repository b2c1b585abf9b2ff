//! The HTTP proxy that is a sandbox's only way out.
//!
//! A request must name a host that the rules allow, and then passes the same guard as any other
//! that a tenant aims. TLS passes through unread, except to the origins that have a credential or
//! a handler.

mod authority;
mod relay;
mod route;
mod rules;

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Request, Response};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

pub use authority::{Authority, TRUST_FOLDER};
pub use relay::forward;
pub use rules::{InvalidRule, Rules, is_origin};

use crate::{Body, Egress, Reach};
use rules::Origin;

/// For one sandbox. Further connections wait until one closes.
const MAX_CONNECTIONS: usize = 256;
/// How many different refusals are remembered until someone asks for them.
const MAX_REFUSALS: usize = 5;
/// The pause after a failure to accept, which usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Answers a sandbox's requests to one origin, in place of the network.
pub trait Handler: Send + Sync {
    /// The request has an absolute URI, and no `Host` or other header of a single hop.
    fn handle(&self, request: Request<Body>) -> BoxFuture<'_, Response<Body>>;
}

/// One sandbox's proxy. Dropping its last clone closes its listener and all its connections.
#[derive(Clone)]
pub struct Proxy {
    shared: Arc<Shared>,
    _closes: Arc<DropGuard>,
}

struct Shared {
    egress: Egress,
    authority: Authority,
    rules: watch::Sender<Rules>,
    handlers: Mutex<HashMap<Origin, Arc<dyn Handler>>>,
    inside: Box<dyn Fn(u16) -> BoxFuture<'static, io::Result<TcpStream>> + Send + Sync>,
    own_port: u16,
    refusals: Mutex<Vec<String>>,
    closed: CancellationToken,
}

impl Proxy {
    /// `inside` connects to a port on the sandbox's own loopback.
    pub fn start<F: Future<Output = io::Result<TcpStream>> + Send + 'static>(
        listener: std::net::TcpListener,
        egress: Egress,
        authority: Authority,
        rules: Rules,
        inside: impl Fn(u16) -> F + Send + Sync + 'static,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let shared = Arc::new(Shared {
            egress,
            authority,
            rules: watch::Sender::new(rules),
            handlers: Mutex::default(),
            inside: Box::new(move |port| inside(port).boxed()),
            own_port: listener.local_addr()?.port(),
            refusals: Mutex::default(),
            closed: CancellationToken::new(),
        });
        shared.spawn(accept(shared.clone(), listener));
        Ok(Self { _closes: shared.closed.clone().drop_guard().into(), shared })
    }

    /// Applies to the next request, and closes the tunnels that it no longer allows.
    pub fn set_rules(&self, rules: Rules) {
        self.shared.rules.send_replace(rules);
    }

    /// Sends requests for `origin` to `handler`, whatever the rules say, until the result is
    /// dropped. An origin is `host`, `host:port` or, for one without TLS, `http://host:port`.
    pub fn intercept(
        &self,
        origin: &str,
        handler: Arc<dyn Handler>,
    ) -> Result<Interception, InvalidRule> {
        let origin: Origin = origin.parse()?;
        self.shared.handlers.lock().insert(origin.clone(), handler.clone());
        Ok(Interception { shared: self.shared.clone(), origin, handler })
    }

    /// Why hosts were refused since this was last asked. Most programs show only a status code.
    pub fn take_refusals(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.refusals.lock())
    }
}

#[must_use = "dropping it ends the interception"]
pub struct Interception {
    shared: Arc<Shared>,
    origin: Origin,
    handler: Arc<dyn Handler>,
}

impl Drop for Interception {
    fn drop(&mut self) {
        let mut handlers = self.shared.handlers.lock();
        if handlers.get(&self.origin).is_some_and(|current| Arc::ptr_eq(current, &self.handler)) {
            handlers.remove(&self.origin);
        }
    }
}

impl Shared {
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(work));
    }

    fn remember(&self, refusal: &str) {
        let mut refusals = self.refusals.lock();
        if refusals.len() < MAX_REFUSALS && !refusals.iter().any(|known| known == refusal) {
            refusals.push(refusal.into());
        }
    }
}

async fn accept(shared: Arc<Shared>, listener: TcpListener) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        shared.spawn(route::serve(shared.clone(), stream).map(|()| drop(place)));
    }
}

/// The variables that make programs in a sandbox use the proxy at `port`, and trust its authority.
pub fn environment(egress: &Egress, port: u16) -> Vec<(String, String)> {
    let address = format!("http://127.0.0.1:{port}");
    // Where tenants may reach the node's loopback, only the proxy can tell which one is meant.
    let shares_loopback = egress.permits(Ipv4Addr::LOCALHOST.into(), Reach::Tenant);
    let direct = if shares_loopback { "0.0.0.0" } else { "localhost,127.0.0.1,::1,0.0.0.0" };
    let bundle = format!("{TRUST_FOLDER}/{}", authority::BUNDLE_FILE);
    let own = format!("{TRUST_FOLDER}/{}", authority::OWN_FILE);
    let settings: [(&[&str], &str); 5] = [
        (&["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], &address),
        (&["no_proxy", "NO_PROXY"], direct),
        (
            &[
                "SSL_CERT_FILE",
                "CURL_CA_BUNDLE",
                "GIT_SSL_CAINFO",
                "REQUESTS_CA_BUNDLE",
                "PIP_CERT",
                "npm_config_cafile",
            ],
            &bundle,
        ),
        (&["NODE_EXTRA_CA_CERTS"], &own),
        (&["NODE_USE_ENV_PROXY"], "1"),
    ];
    let each =
        settings.iter().flat_map(|(names, value)| names.iter().map(move |name| (name, value)));
    each.map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

//! A node's two HTTP ports.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tollgate_gateway::{Listener, Site};
use tower::ServiceExt;
use url::Url;

use crate::settings::Settings;
use crate::tls;

pub struct Ports {
    pub public: Listener,
    pub site: Site,
    /// The public port, from this machine. `None` under TLS, whose certificate is for the public name.
    pub direct_url: Option<Url>,
    pub admin: Listener,
    pub admin_url: Url,
}

impl Ports {
    pub fn bind(settings: &Settings) -> anyhow::Result<Self> {
        let tls = tls::acceptor(settings)?;
        let bind = |flag, address| {
            Listener::bind(address, tls.clone())
                .with_context(|| format!("cannot listen on {address} ({flag})"))
        };
        let (public, admin) =
            (bind("--listen", settings.listen)?, bind("--admin-listen", settings.admin_listen)?);
        let listen = public.address()?;
        let site = Site {
            listen,
            public_url: settings.public_url.clone().unwrap_or(url_of(listen, tls.is_some())),
            trusted_proxies: settings.trusted_proxies.0.clone(),
        };
        let direct_url = tls.is_none().then(|| url_of(listen, false));
        Ok(Self {
            public,
            site,
            direct_url,
            admin_url: url_of(admin.address()?, tls.is_some()),
            admin,
        })
    }
}

/// It serves to the end, so that an operator can watch a node drain.
pub fn serve(listener: Listener, router: axum::Router) {
    let handler = move |request, _| {
        let response = router.clone().oneshot(request);
        async {
            let Ok(response) = response.await;
            response
        }
    };
    tokio::spawn(listener.serve(handler, CancellationToken::new(), TaskTracker::new()));
}

/// How this machine reaches a listener.
fn url_of(mut address: SocketAddr, has_tls: bool) -> Url {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("{}://{address}", if has_tls { "https" } else { "http" })
        .parse()
        .expect("an address makes a URL")
}

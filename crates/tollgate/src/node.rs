//! Wires a node's roles together under the root supervisor.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Context;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tollgate_admin::Admin;
use tollgate_catalog::{Catalog, Connections};
use tollgate_cli::{ADMIN_TOKEN_FILE, ADMIN_URL_FILE};
use tollgate_cluster::Supervisor;
use tollgate_dispatch::Executor;
use tollgate_executor::{SandboxLimits, Worker};
use tollgate_gateway::{Gateway, Listener, Site};
use tollgate_ledger::Ledger;
use tollgate_limiter::Limiter;
use tollgate_model::{NodeId, SecretKey};
use tollgate_store::Store;
use tower::ServiceExt;
use url::Url;

use crate::data_dir::{DataDir, SECRET_KEY_FILE};
use crate::deployment::Deployment;
use crate::settings::{Settings, variable};
use crate::toolkit::Finding;
use crate::{tls, toolkit};

pub struct Node {
    pub site: Site,
    pub admin_url: Url,
    pub data_dir: DataDir,
    pub findings: Vec<Finding>,
    /// The key that a first start makes.
    pub first_key: Option<String>,
    pub drain_asked: CancellationToken,
    pub root: Supervisor,
    pub store: Store,
    ledger: Ledger,
    worker: Worker,
    gateway: Gateway,
}

impl Node {
    pub async fn start(settings: &Settings, data_dir: DataDir, id: NodeId) -> anyhow::Result<Self> {
        // The ports come first: a start that fails on one must not use up the first start's key.
        let tls = tls::acceptor(settings)?;
        let bind = |flag, address| {
            Listener::bind(address, tls.clone())
                .with_context(|| format!("cannot listen on {address} ({flag})"))
        };
        let (listener, admin_listener) =
            (bind("--listen", settings.listen)?, bind("--admin-listen", settings.admin_listen)?);
        let admin_url = url_of(admin_listener.address()?, tls.is_some());
        let site = Site {
            listen: listener.address()?,
            public_url: settings
                .public_url
                .clone()
                .unwrap_or(url_of(listener.address()?, tls.is_some())),
            trusted_proxies: settings.trusted_proxies.0.clone(),
        };
        let secret: SecretKey = data_dir.secret("TOLLGATE_SECRET_KEY", SECRET_KEY_FILE)?.parse()?;
        let admin_token = data_dir.secret("TOLLGATE_ADMIN_TOKEN", ADMIN_TOKEN_FILE)?;

        let store_dir = data_dir.path().join("store");
        let opening = tokio::task::spawn_blocking(move || Store::open(&store_dir));
        let (toolkit, findings) = toolkit::assemble(settings, data_dir.path()).await?;
        let store = opening.await??;
        let catalog = Catalog::open(store.documents(), &secret, toolkit.builtins()).await?;

        let backup = crate::backup::source(&store, &toolkit, &data_dir);
        let egress = toolkit.egress.clone();
        let connections =
            Connections::new(catalog.clone(), egress.clone(), site.public_url.clone());

        let root = Supervisor::start().await;
        let ledger = Ledger::start(
            &root,
            store.journal(),
            tollgate_ledger::Settings { record_days: settings.record_days },
        )
        .await?;
        let limiter = Limiter::start(&root).await?;
        let limits = SandboxLimits {
            in_all: settings.tools.max_sandboxes,
            per_account: settings.tools.max_sandboxes_per_account,
        };
        let parts = tollgate_executor::Parts {
            node: id.clone(),
            catalog: catalog.clone(),
            connections: connections.clone(),
            documents: store.documents(),
            toolkit,
            limits,
        };
        let worker = Worker::start(&root, parts).await?;
        let executor = Executor::new(worker.clone());

        let drain_asked = CancellationToken::new();
        let deployment = Deployment {
            node: id.clone(),
            executor: executor.clone(),
            public_url: site.public_url.clone(),
            drain: drain_asked.clone(),
            backup,
        };
        let admin = Admin::new(catalog.clone(), ledger.clone(), Arc::new(deployment), &admin_token);
        let first_key = admin.bootstrap(variable("MCP_API_KEY")?.as_deref()).await?;
        serve_admin(admin, admin_listener);
        data_dir.write(ADMIN_URL_FILE, admin_url.as_str())?;

        let parts = tollgate_gateway::Parts {
            listener,
            site: site.clone(),
            request_timeout: settings.request_timeout,
            secret,
            node: id,
            catalog,
            ledger: ledger.clone(),
            limiter,
            executor,
            egress,
            peers: Arc::new(Vec::new),
            routes: tollgate_admin::connect_router(connections),
        };
        let gateway = Gateway::start(&root, parts).await?;
        Ok(Self {
            site,
            admin_url,
            data_dir,
            findings,
            first_key,
            drain_asked,
            root,
            store,
            ledger,
            worker,
            gateway,
        })
    }

    /// Lets running calls finish until `patience_ends`, and settles every one.
    pub async fn shutdown(&self, patience_ends: impl Future<Output = ()>) {
        self.gateway.shutdown(patience_ends).await;
        self.worker.shutdown().await;
        self.ledger.shutdown().await;
        self.root.shutdown().await;
        self.store.close().await;
    }
}

/// It serves to the end, so that an operator can watch a node drain.
fn serve_admin(admin: Admin, listener: Listener) {
    let router = admin.router();
    let handler = move |request, _| {
        let response = router.clone().oneshot(request);
        async {
            let Ok(response) = response.await;
            response
        }
    };
    tokio::spawn(listener.serve(handler, CancellationToken::new(), TaskTracker::new()));
    tokio::spawn(async move { admin.run().await });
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

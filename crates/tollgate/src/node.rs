//! Wires a node's roles together under the root supervisor. A single node has them all, and no
//! [`Membership`].

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tollgate_admin::Admin;
use tollgate_catalog::{Catalog, Connections};
use tollgate_cli::{ADMIN_TOKEN_FILE, ADMIN_URL_FILE};
use tollgate_cluster::{Cluster, Joining, NodeRole, Routes, Supervisor};
use tollgate_dispatch::{Executor, Offer};
use tollgate_egress::Egress;
use tollgate_executor::{SandboxLimits, Toolkit, Worker};
use tollgate_gateway::{Gateway, Probes, Site};
use tollgate_ledger::Ledger;
use tollgate_limiter::Limiter;
use tollgate_model::{NodeId, SecretKey};
use tollgate_store::Store;
use url::Url;

use crate::data_dir::{self, DataDir, SECRET_KEY_FILE};
use crate::deployment::Deployment;
use crate::membership::{self, Membership};
use crate::ports::{self, Ports};
use crate::settings::{Settings, variable};
use crate::toolkit::{self, Finding, Verdict};

/// How long sessions get to be saved once their calls have ended, at shutdown.
const LAST_SAVES: Duration = Duration::from_secs(20);

pub struct Node {
    pub id: NodeId,
    pub site: Site,
    pub admin_url: Url,
    pub data_dir: DataDir,
    pub findings: Vec<Finding>,
    /// The key that a single node's first start makes.
    pub first_key: Option<String>,
    /// Only a single node stops when it is asked to drain.
    pub drain_asked: CancellationToken,
    pub root: Supervisor,
    pub store: Store,
    pub gateway: Option<Gateway>,
    pub membership: Option<Membership>,
    probes: Probes,
    ledger: Ledger,
    worker: Option<Worker>,
    /// The admin role's background work. It takes up after a restart where it was cut off.
    chores: JoinHandle<()>,
}

impl Node {
    pub async fn start(settings: &Settings, data_dir: DataDir, id: NodeId) -> anyhow::Result<Self> {
        settings.cluster.check()?;
        let has = |role| settings.cluster.roles.contains(&role);
        // The ports come first: a start that fails on one must not use up the first start's key.
        let Ports { public, site, direct_url, admin: admin_port, admin_url } =
            Ports::bind(settings)?;
        let secret: SecretKey = data_dir.secret("TOLLGATE_SECRET_KEY", SECRET_KEY_FILE)?.parse()?;
        let admin_token = data_dir.secret("TOLLGATE_ADMIN_TOKEN", ADMIN_TOKEN_FILE)?;

        let assembling =
            has(NodeRole::Executor).then(|| toolkit::assemble(settings, data_dir.path()));
        let (opened, assembled) =
            tokio::join!(open_store(settings, &data_dir), OptionFuture::from(assembling));
        let (toolkit, findings) = assembled.transpose()?.unzip();
        let (store, mut findings) = (opened?, findings.unwrap_or_default());
        let offer = toolkit.as_ref().map(offer_of);
        let builtins = offer.as_ref().map(|offer| offer.builtins.clone()).unwrap_or_default();
        let catalog = Catalog::open(store.documents(), &secret, builtins).await?;
        // Only now: the catalog has proved that the secret is the one that its data needs.
        let joining = membership::prepare(&settings.cluster, &store, &id, &secret).await?;
        let cluster = joining.as_ref().map(Joining::cluster);

        let backup = toolkit.as_ref().filter(|_| cluster.is_none());
        let backup = backup.map(|toolkit| crate::backup::source(&store, toolkit, &data_dir));
        let egress = match &toolkit {
            Some(toolkit) => toolkit.egress.clone(),
            None => Egress::new(settings.egress_allow.0.clone()),
        };
        let connections =
            Connections::new(catalog.clone(), egress.clone(), site.public_url.clone());

        let in_cluster = cluster.clone().zip(toolkit.as_ref()).map(|(cluster, toolkit)| {
            membership::equip(cluster, &settings.cluster, (&store, &id), toolkit, &mut findings)
        });
        let in_cluster = OptionFuture::from(in_cluster).await.transpose()?;

        let root = Supervisor::start().await;
        let routes = joining.as_ref().map_or_else(Routes::sole, Joining::routes);
        let keeping = tollgate_ledger::Settings {
            record_days: settings.record_days,
            replay_quota: u64::from(settings.replay_quota_mb) << 20,
        };
        let limiter = Limiter::join(&root, routes).await?;
        let ledger = Ledger::join(&root, store.journal(), keeping, limiter.clone()).await?;
        let mcp_url = match direct_url.filter(|_| has(NodeRole::Gateway)) {
            Some(own) => own.join("mcp")?,
            None => site.link("/mcp").parse()?,
        };
        if toolkit.is_some() && !has(NodeRole::Gateway) && settings.public_url.is_none() {
            let lack = "With no --public-url, sub-agents on this worker cannot call connectors.";
            findings.push(Finding::new(Verdict::Note, lack));
        }
        let worker = toolkit.map(|toolkit| {
            let parts = tollgate_executor::Parts {
                node: id.clone(),
                catalog: catalog.clone(),
                connections: connections.clone(),
                documents: store.documents(),
                toolkit,
                limits: SandboxLimits {
                    in_all: settings.tools.max_sandboxes,
                    per_account: settings.tools.max_sandboxes_per_account,
                },
                cluster: in_cluster,
                secret: secret.clone(),
                mcp_url,
            };
            Worker::start(&root, parts)
        });
        let worker = OptionFuture::from(worker).await.transpose()?;
        let membership = cluster.clone().map(|cluster| {
            let own = worker.clone().zip(offer);
            Membership::new(cluster, id.clone(), &store, catalog.clone(), &ledger, own)
        });
        let membership = OptionFuture::from(membership).await.transpose()?;
        let executor = match &membership {
            Some(membership) => Executor::new(membership.dispatcher.clone()),
            None => Executor::new(worker.clone().expect("a single node has every role")),
        };

        let drain_asked = CancellationToken::new();
        let deployment = Deployment {
            node: id.clone(),
            executor: executor.clone(),
            public_url: site.public_url.clone(),
            cluster: cluster.clone(),
            drain: drain_asked.clone(),
            backup,
        };
        let admin = Admin::new(catalog.clone(), ledger.clone(), Arc::new(deployment), &admin_token);
        let probes = Probes::new(ledger.clone(), cluster.clone());
        let first_key = bootstrap(&admin, &probes, cluster.clone()).await?;
        let console = tollgate_console::Settings { jaeger_url: settings.jaeger_url.clone() };
        ports::serve(admin_port, admin.router().merge(tollgate_console::router(console)));
        let chores = tokio::spawn(admin.run());
        data_dir.write(ADMIN_URL_FILE, admin_url.as_str())?;

        let gateway = if has(NodeRole::Gateway) {
            let parts = tollgate_gateway::Parts {
                listener: public,
                site: site.clone(),
                request_timeout: settings.request_timeout,
                secret,
                node: id.clone(),
                catalog,
                ledger: ledger.clone(),
                limiter: limiter.clone(),
                executor,
                egress,
                peers: membership::gateway_peers(cluster),
                probes: probes.clone(),
                routes: tollgate_admin::connect_router(connections),
            };
            Some(Gateway::start(&root, parts).await?)
        } else {
            ports::serve(public, probes.router());
            None
        };
        if let Some((membership, joining)) = membership.as_ref().zip(joining) {
            membership.join(joining, &root, (&ledger, &limiter, gateway.as_ref())).await?;
        }
        Ok(Self {
            id,
            site,
            admin_url,
            data_dir,
            findings,
            first_key,
            drain_asked,
            root,
            store,
            gateway,
            membership,
            probes,
            ledger,
            worker,
            chores,
        })
    }

    /// Fails `/ready` and goes on serving, while a cluster takes over its shards and sessions and
    /// until `warned`, by when load balancers have turned away.
    pub async fn drain(&self, warned: impl Future<Output = ()>) {
        self.probes.drain();
        if let Some(membership) = &self.membership {
            tokio::join!(membership.cluster.drain(), warned);
        }
    }

    /// Lets running calls finish until `patience_ends`, and settles every one.
    pub async fn shutdown(&self, patience_ends: impl Future<Output = ()>) {
        let patience_ends = patience_ends.shared();
        let (gateway, worker) = (self.gateway.as_ref(), self.worker.as_ref());
        let own = gateway.map(|gateway| gateway.shutdown(patience_ends.clone()));
        let others =
            self.membership.as_ref().map(|it| it.finish_calls(worker, patience_ends.clone()));
        tokio::join!(OptionFuture::from(own), OptionFuture::from(others));
        if let Some(worker) = worker {
            if tokio::time::timeout(LAST_SAVES, worker.handed_over()).await.is_err() {
                tracing::error!("some workspaces were not saved; their callers will be told");
            }
            worker.shutdown().await;
        }
        self.chores.abort();
        match &self.membership {
            Some(membership) => membership.leave().await,
            None => self.ledger.shutdown().await,
        }
        self.root.shutdown().await;
        self.store.close().await;
    }
}

async fn open_store(settings: &Settings, data_dir: &DataDir) -> anyhow::Result<Store> {
    let folder = data_dir::store_in(data_dir.path());
    let Some(url) = &settings.cluster.database_url else {
        return Ok(tokio::task::spawn_blocking(move || Store::open(&folder)).await??);
    };
    // A worker treats the workspaces in its folder as copies, and replaces them at will.
    ensure!(
        !folder.exists(),
        "{} is a single node's data folder. Give this node another --data-dir; `tollgate migrate` moves that one into a cluster",
        data_dir.path().display()
    );
    Store::connect(url).await.context("cannot use --database-url")
}

fn offer_of(toolkit: &Toolkit) -> Offer {
    Offer { has_sandboxes: toolkit.sandboxes.is_some(), builtins: toolkit.builtins() }
}

/// Makes the node ready, and gives a single node's first key. A cluster's node gets there in the
/// background, because the ledger may be on a node that has yet to start.
async fn bootstrap(
    admin: &Admin,
    probes: &Probes,
    cluster: Option<Cluster>,
) -> anyhow::Result<Option<String>> {
    let key = variable("MCP_API_KEY")?;
    let Some(cluster) = cluster else {
        probes.started();
        return Ok(admin.bootstrap(key.as_deref()).await?);
    };
    tokio::spawn(membership::attend(cluster, probes.clone(), admin.clone(), key));
    Ok(None)
}

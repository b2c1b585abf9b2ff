//! What a cluster's node has beyond a single one: how it joins, drains and leaves.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::FutureExt;
use tokio::net::TcpListener;
use tollgate_admin::Admin;
use tollgate_catalog::Catalog;
use tollgate_cluster::{Cluster, Joining, NodeRole, Profile, Supervisor};
use tollgate_dispatch::grpc::Service;
use tollgate_dispatch::{Dispatcher, Host, Offer};
use tollgate_executor::{InCluster, Toolkit, Worker};
use tollgate_gateway::{Gateway, Peers, Probes};
use tollgate_ledger::Ledger;
use tollgate_limiter::Limiter;
use tollgate_model::{NodeId, SecretKey};
use tollgate_saves::{Bucket, Saves};
use tollgate_store::Store;
use url::Url;

use crate::settings::ClusterSettings;
use crate::toolkit::{Finding, Verdict};

/// The time in which the others learn of a node that has joined, and of what it offers.
const INTRODUCTION: Duration = Duration::from_millis(500);

/// `None` for a single node.
pub async fn prepare(
    settings: &ClusterSettings,
    store: &Store,
    id: &NodeId,
    secret: &SecretKey,
) -> anyhow::Result<Option<Joining>> {
    if settings.database_url.is_none() {
        return Ok(None);
    }
    let address = settings.cluster_listen;
    let listener = TcpListener::bind(address).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {address} (--cluster-listen)"))?;
    let profile = Profile {
        id: id.clone(),
        roles: settings.roles.clone(),
        advertise: settings.cluster_advertise.clone(),
        session_capacity: settings.max_sessions,
    };
    Ok(Some(Cluster::prepare(store, secret, listener, profile).await?))
}

/// Tries the object store, so that a mistake in its settings shows now and not at the first call.
pub async fn open_bucket(url: Option<&Url>) -> anyhow::Result<Option<Bucket>> {
    let Some(url) = url else { return Ok(None) };
    // These errors repeat their causes in their own words.
    let unusable = |error| anyhow!("cannot use --object-store: {error}");
    let bucket = Bucket::open(url).map_err(unusable)?;
    bucket.check().await.map_err(unusable)?;
    Ok(Some(bucket))
}

/// What a worker needs in a cluster.
pub async fn equip(
    cluster: Cluster,
    settings: &ClusterSettings,
    (store, id): (&Store, &NodeId),
    toolkit: &Toolkit,
    findings: &mut Vec<Finding>,
) -> anyhow::Result<InCluster> {
    let saves =
        Saves::new(store.documents(), open_bucket(settings.object_store.as_ref()).await?, id);
    if let Some(sandboxes) = &toolkit.sandboxes {
        saves
            .drop_stale_copies(sandboxes)
            .await
            .context("cannot check this worker's workspaces")?;
        if !saves.has_bucket() {
            let risk = "With no --object-store, a workspace is lost if it is used while its worker is away.";
            findings.push(Finding::new(Verdict::Note, risk));
        }
    }
    Ok(InCluster { cluster, saves })
}

/// A node's ties to the others.
pub struct Membership {
    pub cluster: Cluster,
    pub dispatcher: Dispatcher,
    /// Serves this node's worker, if it has one.
    calls: Option<Service>,
}

impl Membership {
    pub async fn new(
        cluster: Cluster,
        id: NodeId,
        store: &Store,
        catalog: Catalog,
        ledger: &Ledger,
        worker: Option<(Worker, Offer)>,
    ) -> anyhow::Result<Self> {
        let own = worker.map(|(worker, offer)| (Arc::new(worker) as Arc<dyn Host>, offer));
        let calls = own.as_ref().map(|(host, _)| Service::new(host.clone(), ledger.clone()));
        let dispatcher =
            Dispatcher::start(id, cluster.clone(), catalog, store.documents(), own).await?;
        Ok(Self { cluster, dispatcher, calls })
    }

    pub async fn join(
        &self,
        joining: Joining,
        root: &Supervisor,
        (ledger, limiter, gateway): (&Ledger, &Limiter, Option<&Gateway>),
    ) -> anyhow::Result<()> {
        let mut services = tonic::service::Routes::builder();
        services.add_service(ledger.service()).add_service(limiter.service());
        if let Some(calls) = &self.calls {
            services.add_service(calls.server());
        }
        if let Some(gateway) = gateway {
            services.add_service(gateway.service());
        }
        joining.start(root, services.routes(), vec![ledger.host(), limiter.host()]).await?;
        Ok(())
    }

    /// Lets the calls that other nodes have sent finish, until `patience_ends`.
    pub async fn finish_calls(
        &self,
        worker: Option<&Worker>,
        patience_ends: impl Future<Output = ()> + Clone,
    ) {
        if let Some((worker, calls)) = worker.zip(self.calls.as_ref()) {
            // Calls keep coming for as long as a session is here.
            tokio::select! {
                () = worker.handed_over() => {}
                () = patience_ends.clone() => {}
            }
            calls.shutdown(patience_ends).await;
        }
    }

    pub async fn leave(&self) {
        self.dispatcher.withdraw().await;
        self.cluster.leave().await;
    }
}

/// Has `/ready` pass from when the node has settled in until it drains, whoever asks for that.
pub async fn attend(cluster: Cluster, probes: Probes, admin: Admin, mcp_api_key: Option<String>) {
    let start = async {
        cluster.ready().await;
        tokio::time::sleep(INTRODUCTION).await;
        // A cluster has the default account only for the sake of this key.
        while let Some(key) = &mcp_api_key
            && let Err(error) = admin.bootstrap(Some(key)).await
        {
            tracing::warn!(%error, "MCP_API_KEY is not in force yet");
            tokio::time::sleep(INTRODUCTION).await;
        }
        probes.started();
    };
    tokio::join!(start, cluster.draining().map(|()| probes.drain()));
}

pub fn gateway_peers(cluster: Option<Cluster>) -> Peers {
    Arc::new(move || {
        let peers = cluster.iter().flat_map(|cluster| cluster.peers(NodeRole::Gateway));
        peers.map(|peer| peer.channel()).collect()
    })
}

//! Starts a cluster's node, in two steps, because its roles need the routes and the cluster needs
//! the roles:
//!
//! ```text
//! let joining = Cluster::prepare(&store, &secret, listener, profile).await?;
//! let limiter = Limiter::join(&root, joining.routes()).await?;
//! let ledger = Ledger::join(&root, store.journal(), settings, limiter.clone()).await?;
//! let services = tonic::service::Routes::new(ledger.service()).add_service(limiter.service());
//! let cluster = joining.start(&root, services, vec![ledger.host(), limiter.host()]).await?;
//! ```
//!
//! To stop it: [`Cluster::drain`], let calls and sessions finish, then [`Cluster::leave`].

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::net::TcpListener;
use tokio::time::Instant;
use tollgate_model::{NodeId, SecretKey};
use tollgate_store::{Change, Documents, Leases, Member, Space, Store, StoreError};
use tonic::transport::server::TcpIncoming;

use crate::cluster::Shared;
use crate::keeper::{HEARTBEAT_EVERY, Keeper};
use crate::routes::{Hosting, Route};
use crate::tls::Credentials;
use crate::{Cluster, NodeRole, Routes, SHARD_LEASE, SHARDS, ShardHost, StartError, Supervisor};

const SECRET_CHECK: &str = "secret-check";

/// What a node is to the others.
#[derive(Debug, Clone)]
pub struct Profile {
    pub id: NodeId,
    pub roles: Vec<NodeRole>,
    /// The `host:port` at which others reach it. By default that is its listener's address, with
    /// the IP that the database sees if it listens on all.
    pub advertise: Option<String>,
    /// The most sessions that it takes as an executor.
    pub session_capacity: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error("a cluster needs a PostgreSQL database")]
    NoDatabase,
    #[error("the roles ledger and limiter go together; give a node both or neither")]
    SplitRoles,
    #[error("this node's secret key is not the one that the cluster was started with")]
    OtherSecret,
    #[error("another running node has the id {0}; give this one its own")]
    IdInUse(String),
    #[error("other nodes cannot be told how to reach this one: {0}")]
    Address(String),
    #[error("TLS between nodes could not be set up: {0}")]
    Tls(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Start(#[from] StartError),
}

/// A node that the others do not know of yet.
pub struct Joining {
    cluster: Cluster,
    listener: TcpListener,
}

impl Cluster {
    pub async fn prepare(
        store: &Store,
        secret: &SecretKey,
        listener: TcpListener,
        profile: Profile,
    ) -> Result<Joining, JoinError> {
        let (leases, documents) = (store.leases().ok_or(JoinError::NoDatabase)?, store.documents());
        let has = |role| profile.roles.contains(&role);
        let hosting = match (has(NodeRole::Ledger), has(NodeRole::Limiter)) {
            (true, true) => Hosting::Leased,
            (false, false) => Hosting::Nothing,
            _ => return Err(JoinError::SplitRoles),
        };
        check_secret(&*documents, secret).await?;
        let credentials =
            Credentials::derive(secret).map_err(|error| JoinError::Tls(error.to_string()))?;
        let address = match &profile.advertise {
            Some(address) => address.clone(),
            None => own_address(&listener, &*leases).await?.to_string(),
        };
        credentials
            .channel(&address)
            .map_err(|_| JoinError::Address(format!("{address} is not a host and port")))?;
        let member = Member {
            id: profile.id.to_string(),
            roles: profile.roles.iter().map(NodeRole::to_string).collect(),
            address,
            session_capacity: if has(NodeRole::Executor) { profile.session_capacity } else { 0 },
        };
        let shared = Shared {
            member,
            leases,
            documents,
            credentials,
            routes: Routes::new(hosting, SHARDS, Route::Moving),
            members: Default::default(),
            sessions: Default::default(),
            incarnation: Default::default(),
            turn: Default::default(),
            draining: Default::default(),
            drained: Default::default(),
            leaving: Default::default(),
            left: Default::default(),
        };
        Ok(Joining { cluster: Self(Arc::new(shared)), listener })
    }
}

impl Joining {
    /// For the ledger and the limiter, which every node needs whatever its roles.
    pub fn routes(&self) -> Routes {
        self.cluster.0.routes.clone()
    }

    /// For roles that are started before the node is.
    pub fn cluster(&self) -> Cluster {
        self.cluster.clone()
    }

    /// Serves `services` to other nodes, and opens and closes `hosts` as shards come and go.
    pub async fn start(
        self,
        root: &Supervisor,
        services: tonic::service::Routes,
        hosts: Vec<Arc<dyn ShardHost>>,
    ) -> Result<Cluster, JoinError> {
        let Self { cluster, listener } = self;
        let shared = &cluster.0;
        let mut server =
            shared.credentials.server().map_err(|error| JoinError::Tls(error.to_string()))?;

        // A process of this id that has just died looks alive until its lease lapses.
        let deadline = Instant::now() + SHARD_LEASE + 4 * HEARTBEAT_EVERY;
        let me = loop {
            match shared.leases.join(&shared.member, SHARD_LEASE).await? {
                Some(me) => break me,
                None if Instant::now() >= deadline => {
                    return Err(JoinError::IdInUse(shared.member.id.clone()));
                }
                None => tokio::time::sleep(HEARTBEAT_EVERY).await,
            }
        };
        shared.incarnation.store(me.0, Ordering::Release);

        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        let serve = server
            .add_routes(services)
            .serve_with_incoming_shutdown(incoming, shared.left.clone().cancelled_owned());
        tokio::spawn(async {
            if let Err(error) = serve.await {
                tracing::error!(%error, "this node no longer answers other nodes");
            }
        });
        let keeper = Keeper { shared: shared.clone(), hosts: hosts.into() };
        root.supervise("membership", move || (keeper.clone(), ())).await?;
        Ok(cluster)
    }
}

/// A node with another secret could take shards that no other node can then reach.
async fn check_secret(documents: &dyn Documents, secret: &SecretKey) -> Result<(), JoinError> {
    let check = secret.derive("tollgate cluster secret check").to_vec();
    match documents
        .commit(vec![Change::put(Space::DEPLOYMENT, SECRET_CHECK, check.clone()).if_absent()])
        .await
    {
        Err(StoreError::Conflict { .. }) => {
            let first = documents.get(Space::DEPLOYMENT, SECRET_CHECK).await?;
            first
                .is_some_and(|first| first.value == check)
                .then_some(())
                .ok_or(JoinError::OtherSecret)
        }
        committed => Ok(committed.map(drop)?),
    }
}

async fn own_address(listener: &TcpListener, leases: &dyn Leases) -> Result<SocketAddr, JoinError> {
    let mut address =
        listener.local_addr().map_err(|error| JoinError::Address(error.to_string()))?;
    if address.ip().is_unspecified() {
        let seen = leases.own_address().await?;
        address.set_ip(
            seen.ok_or_else(|| JoinError::Address("listen on one address, not on all".into()))?,
        );
    }
    Ok(address)
}

//! Starts and stops the gateway role. Its actor owns the accept loop and takes signals; each request
//! is a task, which a restart of the actor leaves alone.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use http::header::{CONNECTION, HeaderValue};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tollgate_catalog::Catalog;
use tollgate_cluster::{StartError, Supervisor};
use tollgate_dispatch::{Cause, Executor};
use tollgate_egress::Egress;
use tollgate_fail_point::fail_point;
use tollgate_ledger::Ledger;
use tollgate_limiter::Limiter;
use tollgate_model::{NodeId, SecretKey};
use tollgate_proto::v1::gateway_server::GatewayServer;
use tonic::transport::Channel;

use crate::identity::issuers::Issuers;
use crate::signal::grpc::{Delivery, Handle, Service};
use crate::signal::switchboard::Switchboard;
use crate::transport::routes::Routes;
use crate::transport::session::SessionSigner;
use crate::{Listener, Probes, Site};

/// Requests in flight on one node, open streams included. More get HTTP 503.
const MAX_REQUESTS: usize = 32_768;
/// How long stopped calls get to settle and answer, at shutdown.
const SETTLING: Duration = Duration::from_secs(10);

/// The other nodes that have the gateway role, as they are now.
pub type Peers = Arc<dyn Fn() -> Vec<Channel> + Send + Sync>;

/// What a gateway is made from.
pub struct Parts {
    pub listener: Listener,
    pub site: Site,
    pub request_timeout: Duration,
    pub secret: SecretKey,
    pub node: NodeId,
    pub catalog: Catalog,
    pub ledger: Ledger,
    pub limiter: Limiter,
    pub executor: Executor,
    /// For the keys of OAuth issuers.
    pub egress: Egress,
    pub peers: Peers,
    pub probes: Probes,
    /// Others' routes that must be on the public port.
    pub routes: axum::Router,
}

pub(crate) struct Shared {
    pub site: Site,
    pub request_timeout: Duration,
    pub node: NodeId,
    pub catalog: Catalog,
    pub ledger: Ledger,
    pub limiter: Limiter,
    pub executor: Executor,
    pub peers: Peers,
    pub issuers: Issuers,
    pub sessions: SessionSigner,
    /// Derives the idempotency keys that upstreams get.
    pub retry_secret: [u8; 32],
    /// Signs sub-agents' tokens.
    pub grant_secret: [u8; 32],
    /// Derives the keys that sign links to files.
    pub link_secret: [u8; 32],
    pub switchboard: Switchboard,
    pub room: Arc<Semaphore>,
    /// Every connection, and every request that has left its connection.
    pub tasks: TaskTracker,
    pub probes: Probes,
    /// It takes no more requests.
    pub closing: CancellationToken,
    handle: OnceLock<Handle>,
}

impl Shared {
    pub fn own_handle(&self) -> &Handle {
        self.handle.wait()
    }
}

/// A running gateway.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

impl Gateway {
    pub async fn start(root: &Supervisor, parts: Parts) -> Result<Self, StartError> {
        let Parts {
            listener,
            site,
            request_timeout,
            secret,
            node,
            catalog,
            ledger,
            limiter,
            executor,
            egress,
            peers,
            probes,
            routes,
        } = parts;
        let shared = Arc::new(Shared {
            site,
            request_timeout,
            node,
            catalog,
            ledger,
            limiter,
            executor,
            peers,
            issuers: Issuers::new(egress),
            sessions: SessionSigner::new(&secret),
            grant_secret: secret.derive("tollgate sub-agent grant v1"),
            retry_secret: secret.derive("tollgate upstream idempotency key v1"),
            link_secret: secret.derive("tollgate file links v1"),
            switchboard: Switchboard::new(),
            room: Arc::new(Semaphore::new(MAX_REQUESTS)),
            tasks: TaskTracker::new(),
            probes,
            closing: CancellationToken::new(),
            handle: OnceLock::new(),
        });
        let role = Role {
            shared: shared.clone(),
            routes: Arc::new(Routes::new(shared.clone(), routes)),
            listener,
        };
        let actor = root.supervise("gateway", move || (role.clone(), ())).await?;
        shared.handle.get_or_init(|| Handle::local(actor));
        Ok(Self(shared))
    }

    pub fn service(&self) -> GatewayServer<Service> {
        GatewayServer::new(Service(self.0.own_handle().clone()))
    }

    /// Takes no more requests, and lets those in flight finish until `patience_ends`. The rest are
    /// then stopped, settled and answered.
    pub async fn shutdown(&self, patience_ends: impl Future<Output = ()>) {
        let Shared { closing, tasks, switchboard, .. } = &*self.0;
        closing.cancel();
        tasks.close();
        tokio::select! {
            () = tasks.wait() => return,
            () = patience_ends => switchboard.stop_all(&Cause::shutting_down()),
        }
        let _ = tokio::time::timeout(SETTLING, tasks.wait()).await;
    }
}

#[derive(Clone)]
struct Role {
    shared: Arc<Shared>,
    routes: Arc<Routes>,
    listener: Listener,
}

impl Actor for Role {
    type Msg = Delivery;
    type State = AbortOnDropHandle<()>;
    type Arguments = ();

    async fn pre_start(
        &self,
        myself: ActorRef<Delivery>,
        (): (),
    ) -> Result<Self::State, ActorProcessingErr> {
        let Self { shared, routes, listener } = self.clone();
        let probes = shared.probes.clone();
        let handler = move |request, peer| {
            // A client that kept its connection would find it closing just as it sent a request.
            let is_last = probes.is_draining();
            routes.clone().serve(request, peer).map(move |mut response| {
                if is_last {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        };
        let accepting = AbortOnDropHandle::new(tokio::spawn(listener.serve(
            handler,
            shared.closing.clone(),
            shared.tasks.clone(),
        )));
        Ok(AbortOnDropHandle::new(tokio::spawn(async move {
            if accepting.await.is_err() {
                myself.stop(Some("the accept loop panicked".into()));
            }
        })))
    }

    async fn handle(
        &self,
        _: ActorRef<Delivery>,
        delivery: Delivery,
        _: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        fail_point("in_gateway");
        let shared = self.shared.clone();
        // A signal that resumes a call waits for it, which the actor must not.
        tokio::spawn(async move {
            let Delivery { sender, signal, receipt, permit } = delivery;
            let _ = receipt.send(shared.switchboard.deliver(&sender, signal).await);
            drop(permit);
        });
        Ok(())
    }
}

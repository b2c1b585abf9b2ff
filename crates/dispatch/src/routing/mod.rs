//! Takes work to the right worker of a cluster: a session's to its owner, and the rest to this node
//! if it can do it. Workers are tried until one accepts, and only then is the work sent, once.

mod offers;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use futures::future::{OptionFuture, join_all};
use serde_json::Value;
use tokio::time::Instant;
use tollgate_catalog::{Catalog, Source};
use tollgate_cluster::{Cluster, NodeRole, Place, PlaceError, Unavailable};
use tollgate_connector::Definition;
use tollgate_ledger::Hold;
use tollgate_model::{AccountId, NodeId, WorkspaceId};
use tollgate_store::Documents;

pub use self::offers::Offer;
use self::offers::{Need, Offers};
use crate::grpc::{Opened, Remote};
use crate::{
    Cause, Chore, ChoreError, Chunks, ConnectorRef, Ending, Execute, Host, Job, Line, Origin, Pass,
    Refusal, Relay, Settled, Stop, Target, Transfer, TransferError, Transferred,
};

/// How long work waits for a worker to accept it.
const PATIENCE: Duration = Duration::from_secs(4);
/// How long it waits when none has room, or the session's own has fallen silent.
const NEWS: Duration = Duration::from_millis(700);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
const NO_WORKER: &str = "no worker that can do this is running and has room";

#[derive(Clone)]
pub struct Dispatcher {
    cluster: Cluster,
    catalog: Catalog,
    own: Option<Arc<dyn Host>>,
    offers: Arc<Offers>,
}

/// A worker that has accepted.
enum Reached<'a> {
    Here(&'a dyn Host, Option<Pass>),
    There(Box<Opened>),
}

impl Dispatcher {
    /// Call it before the node joins. It keeps the catalog's built-in tools to what workers offer.
    pub async fn start(
        node: NodeId,
        cluster: Cluster,
        catalog: Catalog,
        documents: Arc<dyn Documents>,
        own: Option<(Arc<dyn Host>, Offer)>,
    ) -> Result<Self, Unavailable> {
        let (own, offer) = own.unzip();
        let offers = Offers::publish(node, offer, documents).await?;
        let listed = offers.at_start(&cluster).await?;
        catalog.set_builtins(listed.clone()).await;
        tokio::spawn(Offers::follow(
            Arc::downgrade(&offers),
            cluster.clone(),
            catalog.clone(),
            listed,
        ));
        Ok(Self { cluster, catalog, own, offers })
    }

    /// For a node that is leaving.
    pub async fn withdraw(&self) {
        if let Err(error) = self.offers.withdraw().await {
            tracing::debug!(%error, "this worker's offer stays in the database, unread");
        }
    }

    /// This node, if it can do work that has no session and is not on its way out.
    fn here(&self, need: Need<'_>) -> Option<&dyn Host> {
        self.able_here(need).filter(|_| !self.cluster.is_draining())
    }

    fn able_here(&self, need: Need<'_>) -> Option<&dyn Host> {
        self.own.as_deref().filter(|_| self.offers.own.as_ref().is_some_and(|own| own.meets(need)))
    }

    fn any_worker(&self, need: Need<'_>) -> Option<Place> {
        let last_resort = || self.able_here(need).map(|_| Place::Here);
        self.cluster.any_executor(|id| self.offers.is_met_by(id, need)).or_else(last_resort)
    }

    async fn reach(
        &self,
        session: Option<&WorkspaceId>,
        need: Need<'_>,
        stop: &Stop,
    ) -> Result<Reached<'_>, Cause> {
        if let (None, Some(own)) = (session, self.here(need)) {
            return Ok(Reached::Here(own, None));
        }
        // Boxed, to keep the future small for the calls that stay here.
        Box::pin(async {
            tokio::select! {
                reached = self.search(session, need) => reached,
                cause = stop.ordered() => Err(cause),
            }
        })
        .await
    }

    async fn search(
        &self,
        session: Option<&WorkspaceId>,
        need: Need<'_>,
    ) -> Result<Reached<'_>, Cause> {
        let busy = |why: &str| Cause::Busy {
            message: format!("Nothing was run, because {why}. Try again shortly"),
        };
        let digest = session.map(WorkspaceId::digest);
        let (mut deadline, mut pause) = (Instant::now() + PATIENCE, FIRST_PAUSE);
        loop {
            let asked = Instant::now();
            let place = match &digest {
                Some(digest) => self.locate(digest, need).await,
                None => self.any_worker(need).ok_or(PlaceError::Full),
            };
            let refusal = match place {
                Ok(place) => match self.knock(place, session).await {
                    Ok(reached) => return Ok(reached),
                    Err(Refusal::Unavailable(why)) => why,
                    Err(Refusal::Elsewhere) => {
                        // A worker that is handing the session over answers once it has saved it.
                        deadline += asked.elapsed();
                        Refusal::Elsewhere.to_string()
                    }
                },
                Err(error) => {
                    // Only a worker that has just joined could help, and news of that comes soon.
                    (deadline, pause) = (deadline.min(asked + NEWS), LONGEST_PAUSE);
                    match error {
                        PlaceError::Full => NO_WORKER.into(),
                        PlaceError::Unavailable(_) => "the session's worker does not answer".into(),
                    }
                }
            };
            if let Some(digest) = &digest {
                self.cluster.forget(digest);
            }
            if Instant::now() + pause >= deadline {
                return Err(busy(&refusal));
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// A session stays where it starts, so it starts where a later call could have a sandbox.
    async fn locate(&self, digest: &str, need: Need<'_>) -> Result<Place, PlaceError> {
        let can = |id: &str, need| self.offers.is_met_by(id, need);
        let is_able = |id: &str| {
            can(id, need) && (can(id, Need::Sandbox) || !self.offers.is_met(Need::Sandbox))
        };
        self.cluster.locate(digest, is_able).await
    }

    async fn knock(
        &self,
        place: Place,
        session: Option<&WorkspaceId>,
    ) -> Result<Reached<'_>, Refusal> {
        match (place, self.own.as_deref()) {
            (Place::There(node), _) => Ok(Reached::There(Remote(node).open(session).await?.into())),
            (Place::Here, Some(own)) => {
                let pass = OptionFuture::from(session.map(|workspace| own.claim(workspace))).await;
                Ok(Reached::Here(own, pass.transpose()?))
            }
            (Place::Here, None) => Err(Refusal::Elsewhere),
        }
    }

    fn need_of_connector(&self, origin: &Origin, connector: &ConnectorRef) -> Need<'static> {
        let snapshot = self.catalog.snapshot();
        let stored = snapshot.connector(origin.account.as_str(), connector.name.as_str());
        stored.map_or(Need::Nothing, |stored| need_of_definition(&stored.definition))
    }

    async fn ask_one(&self, chore: Chore, need: Need<'_>) -> Result<Value, ChoreError> {
        match self.reach(None, need, &Stop::default()).await {
            Ok(Reached::Here(own, _)) => own.chore(chore).await,
            Ok(Reached::There(opened)) => opened.node.chore(&chore).await,
            Err(_) => Err(ChoreError::Unavailable(NO_WORKER.into())),
        }
    }

    async fn ask_all(&self, chore: &Chore) -> Vec<Result<Value, ChoreError>> {
        let others: Vec<_> =
            self.cluster.peers(NodeRole::Executor).into_iter().map(Remote).collect();
        let own = self.own.iter().map(|own| own.chore(chore.clone()));
        join_all(own.chain(others.iter().map(|other| other.chore(chore).boxed()))).await
    }
}

fn need_of_definition(definition: &Definition) -> Need<'static> {
    if matches!(definition, Definition::Stdio(_)) { Need::Sandbox } else { Need::Nothing }
}

#[async_trait]
impl Execute for Dispatcher {
    fn call(&self, job: Job, hold: Hold, line: Line) -> BoxFuture<'_, Settled> {
        Box::pin(async move {
            let need = match &job.target {
                Target::Builtin(capability) => Need::Builtin(capability, &job.tool.spec.name),
                Target::Connector(connector) => self.need_of_connector(&job.origin, connector),
                Target::Plugin { .. } if job.tool.needs_workspace => Need::Sandbox,
                Target::Plugin { .. } => Need::Nothing,
            };
            match self.reach(job.session(), need, &line.stop).await {
                Ok(Reached::Here(own, _pass)) => own.call(job, hold, line).await,
                Ok(Reached::There(opened)) => opened.call(job, hold, line).boxed().await,
                Err(cause) => Settled::unstarted(hold, cause).await,
            }
        })
    }

    fn is_full_for(&self, account: &AccountId, tool: &Source) -> bool {
        self.own.as_ref().is_some_and(|own| own.is_full_for(account, tool))
    }

    async fn relay(&self, relay: Relay, line: Line) -> Ending {
        let need = self.need_of_connector(&relay.origin, &relay.connector);
        match self.reach(None, need, &line.stop).await {
            Ok(Reached::Here(own, _)) => own.relay(relay, line).await,
            Ok(Reached::There(opened)) => opened.relay(relay, line).await,
            Err(cause) => Ending::failed(cause, false),
        }
    }

    async fn transfer(
        &self,
        transfer: Transfer,
        content: Chunks,
    ) -> Result<Transferred, TransferError> {
        match self.reach(Some(&transfer.workspace), Need::Sandbox, &Stop::default()).await? {
            Reached::Here(own, _pass) => own.transfer(transfer, content).await,
            Reached::There(opened) => opened.transfer(transfer, content).await,
        }
    }

    async fn chore(&self, chore: Chore) -> Result<Value, ChoreError> {
        match &chore {
            Chore::InspectConnector { definition, .. } => {
                let need = need_of_definition(definition);
                self.ask_one(chore, need).await
            }
            Chore::InspectPlugin { .. } => self.ask_one(chore, Need::Nothing).await,
            Chore::PurgeAccount(_) => {
                let done: Result<Vec<_>, _> = self.ask_all(&chore).await.into_iter().collect();
                done?.pop().ok_or_else(|| ChoreError::Unavailable(NO_WORKER.into()))
            }
            // A worker that does not answer is about to lose its sessions.
            Chore::ListSessions(_) => {
                let lists = self.ask_all(&chore).await;
                Ok(lists.iter().flatten().filter_map(Value::as_array).flatten().cloned().collect())
            }
            Chore::StopSession(_) => {
                let answers = self.ask_all(&chore).await;
                match answers.contains(&Ok(true.into())) {
                    true => Ok(true.into()),
                    false => answers.into_iter().find(Result::is_err).unwrap_or(Ok(false.into())),
                }
            }
        }
    }
}

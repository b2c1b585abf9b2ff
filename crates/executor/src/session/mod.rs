//! Sessions and runs: the supervisor tree under the executor, and its handle.

mod actor;
pub(crate) mod berth;
mod history;
mod registry;
mod run;
mod saving;
#[cfg(test)]
mod simulation;
mod steward;
mod tenure;

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio_util::task::task_tracker::TaskTrackerToken;
use tollgate_catalog::Catalog;
use tollgate_cluster::{Slot, StartError, Supervisor};
use tollgate_dispatch::{Cause, Job, Pass, Refusal, Stop};
use tollgate_model::{AccountId, RunId, WorkspaceId};
use tollgate_sandbox::Sandboxes;
use tollgate_saves::Custody;
use tollgate_store::Documents;
use tollgate_telemetry::metrics;

use self::berth::{Berth, Use};
use self::registry::{Message, Registry};
pub use self::tenure::InCluster;
use self::tenure::{Stay, Tenures};
use crate::tools::connectors::Connectors;

/// The calls that may wait in the mailboxes of the executor, its sessions and their runs.
const MAX_ENTERING: usize = 16_384;

/// A call's place in its session. Its owner, a run or the session, waits until it is dropped.
pub(crate) struct Place {
    pub berth: Use,
    pub run: Option<RunId>,
    /// The owner's order to stop.
    pub stop: Stop,
    _owned: TaskTrackerToken,
    /// Only in a cluster.
    stay: Option<Stay>,
    /// Only in a cluster, and for work that uses them.
    files: Option<Arc<Custody>>,
}

/// A call on its way down the tree.
struct Entry {
    run: Option<RunId>,
    stay: Option<Stay>,
    admit: oneshot::Sender<Result<Place, Cause>>,
    _room: OwnedSemaphorePermit,
}

impl Entry {
    fn refuse(self, cause: Cause) {
        let _ = self.admit.send(Err(cause));
    }
}

/// The calls of one session or run. They are stopped if their owner dies.
#[derive(Default)]
struct Calls {
    stop: Stop,
    in_flight: tokio_util::task::TaskTracker,
}

impl Calls {
    fn admit(&self, entry: Entry, berth: Use) {
        if let Some(stay) = &entry.stay {
            stay.is_in(berth.downgrade());
        }
        let place = Place {
            berth,
            run: entry.run,
            stop: self.stop.clone(),
            _owned: self.in_flight.token(),
            stay: entry.stay,
            files: None,
        };
        let _ = entry.admit.send(self.stop.cause().cloned().map_or(Ok(place), Err));
    }

    /// Returns when every call has ended.
    async fn end(&self, cause: Cause) {
        self.stop.order(cause);
        self.in_flight.close();
        self.in_flight.wait().await;
    }
}

impl Drop for Calls {
    fn drop(&mut self) {
        self.stop.order(restarted());
    }
}

fn account_deleted() -> Cause {
    Cause::broke("account_deleted", "The account was deleted")
}

fn restarted() -> Cause {
    Cause::broke("session_restarted", "The call's session was restarted")
}

#[derive(Clone)]
pub(crate) struct Sessions {
    registry: Slot<Message>,
    room: Arc<Semaphore>,
    documents: Arc<dyn Documents>,
    /// Only in a cluster.
    tenures: Option<Arc<Tenures>>,
}

impl Sessions {
    pub async fn start(
        root: &Supervisor,
        catalog: Catalog,
        documents: Arc<dyn Documents>,
        connectors: Connectors,
        cluster: Option<(InCluster, Option<Sandboxes>)>,
    ) -> Result<Self, StartError> {
        let registry =
            Registry { catalog: catalog.clone(), documents: documents.clone(), connectors };
        let registry = root.supervise("executor", move || (registry.clone(), ())).await?;
        let tenures = cluster.map(|(cluster, sandboxes)| {
            Tenures::new(cluster, sandboxes, catalog, registry.clone())
        });
        Ok(Self { registry, room: Arc::new(Semaphore::new(MAX_ENTERING)), documents, tenures })
    }

    /// Makes this node the session's owner, and keeps it so for as long as the pass lives.
    pub async fn claim(&self, workspace: &WorkspaceId) -> Result<Pass, Refusal> {
        match &self.tenures {
            Some(tenures) => Ok(Box::new(tenures.claim(workspace).await?)),
            None => Ok(Box::new(())),
        }
    }

    /// Waits until a draining node has given up every session.
    pub async fn handed_over(&self) {
        if let Some(tenures) = &self.tenures {
            tenures.ended().await;
        }
    }

    /// Enters a session, and waits until its files are on this node.
    pub async fn enter(
        &self,
        workspace: &WorkspaceId,
        run: Option<&RunId>,
    ) -> Result<Place, Cause> {
        let mut place = self.enter_without_files(workspace, run).await?;
        if let Some(stay) = place.stay.clone() {
            place.files = Box::pin(stay.files()).await?;
        }
        Ok(place)
    }

    /// Enters for a call, which may be there only for its run.
    pub async fn enter_for(&self, job: &Job, workspace: &WorkspaceId) -> Result<Place, Cause> {
        match job.tool.needs_workspace {
            true => self.enter(workspace, job.run.as_ref()).await,
            false => self.enter_without_files(workspace, job.run.as_ref()).await,
        }
    }

    /// Arrival here decides the order of runs. A call of a new run is admitted only when all that
    /// the old run started is dead.
    async fn enter_without_files(
        &self,
        workspace: &WorkspaceId,
        run: Option<&RunId>,
    ) -> Result<Place, Cause> {
        let room = self.room.clone().try_acquire_owned().map_err(|_| {
            metrics::queue_refused("sessions");
            Cause::Busy { message: "Too many calls are waiting for their sessions".into() }
        })?;
        let stay = self.tenures.as_ref().map(|tenures| tenures.enter(workspace)).transpose()?;
        self.ask(|admit| {
            Message::Enter(workspace.clone(), Entry { run: run.cloned(), stay, admit, _room: room })
        })
        .await?
    }

    pub async fn list(&self) -> Result<Vec<Arc<Berth>>, Cause> {
        self.ask(Message::List).await
    }

    /// Stops the calls and sandboxes of the sessions that match, and says how many there were.
    pub async fn close(
        &self,
        matches: impl Fn(&WorkspaceId) -> bool + Send + 'static,
        cause: Cause,
    ) -> Result<usize, Cause> {
        let closing =
            self.ask(|reply| Message::Close { matches: Box::new(matches), cause, reply }).await?;
        Ok(futures::future::join_all(closing).await.len())
    }

    /// Closes an account's sessions, and forgets its runs and its saved files.
    pub async fn purge(&self, account: &AccountId) -> Result<(), Cause> {
        let own = account.clone();
        self.close(move |workspace| workspace.account == own, account_deleted()).await?;
        if let Some(tenures) = &self.tenures {
            tenures.purge(account).await?;
        }
        history::forget(&*self.documents, account).await
    }

    async fn ask<T>(
        &self,
        message: impl FnOnce(oneshot::Sender<T>) -> Message,
    ) -> Result<T, Cause> {
        let (reply, replied) = oneshot::channel();
        let _ = self.registry.ready().await.cast(message(reply));
        replied.await.map_err(|_| restarted())
    }
}

//! The root of a node's actors. It restarts a child that exits, with backoff, and gives up when
//! that keeps happening, so that the process can exit and be started afresh.

use std::future::Future;
use std::pin::Pin;
use std::time::Duration;

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr, SupervisionEvent};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use crate::Slot;

const FIRST_BACKOFF: Duration = Duration::from_millis(10);
/// The pauses double, so these restarts take about ten seconds in all.
const MAX_RESTARTS: u32 = 10;
/// A child that has run this long has its earlier failures forgotten.
const HEALTHY_AFTER: Duration = Duration::from_secs(30);
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
#[error("the {name} could not start: {reason}")]
pub struct StartError {
    pub name: &'static str,
    pub reason: String,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("the {name} failed again after {MAX_RESTARTS} restarts in a row: {reason}")]
pub struct GaveUp {
    pub name: &'static str,
    pub reason: String,
}

#[derive(Clone)]
pub struct Supervisor {
    root: ActorRef<Order>,
    gave_up: watch::Receiver<Option<GaveUp>>,
}

impl Supervisor {
    pub async fn start() -> Self {
        let (give_up, gave_up) = watch::channel(None);
        let (root, _) = Actor::spawn(None, Root { give_up }, ())
            .await
            .expect("an unnamed actor that loads nothing always starts");
        Self { root, gave_up }
    }

    /// Starts the actor that `make` describes, and again whenever it exits. The actor loads its
    /// state in `pre_start`, which must not call this supervisor.
    pub async fn supervise<A: Actor>(
        &self,
        name: &'static str,
        make: impl Fn() -> (A, A::Arguments) + Send + 'static,
    ) -> Result<Slot<A::Msg>, StartError> {
        let slot = Slot::empty();
        let filled = slot.clone();
        let spawn: Spawn = Box::new(move |root| {
            let ((actor, arguments), slot) = (make(), filled.clone());
            Box::pin(async move {
                let (actor, _) = Actor::spawn_linked(None, actor, arguments, root).await?;
                slot.fill(actor.clone());
                Ok(actor.get_cell())
            })
        });
        let (reply, started) = oneshot::channel();
        let _ = self.root.send_message(Order::Adopt { name, spawn, reply });
        let started = started.await.unwrap_or_else(|_| Err("the node is shutting down".into()));
        started.map(|()| slot).map_err(|reason| StartError { name, reason })
    }

    /// Resolves when a child cannot be kept running. The process should then exit.
    pub async fn failed(&self) -> GaveUp {
        let mut gave_up = self.gave_up.clone();
        let failure = gave_up.wait_for(Option::is_some).await.ok().and_then(|seen| seen.clone());
        match failure {
            Some(failure) => failure,
            None => std::future::pending().await,
        }
    }

    /// Stops the children, the last started first.
    pub async fn shutdown(&self) {
        // An error means that it has stopped already.
        let _ = self.root.stop_and_wait(None, None).await;
    }
}

type Spawning = Pin<Box<dyn Future<Output = Result<ActorCell, SpawnErr>> + Send>>;
type Spawn = Box<dyn Fn(ActorCell) -> Spawning + Send>;

enum Order {
    Adopt { name: &'static str, spawn: Spawn, reply: oneshot::Sender<Result<(), String>> },
    Restart(usize),
}

struct Child {
    name: &'static str,
    spawn: Spawn,
    cell: ActorCell,
    started: Instant,
    restarts: u32,
}

struct Root {
    give_up: watch::Sender<Option<GaveUp>>,
}

impl Root {
    fn exited(&self, myself: &ActorRef<Order>, index: usize, child: &mut Child, reason: String) {
        if child.started.elapsed() >= HEALTHY_AFTER {
            child.restarts = 0;
        }
        if child.restarts == MAX_RESTARTS {
            self.give_up.send_replace(Some(GaveUp { name: child.name, reason }));
            return;
        }
        tracing::error!(actor = child.name, reason, "an actor failed and will be restarted");
        tollgate_telemetry::metrics::actor_restarted(child.name);
        myself.send_after(FIRST_BACKOFF * (1 << child.restarts), move || Order::Restart(index));
        child.restarts += 1;
    }
}

impl Actor for Root {
    type Msg = Order;
    type State = Vec<Child>;
    type Arguments = ();

    async fn pre_start(
        &self,
        _: ActorRef<Order>,
        (): (),
    ) -> Result<Vec<Child>, ActorProcessingErr> {
        Ok(Vec::new())
    }

    async fn handle(
        &self,
        myself: ActorRef<Order>,
        order: Order,
        children: &mut Vec<Child>,
    ) -> Result<(), ActorProcessingErr> {
        match order {
            Order::Adopt { name, spawn, reply } => {
                let started = spawn(myself.get_cell()).await.map_err(cause).map(|cell| {
                    children.push(Child {
                        name,
                        spawn,
                        cell,
                        started: Instant::now(),
                        restarts: 0,
                    });
                });
                let _ = reply.send(started);
            }
            Order::Restart(index) => {
                let child = &mut children[index];
                let spawned = (child.spawn)(myself.get_cell()).await;
                child.started = Instant::now();
                match spawned {
                    Ok(cell) => child.cell = cell,
                    Err(error) => self.exited(&myself, index, child, cause(error)),
                }
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Order>,
        event: SupervisionEvent,
        children: &mut Vec<Child>,
    ) -> Result<(), ActorProcessingErr> {
        let (cell, reason) = match event {
            SupervisionEvent::ActorFailed(cell, error) => (cell, error.to_string()),
            SupervisionEvent::ActorTerminated(cell, _, reason) => {
                (cell, reason.unwrap_or_else(|| "it stopped".into()))
            }
            _ => return Ok(()),
        };
        if let Some(index) = children.iter().position(|child| child.cell.get_id() == cell.get_id())
        {
            self.exited(&myself, index, &mut children[index], reason);
        }
        Ok(())
    }

    async fn post_stop(
        &self,
        _: ActorRef<Order>,
        children: &mut Vec<Child>,
    ) -> Result<(), ActorProcessingErr> {
        while let Some(child) = children.pop() {
            // One that does not stop in time is killed along with this actor.
            let _ = child.cell.stop_and_wait(None, Some(STOP_TIMEOUT)).await;
        }
        Ok(())
    }
}

fn cause(error: SpawnErr) -> String {
    match error {
        SpawnErr::StartupFailed(cause) => cause.to_string(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    /// Counts its starts, fails those from `fails_from` on, and panics at any message.
    struct Fragile {
        starts: Arc<AtomicU32>,
        fails_from: u32,
    }

    impl Actor for Fragile {
        type Msg = ();
        type State = ();
        type Arguments = ();

        async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Result<(), ActorProcessingErr> {
            let start = self.starts.fetch_add(1, Ordering::SeqCst);
            if start >= self.fails_from { Err("no disk".into()) } else { Ok(()) }
        }

        async fn handle(
            &self,
            _: ActorRef<()>,
            (): (),
            (): &mut (),
        ) -> Result<(), ActorProcessingErr> {
            panic!("asked to");
        }
    }

    async fn fragile(
        fails_from: u32,
    ) -> (Supervisor, Result<Slot<()>, StartError>, Arc<AtomicU32>) {
        let (root, starts) = (Supervisor::start().await, Arc::new(AtomicU32::new(0)));
        let counted = starts.clone();
        let make = move || (Fragile { starts: counted.clone(), fails_from }, ());
        let slot = root.supervise("ledger", make).await;
        (root, slot, starts)
    }

    #[tokio::test]
    async fn a_child_that_panics_is_replaced_until_shutdown() {
        let (root, slot, starts) = fragile(u32::MAX).await;
        let slot = slot.unwrap();
        let first = slot.ready().await;
        slot.send(()).unwrap();
        first.wait(None).await.unwrap();
        assert_ne!(slot.ready().await.get_id(), first.get_id());
        root.shutdown().await;
        assert!(slot.get().is_none() && slot.send(()).is_err());
        assert_eq!(starts.load(Ordering::SeqCst), 2);
    }

    #[tokio::test]
    async fn a_failed_first_start_is_the_callers_error() {
        let error = fragile(0).await.1.err().unwrap();
        assert_eq!(error.to_string(), "the ledger could not start: no disk");
    }

    #[tokio::test]
    async fn restarts_that_keep_failing_end_the_node() {
        let (root, slot, starts) = fragile(1).await;
        slot.unwrap().send(()).unwrap();
        assert_eq!(root.failed().await.reason, "no disk");
        assert_eq!(starts.load(Ordering::SeqCst), 1 + MAX_RESTARTS);
    }
}

//! A session's time on this node of a cluster, from taking its lease to giving that up. Each has a
//! task, its steward, which ends it when it is idle, the node drains, or the lease is lost.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;
use tollgate_cluster::{AcquireError, Cluster, SessionLease, Slot};
use tollgate_dispatch::{Cause, Refusal};
use tollgate_model::WorkspaceId;
use tollgate_store::Change;

use super::berth::Berth;
use super::registry::Message;

const TICK: Duration = Duration::from_secs(2);
/// How long after its last call a session with no sandbox stays.
const LINGER: Duration = Duration::from_secs(30);
/// How long new calls are held back so that a draining node's session can move between two calls.
/// If one runs on for longer, they are served here after all.
const LULL: Duration = Duration::from_secs(1);

pub(super) struct Tenures {
    cluster: Cluster,
    registry: Slot<Message>,
    live: DashMap<WorkspaceId, Arc<Tenure>>,
    stewards: TaskTracker,
}

struct Tenure {
    workspace: WorkspaceId,
    door: watch::Sender<Door>,
    fence: OnceLock<Change>,
    berth: Mutex<Weak<Berth>>,
}

struct Door {
    phase: Phase,
    stays: u32,
    last_used: Instant,
}

#[derive(Clone, PartialEq)]
enum Phase {
    /// Claims wait: for the lease, or for a lull.
    Waiting,
    Open,
    /// Claims wait for the end, and nothing more enters.
    Shut,
    /// With the reason, if it never had the lease.
    Ended(Option<Refusal>),
}

/// Keeps a tenure from ending, unless its lease is lost.
pub(super) struct Stay(Arc<Tenure>);

impl Stay {
    /// A commit that includes this fails once the session has another owner.
    pub fn fence(&self) -> Change {
        self.0.fence.get().expect("a tenure opens only with its lease").clone()
    }

    pub fn is_in(&self, berth: Weak<Berth>) {
        *self.0.berth.lock() = berth;
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        self.0.door.send_if_modified(|door| {
            door.stays -= 1;
            door.last_used = Instant::now();
            door.stays == 0 && door.phase != Phase::Open
        });
    }
}

impl Tenures {
    pub fn new(cluster: Cluster, registry: Slot<Message>) -> Arc<Self> {
        Arc::new(Self { cluster, registry, live: DashMap::new(), stewards: TaskTracker::new() })
    }

    pub async fn claim(self: &Arc<Self>, workspace: &WorkspaceId) -> Result<Stay, Refusal> {
        loop {
            let tenure =
                self.live.entry(workspace.clone()).or_insert_with(|| self.begin(workspace)).clone();
            if let Some(stay) = tenure.stay_if(|door| door.phase == Phase::Open) {
                return Ok(stay);
            }
            let mut door = tenure.door.subscribe();
            let door =
                door.wait_for(|door| matches!(door.phase, Phase::Open | Phase::Ended(_))).await;
            if let Ok(Phase::Ended(Some(refusal))) = door.map(|door| door.phase.clone()) {
                return Err(refusal);
            }
        }
    }

    /// For work whose sender has a claim, and which therefore must not wait for a lull.
    pub fn enter(&self, workspace: &WorkspaceId) -> Result<Stay, Cause> {
        let is_claimed = |door: &Door| {
            door.phase == Phase::Open || (door.phase == Phase::Waiting && door.stays > 0)
        };
        let stay = self.live.get(workspace).and_then(|tenure| tenure.stay_if(is_claimed));
        stay.ok_or_else(|| Cause::Busy { message: "The session has just moved. Try again".into() })
    }

    pub async fn ended(&self) {
        self.stewards.close();
        self.stewards.wait().await;
    }

    fn begin(self: &Arc<Self>, workspace: &WorkspaceId) -> Arc<Tenure> {
        let door =
            watch::Sender::new(Door { phase: Phase::Waiting, stays: 0, last_used: Instant::now() });
        let (fence, berth) = Default::default();
        let tenure = Arc::new(Tenure { workspace: workspace.clone(), door, fence, berth });
        let mut end = End { tenures: self.clone(), tenure: tenure.clone(), refusal: None };
        self.stewards.spawn(async move { end.serve().await });
        tenure
    }

    async fn steward(&self, tenure: &Tenure, lease: SessionLease) {
        tenure.fence.get_or_init(|| lease.fence());
        tenure.set(Phase::Open);
        tokio::select! {
            biased;
            () = lease.lost() => return self.evict(tenure, Cause::broke("session_moved", "This worker lost touch with the cluster, and the session has moved")).await,
            () = self.until_vacant(tenure) => {}
        }
        self.close(tenure, Cause::shutting_down()).await;
        if let Err(error) = lease.release().await {
            tracing::warn!(%error, "a session stays placed on this node");
        }
    }

    /// Returns with the door shut and nobody inside.
    async fn until_vacant(&self, tenure: &Tenure) {
        loop {
            tokio::select! {
                () = sleep(TICK) => if !tenure.has_sandbox() && tenure.shut_if_idle_for(LINGER) {
                    return;
                },
                () = self.cluster.draining() => {
                    tenure.set(Phase::Waiting);
                    if tenure.is_vacant_within(LULL).await && tenure.shut_if_idle_for(Duration::ZERO) {
                        return;
                    }
                    tenure.set(Phase::Open);
                    sleep(LULL / 4).await;
                }
            }
        }
    }

    /// Stops all that the session has. A call that was on its way in needs telling too.
    async fn evict(&self, tenure: &Tenure, cause: Cause) {
        tenure.set(Phase::Shut);
        loop {
            let is_vacant = tenure.door.borrow().stays == 0;
            self.close(tenure, cause.clone()).await;
            if is_vacant {
                return;
            }
            tenure.is_vacant_within(LULL / 10).await;
        }
    }

    /// Stops its calls and its sandbox, and has it forget its runs: others may add to those.
    async fn close(&self, tenure: &Tenure, cause: Cause) {
        let (closed, closing) = oneshot::channel();
        let _ = self.registry.ready().await.cast(Message::CloseOne(
            tenure.workspace.clone(),
            cause,
            closed,
        ));
        let _ = closing.await;
    }
}

/// Ends a tenure when it is dropped, so that no claim waits on a steward that has panicked.
struct End {
    tenures: Arc<Tenures>,
    tenure: Arc<Tenure>,
    refusal: Option<Refusal>,
}

impl End {
    async fn serve(&mut self) {
        match self.tenures.cluster.acquire(&self.tenure.workspace.digest()).await {
            Ok(lease) => self.tenures.steward(&self.tenure, lease).await,
            Err(AcquireError::Elsewhere) => self.refusal = Some(Refusal::Elsewhere),
            Err(error) => self.refusal = Some(Refusal::Unavailable(error.to_string())),
        }
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.tenures.live.remove(&self.tenure.workspace);
        self.tenure.set(Phase::Ended(self.refusal.take()));
    }
}

impl Tenure {
    fn set(&self, phase: Phase) {
        self.door.send_modify(|door| door.phase = phase);
    }

    fn stay_if(self: &Arc<Self>, may_enter: impl FnOnce(&Door) -> bool) -> Option<Stay> {
        let mut has_entered = false;
        self.door.send_if_modified(|door| {
            has_entered = may_enter(door);
            door.stays += u32::from(has_entered);
            false
        });
        has_entered.then(|| Stay(self.clone()))
    }

    fn shut_if_idle_for(&self, time: Duration) -> bool {
        self.door.send_if_modified(|door| {
            let is_idle = door.stays == 0 && door.last_used.elapsed() >= time;
            if is_idle {
                door.phase = Phase::Shut;
            }
            is_idle
        })
    }

    async fn is_vacant_within(&self, time: Duration) -> bool {
        timeout(time, self.door.subscribe().wait_for(|door| door.stays == 0)).await.is_ok()
    }

    fn has_sandbox(&self) -> bool {
        self.berth.lock().upgrade().is_some_and(|berth| berth.has_sandbox())
    }
}

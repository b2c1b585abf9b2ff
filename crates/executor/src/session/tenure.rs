//! A session's time on this node of a cluster, from taking its lease to giving that up. Work is
//! counted in and out, so that a session moves only between calls.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tollgate_catalog::Catalog;
use tollgate_cluster::{Cluster, Slot};
use tollgate_dispatch::{Cause, Refusal};
use tollgate_model::{AccountId, WorkspaceId};
use tollgate_sandbox::Sandboxes;
use tollgate_saves::{Custody, Saves};
use tollgate_store::{Change, Version};

use super::berth::Berth;
use super::registry::Message;
use super::steward::Steward;

/// What a worker has only in a cluster.
pub struct InCluster {
    pub cluster: Cluster,
    pub saves: Saves,
}

pub(super) struct Tenures {
    pub cluster: Cluster,
    pub saves: Saves,
    pub sandboxes: Option<Sandboxes>,
    pub catalog: Catalog,
    pub registry: Slot<Message>,
    live: DashMap<WorkspaceId, Arc<Tenure>>,
    stewards: TaskTracker,
}

pub(super) struct Tenure {
    pub tenures: Arc<Tenures>,
    pub workspace: WorkspaceId,
    /// Its fence and its epoch.
    pub lease: OnceLock<(Change, Version)>,
    /// From the first call that needs them.
    pub files: OnceCell<Arc<Custody>>,
    /// Its account is being deleted.
    pub purged: CancellationToken,
    door: watch::Sender<Door>,
    berth: Mutex<Weak<Berth>>,
}

struct Door {
    phase: Phase,
    stays: u32,
    last_used: Instant,
}

#[derive(Clone, PartialEq)]
pub(super) enum Phase {
    /// Claims wait: for the lease, or for a lull.
    Waiting,
    Open,
    /// Claims wait for the end, and nothing more enters.
    Shut,
    /// With the reason, if it never had the lease.
    Ended(Option<Refusal>),
}

/// Keeps a tenure from ending, unless its lease is lost.
pub(super) struct Stay {
    pub tenure: Arc<Tenure>,
}

impl Stay {
    pub fn lease(&self) -> &(Change, Version) {
        self.tenure.lease.get().expect("a tenure opens only with its lease")
    }

    /// A commit that includes this fails once the session has another owner.
    pub fn fence(&self) -> Change {
        self.lease().0.clone()
    }

    pub fn is_in(&self, berth: Weak<Berth>) {
        *self.tenure.berth.lock() = berth;
    }
}

impl Clone for Stay {
    fn clone(&self) -> Self {
        self.tenure.stay_if(|_| true).expect("it may always enter")
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        self.tenure.door.send_if_modified(|door| {
            door.stays -= 1;
            door.last_used = Instant::now();
            door.stays == 0 && door.phase != Phase::Open
        });
    }
}

impl Tenures {
    pub fn new(
        InCluster { cluster, saves }: InCluster,
        sandboxes: Option<Sandboxes>,
        catalog: Catalog,
        registry: Slot<Message>,
    ) -> Arc<Self> {
        let (live, stewards) = Default::default();
        Arc::new(Self { cluster, saves, sandboxes, catalog, registry, live, stewards })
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

    /// Ends the account's tenures unsaved, and removes what was saved.
    pub async fn purge(&self, account: &AccountId) -> Result<(), Cause> {
        let own = self.live.iter().filter(|tenure| tenure.workspace.account == *account);
        let own: Vec<_> = own.map(|tenure| tenure.clone()).collect();
        own.iter().for_each(|tenure| tenure.purged.cancel());
        for tenure in own {
            let _ = tenure
                .door
                .subscribe()
                .wait_for(|door| matches!(door.phase, Phase::Ended(_)))
                .await;
        }
        self.saves.purge(account).await.map_err(|error| Cause::Busy { message: error.to_string() })
    }

    fn begin(self: &Arc<Self>, workspace: &WorkspaceId) -> Arc<Tenure> {
        let door =
            watch::Sender::new(Door { phase: Phase::Waiting, stays: 0, last_used: Instant::now() });
        let (lease, files, purged, berth) = Default::default();
        let (tenures, workspace) = (self.clone(), workspace.clone());
        let tenure = Arc::new(Tenure { tenures, workspace, lease, files, purged, door, berth });
        self.stewards.spawn(Steward::new(tenure.clone()).serve());
        tenure
    }
}

impl Tenure {
    pub fn set(&self, phase: Phase) {
        self.door.send_modify(|door| door.phase = phase);
    }

    pub fn end(&self, refusal: Option<Refusal>) {
        self.tenures.live.remove(&self.workspace);
        self.set(Phase::Ended(refusal));
    }

    fn stay_if(self: &Arc<Self>, may_enter: impl FnOnce(&Door) -> bool) -> Option<Stay> {
        let mut has_entered = false;
        self.door.send_if_modified(|door| {
            has_entered = may_enter(door);
            door.stays += u32::from(has_entered);
            false
        });
        has_entered.then(|| Stay { tenure: self.clone() })
    }

    pub fn shut_if_idle_for(&self, time: Duration) -> bool {
        self.door.send_if_modified(|door| {
            let is_idle = door.stays == 0 && door.last_used.elapsed() >= time;
            if is_idle {
                door.phase = Phase::Shut;
            }
            is_idle
        })
    }

    pub async fn is_vacant_within(&self, time: Duration) -> bool {
        timeout(time, self.door.subscribe().wait_for(|door| door.stays == 0)).await.is_ok()
    }

    pub fn is_vacant(&self) -> bool {
        self.door.borrow().stays == 0
    }

    pub fn is_unused_since(&self, time: Instant) -> bool {
        let door = self.door.borrow();
        door.stays == 0 && door.last_used < time
    }

    pub fn berth(&self) -> Option<Arc<Berth>> {
        self.berth.lock().upgrade()
    }
}

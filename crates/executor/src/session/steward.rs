//! The task that holds one session's lease. It saves the session's files, and ends its tenure when
//! it is idle, the node drains, or the lease is lost.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::sleep;
use tollgate_cluster::{AcquireError, SessionLease, Unavailable};
use tollgate_dispatch::{Cause, Refusal};

use super::registry::Message;
use super::tenure::{Phase, Tenure};

const TICK: Duration = Duration::from_secs(2);
/// How long after its last call a session with no sandbox stays.
const LINGER: Duration = Duration::from_secs(30);
/// How long new calls are held back so that a draining node's session can move between two calls.
/// If one runs on for longer, they are served here after all.
const LULL: Duration = Duration::from_secs(1);

/// Ends the tenure when it is dropped, so that no claim waits on a steward that has panicked.
pub(super) struct Steward {
    tenure: Arc<Tenure>,
    refusal: Option<Refusal>,
}

impl Drop for Steward {
    fn drop(&mut self) {
        self.tenure.end(self.refusal.take());
    }
}

impl Steward {
    pub fn new(tenure: Arc<Tenure>) -> Self {
        Self { tenure, refusal: None }
    }

    pub async fn serve(mut self) {
        match self.tenure.tenures.cluster.acquire(&self.tenure.workspace.digest()).await {
            Ok(lease) => self.hold(lease).await,
            Err(AcquireError::Elsewhere) => self.refusal = Some(Refusal::Elsewhere),
            Err(error) => self.refusal = Some(Refusal::Unavailable(error.to_string())),
        }
    }

    async fn hold(&self, lease: SessionLease) {
        let tenure = &self.tenure;
        tenure.lease.get_or_init(|| (lease.fence(), lease.epoch()));
        tenure.set(Phase::Open);
        let given_up = tokio::select! {
            biased;
            () = lease.lost() => {
                self.evict(Cause::broke("session_lost", "The session's worker lost touch with the cluster")).await;
                // If it was the database that went away, the newest files are still here.
                lease.park().await
            }
            () = tenure.purged.cancelled() => {
                self.evict(super::account_deleted()).await;
                lease.release().await
            }
            () = self.until_saved_and_shut() => self.give_up(lease).await,
        };
        if let Err(error) = given_up {
            tracing::info!(%error, "a session stays placed on this node");
        }
    }

    /// A session whose last save fails stays open, and is tried again.
    async fn until_saved_and_shut(&self) {
        loop {
            tokio::select! {
                () = self.until_shut() => {}
                never = self.tenure.keep_saving() => match never {},
            }
            self.close(Cause::shutting_down()).await;
            let Some(files) = self.tenure.files.get() else { return };
            let Err(error) = files.save_thoroughly().await else { return };
            tracing::warn!(%error, "a session stays on this node, because its files were not saved");
            self.tenure.set(Phase::Open);
            sleep(TICK).await;
        }
    }

    /// Returns with nobody inside.
    async fn until_shut(&self) {
        let tenure = &self.tenure;
        let has_sandbox = || tenure.berth().is_some_and(|berth| berth.has_sandbox());
        loop {
            tokio::select! {
                () = sleep(TICK) => if !has_sandbox() && tenure.shut_if_idle_for(LINGER) {
                    return;
                },
                () = tenure.tenures.cluster.draining() => {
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

    /// Where this disk may have the only copy of the files, the session is to come back here.
    async fn give_up(&self, lease: SessionLease) -> Result<(), Unavailable> {
        let tenures = &self.tenure.tenures;
        let mut is_free = tenures.sandboxes.is_none() || tenures.saves.has_bucket();
        if let Some(files) = self.tenure.files.get()
            && let Err(error) = files.release().await
        {
            tracing::warn!(%error, "a saved workspace was not tidied away");
            is_free = false;
        }
        if is_free { lease.release().await } else { lease.park().await }
    }

    /// Stops all that the session has. A call that was on its way in needs telling too.
    async fn evict(&self, cause: Cause) {
        self.tenure.set(Phase::Shut);
        loop {
            let is_vacant = self.tenure.is_vacant();
            self.close(cause.clone()).await;
            if is_vacant {
                return;
            }
            self.tenure.is_vacant_within(LULL / 10).await;
        }
    }

    /// Stops its calls and its sandbox, and has it forget its runs: others may add to those.
    async fn close(&self, cause: Cause) {
        let (closed, closing) = oneshot::channel();
        let close = Message::CloseOne(self.tenure.workspace.clone(), cause, closed);
        let _ = self.tenure.tenures.registry.ready().await.cast(close);
        let _ = closing.await;
    }
}

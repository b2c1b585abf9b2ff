//! The work started through one handle of a sandbox, which can be killed without touching the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::command::KILL_GRACE;

/// The latest epoch in which a worker was lost with its processes unaccounted for. Epochs count
/// from 1, and a new one begins each time that everything in the sandbox is killed.
#[derive(Default)]
pub(crate) struct Loss(AtomicU64);

impl Loss {
    pub fn record(&self, epoch: u64) {
        self.0.fetch_max(epoch, SeqCst);
    }

    pub fn epoch(&self) -> u64 {
        self.0.load(SeqCst)
    }
}

#[derive(Default)]
pub(crate) struct Scope {
    current: Mutex<Arc<Batch>>,
    /// A second kill must not return before the first has finished.
    killing: tokio::sync::Mutex<()>,
}

/// The work since the scope was last killed.
#[derive(Default)]
struct Batch {
    kill: CancellationToken,
    workers: TaskTracker,
    loss: Loss,
}

/// Held for as long as a worker may have processes of the scope.
pub(crate) struct Ticket {
    batch: Arc<Batch>,
    _counted: TaskTrackerToken,
}

impl Ticket {
    pub fn kill(&self) -> CancellationToken {
        self.batch.kill.clone()
    }

    pub fn lose(self, epoch: u64) {
        self.batch.loss.record(epoch);
    }
}

impl Scope {
    pub fn ticket(&self) -> Ticket {
        let batch = self.current.lock();
        Ticket { _counted: batch.workers.token(), batch: batch.clone() }
    }

    /// Has every worker of the scope kill its job. What they do not confirm is left to `fall_back`,
    /// with the epoch in which it was lost if that is known.
    pub async fn kill<F: Future>(&self, fall_back: impl FnOnce(Option<u64>) -> F) {
        let _killing = self.killing.lock().await;
        let batch = std::mem::take(&mut *self.current.lock());
        batch.kill.cancel();
        batch.workers.close();
        let answered = timeout(KILL_GRACE, batch.workers.wait()).await.is_ok();
        fall_back(answered.then(|| batch.loss.epoch())).await;
    }
}

//! Which thread commits to the journal. It is the store's own, unless the node has nothing else to
//! do: a small commit then stays on the serving thread that made it, because waking the other and
//! being woken again takes about as long as a fast disk does to sync.

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};

use super::appender::{Appender, Request};
use super::wal::{self, Rows};
use super::{MAX_QUEUED_JOBS, writer};
use crate::StoreError;

/// A serving thread commits no more than this, and only to a disk that was last this fast.
const SMALL_BYTES: usize = 1 << 10;
const FAST: Duration = Duration::from_millis(1);

pub(super) struct Log {
    /// `None` once it has closed or failed.
    appender: Mutex<Option<Appender>>,
    /// The runtime that has a thread in a commit.
    blocked: Mutex<Option<Handle>>,
    fail: watch::Sender<Option<StoreError>>,
}

impl Log {
    pub(super) fn new(appender: Appender, fail: watch::Sender<Option<StoreError>>) -> Self {
        Self { appender: Mutex::new(Some(appender)), blocked: Mutex::default(), fail }
    }

    /// The store's own thread.
    pub(super) fn serve(&self, mut queue: mpsc::Receiver<Request>) {
        let mut requests = Vec::new();
        let mut is_open = self.step(|appender| appender.drain_all().map(|()| true));
        while is_open && queue.blocking_recv_many(&mut requests, MAX_QUEUED_JOBS) > 0 {
            is_open = self.step(|appender| appender.serve(&mut requests));
        }
        self.step(|appender| appender.wait().map(|()| false));
    }

    /// Whether the log is still open after `work`.
    fn step(&self, work: impl FnOnce(&mut Appender) -> Result<bool, StoreError>) -> bool {
        self.with(&mut self.appender.lock(), work) == Ok(true)
    }

    /// Gives the rows back if they are for the store's own thread.
    pub(super) fn commit_here(&self, rows: Rows) -> Result<Result<(), StoreError>, Rows> {
        let is_small = || wal::size(&rows) <= SMALL_BYTES;
        let Some(runtime) = Handle::try_current().ok().filter(|it| is_idle(it) && is_small())
        else {
            return Err(rows);
        };
        let is_fast = |slot: &MutexGuard<Option<Appender>>| {
            slot.as_ref().is_some_and(|appender| appender.appends_within(FAST))
        };
        let Some(mut slot) = self.appender.try_lock().filter(is_fast) else { return Err(rows) };
        *self.blocked.lock() = Some(runtime);
        let appended = self.with(&mut slot, |appender| appender.append(rows).map(|()| true));
        *self.blocked.lock() = None;
        Ok(appended.map(drop))
    }

    /// While one serving thread waits for the disk, the others may all be asleep with none of them
    /// watching the sockets and timers. Any new task wakes one, which then does.
    pub(super) fn relieve_serving_thread(&self) {
        if let Some(runtime) = &*self.blocked.lock() {
            runtime.spawn(async {});
        }
    }

    /// Runs `work`, which says whether the log stays open. An error or a panic closes it too.
    fn with(
        &self,
        slot: &mut Option<Appender>,
        work: impl FnOnce(&mut Appender) -> Result<bool, StoreError>,
    ) -> Result<bool, StoreError> {
        let Some(mut appender) = slot.take() else { return Ok(false) };
        let stays_open =
            work(&mut appender).inspect_err(|error| writer::report(&self.fail, error.clone()))?;
        *slot = stays_open.then_some(appender);
        Ok(stays_open)
    }
}

/// Whether it has other threads than this one, and all are asleep. An odd count is a sleeper's.
fn is_idle(runtime: &Handle) -> bool {
    let metrics = runtime.metrics();
    let workers = metrics.num_workers();
    let mut awake =
        (0..workers).filter(|worker| metrics.worker_park_unpark_count(*worker).is_multiple_of(2));
    workers > 1 && awake.nth(1).is_none()
}

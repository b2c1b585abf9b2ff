//! Which thread commits to the journal. It is the store's own, unless the node has nothing else to
//! do: a small commit then stays on the serving thread that made it, because waking the other and
//! being woken again takes about as long as a fast disk does to sync.

use std::time::Duration;

use parking_lot::Mutex;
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
        let mut is_open = self.with(|appender| appender.drain_all().map(|()| true));
        while is_open && queue.blocking_recv_many(&mut requests, MAX_QUEUED_JOBS) > 0 {
            is_open = self.with(|appender| appender.serve(&mut requests));
        }
        self.with(|appender| appender.wait().map(|()| false));
    }

    /// Gives the rows back if they are for the store's own thread.
    pub(super) fn commit_here(&self, rows: Rows) -> Result<Result<(), StoreError>, Rows> {
        let is_small = || wal::size(&rows) <= SMALL_BYTES;
        let Some(runtime) = Handle::try_current().ok().filter(|it| is_idle(it) && is_small())
        else {
            return Err(rows);
        };
        let Some(mut slot) = self.appender.try_lock() else { return Err(rows) };
        let Some(appender) = slot.as_mut().filter(|it| it.appends_within(FAST)) else {
            return Err(rows);
        };
        *self.blocked.lock() = Some(runtime);
        let appended = appender.append(rows);
        *self.blocked.lock() = None;
        Ok(appended.inspect_err(|error| {
            *slot = None;
            writer::report(&self.fail, error.clone());
        }))
    }

    /// While one serving thread waits for the disk, the others may all be asleep with none of them
    /// watching the sockets and timers. Any new task wakes one, which then does.
    pub(super) fn relieve_serving_thread(&self) {
        if let Some(runtime) = &*self.blocked.lock() {
            runtime.spawn(async {});
        }
    }

    /// Runs `work`, which says whether the log stays open.
    fn with(&self, work: impl FnOnce(&mut Appender) -> Result<bool, StoreError>) -> bool {
        let mut slot = self.appender.lock();
        match slot.as_mut().map_or(Ok(false), work) {
            Ok(true) => return true,
            Ok(false) => {}
            Err(error) => writer::report(&self.fail, error),
        }
        *slot = None;
        false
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

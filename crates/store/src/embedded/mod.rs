//! The single node's store: one sled database, with one thread that writes to it. The journal's
//! commits go to a write-ahead log first, and reach sled later, many at a time.

mod appender;
mod blocks;
mod documents;
mod drain;
mod folder;
mod journal;
mod log;
mod overlay;
mod packs;
mod snapshot;
#[cfg(test)]
mod tests;
mod values;
mod wal;
mod writer;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{mpsc, oneshot, watch};

use self::appender::{Appender, Request};
use self::documents::Recent;
use self::drain::Drain;
use self::log::Log;
use self::overlay::Overlay;
use self::packs::Packs;
use self::values::{Value, Values};
use self::wal::Wal;
use self::writer::{Job, SyncFile, Transaction, Write, Writer};
use crate::backup::RESTORING;
use crate::{Space, StoreError};

/// Commits that wait for the writer. Further ones wait to join the queue.
const MAX_QUEUED_JOBS: usize = 1024;
/// A larger value is written ahead in pieces of this size, so that other commits pass between them.
const STAGE_BYTES: usize = 128 * values::CHUNK_BYTES;

pub(crate) struct Embedded {
    /// Empty once closed.
    values: Arc<RwLock<Option<Values>>>,
    jobs: mpsc::Sender<Job>,
    requests: mpsc::Sender<Request>,
    log: Arc<Log>,
    overlay: Arc<RwLock<Overlay>>,
    packs: Arc<Packs>,
    failure: watch::Receiver<Option<StoreError>>,
    recent: Arc<Mutex<Recent>>,
}

impl Embedded {
    pub(crate) fn open(path: &Path) -> Result<Self, StoreError> {
        let store = Self::open_with(path, Arc::new(File::sync_data))?;
        let mark = documents::stored(Space::DEPLOYMENT.name, RESTORING);
        match store.read(|values| values.get(&mark))? {
            Some(_) => Err(StoreError::Unfinished),
            None => Ok(store),
        }
    }

    fn open_with(path: &Path, sync: SyncFile) -> Result<Self, StoreError> {
        let (folder, db) = folder::Folder::open(path)?;
        let values = Values::open(db)?;
        let (wal, undrained) = Wal::open(path, drain::last_drained(&values)?, sync.clone())?;
        let overlay = Overlay { newest: undrained.into_iter().collect(), ..Overlay::default() };
        let (overlay, packs) = (Arc::new(RwLock::new(overlay)), Arc::<Packs>::default());
        let recent = Arc::new(Mutex::new(Recent::starting_at(values.next_id()?)));
        let (jobs, queue) = mpsc::channel(MAX_QUEUED_JOBS);
        let (requests, waiting) = mpsc::channel(MAX_QUEUED_JOBS);
        let (fail, failure) = watch::channel(None);

        let thread = |name: &str| std::thread::Builder::new().name(name.into());
        let snapshots = Vec::new();
        let writer = Writer { values: values.clone(), snapshots, folder, sync, fail: fail.clone() };
        thread("store-writer").spawn(move || writer.run(queue))?;
        let drain = Drain { overlay: overlay.clone(), packs: packs.clone(), jobs: jobs.clone() };
        let log = Arc::new(Log::new(Appender::new(wal, drain), fail.clone()));
        let (served, watched) = (log.clone(), Arc::downgrade(&log));
        thread("store-appender").spawn(move || served.serve(waiting))?;
        thread("store-watchdog").spawn(writer::watchdog(&values, watched, fail))?;
        let values = Arc::new(RwLock::new(Some(values)));
        Ok(Self { values, jobs, requests, log, overlay, packs, failure, recent })
    }

    pub(crate) async fn failed(&self) -> StoreError {
        let mut failure = self.failure.clone();
        match failure.wait_for(Option::is_some).await.ok().and_then(|seen| seen.clone()) {
            Some(error) => error,
            None => std::future::pending().await,
        }
    }

    pub(crate) async fn close(&self) {
        self.values.write().take();
        let _ = self.submit(&self.requests, Request::Close).await;
        let (reply, closed) = oneshot::channel();
        let _ = self.jobs.send(Job::Close(reply)).await;
        let _ = closed.await;
    }

    /// Reads on the caller's thread: for a few small values, which is cheaper than a hand-off.
    fn read<T>(
        &self,
        read: impl FnOnce(&Values) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        read(self.values.read().as_ref().ok_or_else(closed)?)
    }

    async fn read_aside<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Values) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let values = self.values.clone();
        tokio::task::spawn_blocking(move || read(values.read().as_ref().ok_or_else(closed)?))
            .await
            .map_err(|_| closed())?
    }

    /// Runs `write` on the writer's thread, and returns once its changes are on disk.
    async fn write(
        &self,
        write: impl FnOnce(&mut Transaction) -> Result<u64, StoreError> + Send + 'static,
    ) -> Result<u64, StoreError> {
        self.submit(&self.jobs, |reply| Job::Write(Box::new(write), reply)).await?
    }

    /// Gives one of the store's threads a message, and waits for its reply or the store's failure.
    async fn submit<M, T>(
        &self,
        to: &mpsc::Sender<M>,
        message: impl FnOnce(oneshot::Sender<T>) -> M,
    ) -> Result<T, StoreError> {
        let (reply, done) = oneshot::channel();
        let answered = async {
            let _ = to.send(message(reply)).await;
            done.await.map_err(|_| self.failure.borrow().clone().unwrap_or_else(closed))
        };
        tokio::select! {
            biased;
            answered = answered => answered,
            error = self.failed() => Err(error),
        }
    }

    async fn stage(&self, bytes: Bytes) -> Result<Value, StoreError> {
        if bytes.len() <= STAGE_BYTES {
            return Ok(Value::Whole(bytes));
        }
        let blob = self.read(Values::next_id)?;
        for stage in stages(blob, &bytes) {
            self.write(stage).await?;
        }
        Ok(Value::Staged { blob, length: bytes.len() })
    }
}

/// The writes that store `bytes` as a loose blob.
fn stages(blob: u64, bytes: &Bytes) -> impl Iterator<Item = Write> {
    (0..bytes.len()).step_by(STAGE_BYTES).map(move |start| -> Write {
        let piece = bytes.slice(start..bytes.len().min(start + STAGE_BYTES));
        Box::new(move |transaction| {
            transaction.stage(blob, start, &piece);
            Ok(blob)
        })
    })
}

fn closed() -> StoreError {
    StoreError::Unavailable("it has been closed".into())
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Corruption { .. } => Self::Corrupt(error.to_string()),
            other => Self::Unavailable(other.to_string()),
        }
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

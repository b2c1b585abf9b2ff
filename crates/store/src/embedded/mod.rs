//! The single node's store: one sled database, with one thread that writes to it.

mod documents;
mod folder;
mod journal;
mod snapshot;
mod values;
mod writer;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{mpsc, oneshot, watch};

use self::documents::Recent;
use self::values::{Value, Values};
use self::writer::{Job, Transaction, Writer};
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
    failure: watch::Receiver<Option<StoreError>>,
    recent: Arc<Mutex<Recent>>,
}

impl Embedded {
    pub(crate) fn open(path: &Path) -> Result<Self, StoreError> {
        let store = Self::open_with(path, File::sync_data)?;
        let mark = documents::stored(Space::DEPLOYMENT.name, RESTORING);
        match store.read(|values| values.get(&mark))? {
            Some(_) => Err(StoreError::Unfinished),
            None => Ok(store),
        }
    }

    fn open_with(
        path: &Path,
        sync: impl Fn(&File) -> io::Result<()> + Send + 'static,
    ) -> Result<Self, StoreError> {
        let (folder, db) = folder::Folder::open(path)?;
        let values = Values::open(db)?;
        let recent = Arc::new(Mutex::new(Recent::starting_at(values.next_id()?)));
        let (jobs, queue) = mpsc::channel(MAX_QUEUED_JOBS);
        let (fail, failure) = watch::channel(None);
        let watchdog = writer::watchdog(&values, fail.clone());
        let writer = Writer {
            values: values.clone(),
            snapshots: Vec::new(),
            folder,
            sync: Box::new(sync),
            fail,
        };
        let thread = |name: &str| std::thread::Builder::new().name(name.into());
        thread("store-watchdog")
            .spawn(watchdog)
            .and_then(|_| thread("store-writer").spawn(move || writer.run(queue)))
            .map_err(|error| StoreError::Unavailable(error.to_string()))?;
        Ok(Self { values: Arc::new(RwLock::new(Some(values))), jobs, failure, recent })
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
        let (reply, done) = oneshot::channel();
        let written = async {
            let _ = self.jobs.send(Job::Write(Box::new(write), reply)).await;
            done.await.unwrap_or_else(|_| Err(self.failure.borrow().clone().unwrap_or_else(closed)))
        };
        tokio::select! {
            biased;
            written = written => written,
            error = self.failed() => Err(error),
        }
    }

    async fn stage(&self, bytes: Bytes) -> Result<Value, StoreError> {
        if bytes.len() <= STAGE_BYTES {
            return Ok(Value::Whole(bytes));
        }
        let blob = self.read(Values::next_id)?;
        for start in (0..bytes.len()).step_by(STAGE_BYTES) {
            let piece = bytes.slice(start..bytes.len().min(start + STAGE_BYTES));
            self.write(move |transaction| {
                transaction.stage(blob, start, &piece);
                Ok(blob)
            })
            .await?;
        }
        Ok(Value::Staged { blob, length: bytes.len() })
    }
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

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::Journal;

    fn put(key: &str, value: impl Into<Bytes>) -> crate::Batch {
        vec![(key.into(), Some(value.into()))]
    }

    /// The "disk" here keeps only what the file held at its last sync.
    #[tokio::test]
    async fn a_commit_is_in_the_file_and_synced_before_it_returns() {
        let (live, disk) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (from, to) = (live.path().to_owned(), disk.path().to_owned());
        let store = Embedded::open_with(live.path(), move |file| {
            assert_eq!(file.metadata()?.ino(), from.join("db").metadata()?.ino());
            ["db", "conf"]
                .iter()
                .try_for_each(|name| std::fs::copy(from.join(name), to.join(name)).map(drop))
        })
        .unwrap();
        let large = vec![7; 3 * STAGE_BYTES + 1];
        store.commit(None, put("large", large.clone())).await.unwrap();
        for key in 0..40 {
            store.commit(None, put(&key.to_string(), vec![7; values::INLINE_BYTES])).await.unwrap();
        }
        store.commit(None, put("small", "1")).await.unwrap();

        let survivor = Embedded::open(disk.path()).unwrap();
        let found = survivor.get(&["large".into(), "small".into()]).await.unwrap();
        assert!(found == [Some(large.into()), Some("1".into())]);
        // sled never syncs the files in which it keeps oversized pages.
        assert_eq!(std::fs::read_dir(live.path().join("blobs")).unwrap().count(), 0);
    }

    #[tokio::test]
    async fn commits_that_wait_share_one_sync() {
        let folder = tempfile::tempdir().unwrap();
        let (gate, syncs) = (Arc::new(tokio::sync::Mutex::new(())), Arc::new(AtomicUsize::new(0)));
        let (waits, counts) = (gate.clone(), syncs.clone());
        let store = Embedded::open_with(folder.path(), move |_| {
            drop(waits.blocking_lock());
            counts.fetch_add(1, Ordering::SeqCst);
            Ok(())
        })
        .unwrap();
        let shut = gate.lock().await;
        let mut commits: Vec<_> =
            (0..50).map(|n| store.commit(None, put(&n.to_string(), "v"))).collect();
        assert!(
            commits.iter_mut().all(|commit| futures::FutureExt::now_or_never(commit).is_none())
        );
        drop(shut);
        futures::future::try_join_all(commits).await.unwrap();
        assert!(syncs.load(Ordering::SeqCst) <= 2);
    }

    #[tokio::test]
    async fn a_failed_sync_fails_its_commit_and_the_store() {
        let folder = tempfile::tempdir().unwrap();
        let store =
            Embedded::open_with(folder.path(), |_| Err(io::Error::other("disk full"))).unwrap();
        assert!(store.commit(None, put("a", "1")).await.is_err());
        assert!(store.failed().await.to_string().contains("disk full"));
        assert!(store.commit(None, put("b", "1")).await.is_err());
    }
}

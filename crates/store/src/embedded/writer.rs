//! The one thread that writes to sled. It applies every commit that is waiting, syncs once, and
//! then answers them all; the next group gathers meanwhile.

use std::fs::File;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};

use super::MAX_QUEUED_JOBS;
use super::folder::Folder;
use super::log::Log;
use super::snapshot::Snapshot;
use super::values::{Body, CHUNK_BYTES, Head, INLINE_BYTES, Value, Values, chunk_key, loose_key};
use crate::StoreError;

const WATCH_EVERY: Duration = Duration::from_millis(250);

pub(super) type Write = Box<dyn FnOnce(&mut Transaction) -> Result<u64, StoreError> + Send>;
pub(super) type SyncFile = Arc<dyn Fn(&File) -> io::Result<()> + Send + Sync>;

pub(super) enum Job {
    Write(Write, oneshot::Sender<Result<u64, StoreError>>),
    Close(oneshot::Sender<()>),
}

/// The changes of one commit. Reads see the state before it.
pub(super) struct Transaction<'a> {
    pub(super) values: &'a Values,
    pub(super) snapshots: &'a mut Vec<Weak<Mutex<Snapshot>>>,
    writes: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// The blobs that this commit leaves without a head.
    loose: Vec<u64>,
    applied: Option<Box<dyn FnOnce()>>,
}

impl Transaction<'_> {
    pub(super) fn version_of(&self, key: &[u8]) -> Result<Option<u64>, StoreError> {
        self.values.db.get(key)?.map(|head| Ok(Head::decode(&head)?.version)).transpose()
    }

    /// Puts a value, or deletes it when there is none.
    pub(super) fn set(
        &mut self,
        key: Vec<u8>,
        version: u64,
        value: Option<Value>,
    ) -> Result<(), StoreError> {
        for snapshot in self.snapshots.iter().filter_map(Weak::upgrade) {
            snapshot.lock().preserve(self.values, &key)?;
        }
        let old = self.values.db.get(&key)?;
        if old.is_none() && value.is_none() {
            return Ok(());
        }
        if let Some(old) = old
            && let Body::Blob { blob, .. } = Head::decode(&old)?.body
        {
            self.writes.push((loose_key(blob), Some(Vec::new())));
            self.loose.push(blob);
        }
        let body = match &value {
            None => None,
            Some(Value::Whole(bytes)) if bytes.len() <= INLINE_BYTES => Some(Body::Inline(bytes)),
            Some(Value::Whole(bytes)) => {
                let blob = self.values.next_id()?;
                self.chunks(blob, 0, bytes);
                Some(Body::Blob { blob, length: bytes.len() as u64 })
            }
            Some(Value::Staged { blob, length }) => {
                self.writes.push((loose_key(*blob), None));
                Some(Body::Blob { blob: *blob, length: *length as u64 })
            }
        };
        self.writes.push((key, body.map(|body| Head { version, body }.encode())));
        Ok(())
    }

    /// Writes part of a blob that a later commit will name.
    pub(super) fn stage(&mut self, blob: u64, offset: usize, bytes: &[u8]) {
        self.writes.push((loose_key(blob), Some(Vec::new())));
        self.chunks(blob, offset, bytes);
    }

    /// Runs `then` as soon as readers can see this commit, and before the next one begins.
    pub(super) fn when_applied(&mut self, then: impl FnOnce() + 'static) {
        self.applied = Some(Box::new(then));
    }

    fn chunks(&mut self, blob: u64, offset: usize, bytes: &[u8]) {
        for (offset, chunk) in (offset..).step_by(CHUNK_BYTES).zip(bytes.chunks(CHUNK_BYTES)) {
            self.writes.push((chunk_key(blob, offset as u64), Some(chunk.to_vec())));
        }
    }

    fn apply(self) -> Result<(), StoreError> {
        let db = &self.values.db;
        match <[_; 1]>::try_from(self.writes) {
            // A batch would lock readers out.
            Ok([(key, Some(value))]) => drop(db.insert(key, value)?),
            Ok([(key, None)]) => drop(db.remove(key)?),
            Err(writes) => {
                let mut batch = sled::Batch::default();
                for (key, value) in writes {
                    match value {
                        Some(value) => batch.insert(key, value),
                        None => batch.remove(key),
                    }
                }
                db.apply_batch(batch)?;
            }
        }
        if let Some(then) = self.applied {
            then();
        }
        self.loose.into_iter().try_for_each(|blob| self.values.free(blob))
    }
}

/// Fails the store. The first error is the cause, and stands.
pub(super) fn report(fail: &watch::Sender<Option<StoreError>>, error: StoreError) {
    fail.send_modify(|first| {
        first.get_or_insert_with(|| {
            tracing::error!(%error, "the store cannot write to its disk");
            error
        });
    });
}

/// When a write fails on one of sled's own threads, sled may not wake a flush that waits for it,
/// and the writer would hang for good. This reports the failure in its place. It also keeps a
/// stalled disk from stalling the node.
pub(super) fn watchdog(
    values: &Values,
    log: Weak<Log>,
    fail: watch::Sender<Option<StoreError>>,
) -> impl FnOnce() + use<> {
    // It shares the database's error, and does not keep the database open.
    let config = sled::Config::clone(&values.db.context);
    move || {
        while !fail.is_closed() {
            if let Err(error) = config.global_error() {
                return report(&fail, error.into());
            }
            if let Some(log) = log.upgrade() {
                log.relieve_serving_thread();
            }
            std::thread::sleep(WATCH_EVERY);
        }
    }
}

pub(super) struct Writer {
    pub(super) values: Values,
    /// Those that backups are reading.
    pub(super) snapshots: Vec<Weak<Mutex<Snapshot>>>,
    pub(super) folder: Folder,
    pub(super) sync: SyncFile,
    pub(super) fail: watch::Sender<Option<StoreError>>,
}

impl Writer {
    pub(super) fn run(mut self, mut queue: mpsc::Receiver<Job>) {
        let (mut jobs, mut answers, mut closers) = (Vec::new(), Vec::new(), Vec::new());
        while closers.is_empty() && queue.blocking_recv_many(&mut jobs, MAX_QUEUED_JOBS) > 0 {
            let applied = jobs.drain(..).try_for_each(|job| {
                match job {
                    Job::Write(write, reply) => answers.push((reply, self.apply(write)?)),
                    Job::Close(reply) => closers.push(reply),
                }
                Ok(())
            });
            // After a failed write or sync the kernel may have dropped the pages, so trying again
            // could report success for data that is gone.
            if let Err(error) = applied.and_then(|()| self.make_durable()) {
                return report(&self.fail, error);
            }
            for (reply, answer) in answers.drain(..) {
                let _ = reply.send(answer);
            }
        }
        drop((queue, self.values));
        self.folder.close();
    }

    /// The outer error is the disk's; the inner one refuses only this commit.
    fn apply(&mut self, write: Write) -> Result<Result<u64, StoreError>, StoreError> {
        let (values, snapshots) = (&self.values, &mut self.snapshots);
        let mut transaction =
            Transaction { values, snapshots, writes: Vec::new(), loose: Vec::new(), applied: None };
        let answer = write(&mut transaction);
        if answer.is_ok() {
            transaction.apply()?;
        }
        Ok(answer)
    }

    fn make_durable(&self) -> Result<(), StoreError> {
        // sled's flush ends in `sync_file_range`, which leaves the data in the drive's cache.
        self.values.db.flush()?;
        Ok((self.sync)(&self.folder.log)?)
    }
}

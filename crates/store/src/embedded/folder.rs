//! The store's folder: its lock, its format version, and the file that has to be synced.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::StoreError;

/// The layout of files, keys and values, the ledger's included. A store of format 1 is one of
/// format 2 with an empty write-ahead log and no packs.
const FORMAT: u32 = 2;
/// sled puts a page over a quarter of this into a file of its own, which it never syncs. A page
/// has at most about twenty values, so the limit on a value's size keeps it below that.
const SEGMENT_BYTES: usize = 2 << 20;
const CACHE_BYTES: u64 = 16 << 20;
/// sled's flusher reclaims at most one segment each time that it wakes. At its default of 500 ms,
/// a busy node makes garbage faster than that.
const RECLAIM_EVERY_MILLIS: u64 = 100;
/// Below this, reading the log at the next start takes no time worth saving.
const INDEX_FROM_BYTES: u64 = 64 << 20;

pub(super) struct Folder {
    path: PathBuf,
    /// sled's log, opened a second time because sled does not lend its own descriptor.
    pub(super) log: File,
    _lock: File,
}

impl Folder {
    pub(super) fn open(path: &Path) -> Result<(Self, sled::Db), StoreError> {
        let unreadable = |error: io::Error| StoreError::Unreadable {
            path: path.into(),
            reason: error.to_string(),
        };
        fs::create_dir_all(path).map_err(unreadable)?;
        let mut options = File::options();
        options.read(true).write(true).create(true);
        let mut lock = options.open(path.join("format")).map_err(unreadable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse(path.into()),
            TryLockError::Error(error) => unreadable(error),
        })?;

        let mut format = String::new();
        lock.read_to_string(&mut format).map_err(unreadable)?;
        match format.trim().parse() {
            Ok(found) if found > FORMAT => {
                return Err(StoreError::NewerFormat { found, known: FORMAT });
            }
            Ok(FORMAT) => {}
            Err(_) if !format.is_empty() => {
                return Err(StoreError::Corrupt("its format file holds no number".into()));
            }
            _ => lock.write_all_at(format!("{FORMAT}\n").as_bytes(), 0).map_err(unreadable)?,
        }

        let db = open_sled(path).map_err(|error| match error {
            sled::Error::Io(error) => unreadable(error),
            other => other.into(),
        })?;
        // A new store's files and their names, and what a killed process left unsynced, have to
        // outlast a power cut too.
        for name in ["format", "conf", "db", ".", ".."] {
            File::open(path.join(name)).and_then(|file| file.sync_all()).map_err(unreadable)?;
        }
        let log = File::open(path.join("db")).map_err(unreadable)?;
        Ok((Self { path: path.into(), log, _lock: lock }, db))
    }

    /// Call it after dropping the database. sled reads all that was logged since it was last
    /// opened, so opening it once more now spares the next start that work.
    pub(super) fn close(self) {
        // sled's background threads keep its own lock on the log for a moment longer.
        let released = self.log.lock().and_then(|()| self.log.unlock());
        let large = self.log.metadata().is_ok_and(|log| log.len() >= INDEX_FROM_BYTES);
        if released.is_ok() && large {
            if let Err(error) = open_sled(&self.path) {
                tracing::warn!(%error, "the store was not indexed, so the next start will be slower");
            }
            let _ = self.log.lock();
        }
    }
}

fn open_sled(path: &Path) -> sled::Result<sled::Db> {
    // sled writes a snapshot as it opens. If it is stopped half-way, it later takes that temporary
    // file for the snapshot and refuses the store as corrupt, though the one before is whole.
    for entry in fs::read_dir(path)? {
        let file = entry?.path();
        if file.extension().is_some_and(|extension| extension == "generating") {
            fs::remove_file(file)?;
        }
    }
    sled::Config::new()
        .path(path)
        .segment_size(SEGMENT_BYTES)
        .cache_capacity(CACHE_BYTES)
        .flush_every_ms(Some(RECLAIM_EVERY_MILLIS))
        .open()
}

//! Moves a lap's rows from the overlay into sled. The lap stays in the log until all are there, and
//! after a crash is drained again, so it can go in small pieces with other commits between them.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::RwLock;
use tokio::sync::{mpsc, oneshot};

use super::journal::stored;
use super::overlay::Overlay;
use super::packs::Packs;
use super::values::{Value, Values};
use super::wal::Rows;
use super::writer::{Job, Transaction, Write};
use super::{STAGE_BYTES, closed};
use crate::StoreError;

/// Its version is the number of the last lap that has been drained.
const DRAINED: &[u8] = b"w";
/// About what a row costs sled beside its bytes.
const ROW_BYTES: usize = 64;

pub(super) fn last_drained(values: &Values) -> Result<u64, StoreError> {
    Ok(values.get(DRAINED)?.map_or(0, |mark| mark.version))
}

#[derive(Clone)]
pub(super) struct Drain {
    pub(super) overlay: Arc<RwLock<Overlay>>,
    pub(super) packs: Arc<Packs>,
    pub(super) jobs: mpsc::Sender<Job>,
}

impl Drain {
    pub(super) fn run(self, lap: u64) -> Result<(), StoreError> {
        let layer = self.overlay.read().draining.clone();
        let (mut piece, mut bytes) = (Rows::new(), 0);
        for (key, value) in layer.iter() {
            let size = value.as_ref().map_or(0, Bytes::len);
            match value {
                Some(value) if size > STAGE_BYTES => self.put_large(key, value)?,
                _ => piece.push((key.clone(), value.clone())),
            }
            bytes += ROW_BYTES + size;
            if bytes >= STAGE_BYTES {
                self.put(std::mem::take(&mut piece))?;
                bytes = 0;
            }
        }
        self.put(piece)?;
        if !layer.is_empty() {
            let mark = Some(Value::Whole(Bytes::new()));
            self.write(Box::new(move |to| to.set(DRAINED.into(), lap, mark).map(|()| 0)))?;
        }
        self.overlay.write().draining = Arc::default();
        Ok(())
    }

    /// Blocks until the write is on disk.
    pub(super) fn write(&self, write: Write) -> Result<u64, StoreError> {
        let (reply, done) = oneshot::channel();
        let _ = self.jobs.blocking_send(Job::Write(write, reply));
        done.blocking_recv().map_err(|_| closed())?
    }

    fn put(&self, rows: Rows) -> Result<(), StoreError> {
        if rows.is_empty() {
            return Ok(());
        }
        let packs = self.packs.clone();
        let put = move |transaction: &mut Transaction| {
            for (key, value) in packs.take(transaction, rows)? {
                transaction.set(stored(&key), 0, value.map(Value::Whole))?;
            }
            Ok(0)
        };
        self.write(Box::new(put)).map(drop)
    }

    fn put_large(&self, key: &[u8], value: &Bytes) -> Result<(), StoreError> {
        let blob = self.write(Box::new(|transaction| transaction.values.next_id()))?;
        super::stages(blob, value).try_for_each(|stage| self.write(stage).map(drop))?;
        let (key, value) = (stored(key), Value::Staged { blob, length: value.len() });
        self.write(Box::new(move |to| to.set(key, 0, Some(value)).map(|()| 0))).map(drop)
    }
}

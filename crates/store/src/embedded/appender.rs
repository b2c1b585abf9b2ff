//! Commits to the journal. It appends every batch that is waiting to the write-ahead log, syncs
//! once, and answers them all. Each full lap is drained into sled while the next is written.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::drain::Drain;
use super::wal::{Rows, Wal};
use super::writer::Write;
use crate::StoreError;

pub(super) enum Request {
    Commit(Rows, oneshot::Sender<()>),
    /// Runs in sled once that has all that has been committed, and before any later commit.
    WhenDrained(Write, oneshot::Sender<()>),
    /// Drains all, drops the sender, and takes no more.
    Close(oneshot::Sender<()>),
}

pub(super) struct Appender {
    wal: Wal,
    drain: Drain,
    draining: Option<JoinHandle<Result<(), StoreError>>>,
    /// How long the last append took.
    took: Duration,
}

impl Appender {
    /// The overlay starts with what the log was opened with, which must be drained first.
    pub(super) fn new(wal: Wal, drain: Drain) -> Self {
        Self { wal, drain, draining: None, took: Duration::MAX }
    }

    /// Whether it can append now, and last did so within `time`.
    pub(super) fn appends_within(&self, time: Duration) -> bool {
        self.took < time && !self.wal.is_full()
    }

    pub(super) fn append(&mut self, rows: Rows) -> Result<(), StoreError> {
        let began = Instant::now();
        self.wal.append(&rows)?;
        self.took = began.elapsed();
        self.drain.overlay.write().newest.extend(rows);
        Ok(())
    }

    /// Says whether it takes more.
    pub(super) fn serve(&mut self, requests: &mut Vec<Request>) -> Result<bool, StoreError> {
        let (mut rows, mut committed, mut later) = (Rows::new(), Vec::new(), Vec::new());
        for request in requests.drain(..) {
            match request {
                Request::Commit(more, reply) => {
                    rows.extend(more);
                    committed.push(reply);
                }
                Request::WhenDrained(write, reply) => later.push((Some(write), reply)),
                Request::Close(reply) => later.push((None, reply)),
            }
        }
        if !rows.is_empty() {
            self.append(rows)?;
        }
        for reply in committed {
            let _ = reply.send(());
        }
        for (write, reply) in later {
            self.drain_all()?;
            let Some(write) = write else { return Ok(false) };
            self.drain.write(write)?;
            let _ = reply.send(());
        }
        if self.wal.is_full() {
            self.turn()?;
        }
        Ok(true)
    }

    fn turn(&mut self) -> Result<(), StoreError> {
        self.wait()?;
        let (lap, drain) = (self.wal.turn(), self.drain.clone());
        {
            let overlay = &mut *drain.overlay.write();
            overlay.draining = Arc::new(std::mem::take(&mut overlay.newest));
        }
        let thread = std::thread::Builder::new().name("store-drain".into());
        self.draining = Some(thread.spawn(move || drain.run(lap))?);
        Ok(())
    }

    pub(super) fn drain_all(&mut self) -> Result<(), StoreError> {
        self.turn()?;
        self.wait()
    }

    pub(super) fn wait(&mut self) -> Result<(), StoreError> {
        let panicked = |_| Err(StoreError::Unavailable("its drain has panicked".into()));
        self.draining.take().map_or(Ok(()), |thread| thread.join().unwrap_or_else(panicked))
    }
}

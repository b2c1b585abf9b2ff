//! The one thread that commits to the journal. It appends every batch that is waiting to the
//! write-ahead log, syncs once, and answers them all. Each full lap is drained into sled while the
//! next is written.

use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::sync::{mpsc, oneshot};

use super::MAX_QUEUED_JOBS;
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
    pub(super) wal: Wal,
    pub(super) drain: Drain,
    pub(super) draining: Option<JoinHandle<Result<(), StoreError>>>,
}

impl Appender {
    /// The overlay starts with what the log was opened with.
    pub(super) fn run(&mut self, queue: &mut mpsc::Receiver<Request>) -> Result<(), StoreError> {
        self.drain_all()?;
        let (mut requests, mut others) = (Vec::new(), Vec::new());
        let (mut rows, mut replies) = (Rows::new(), Vec::new());
        while queue.blocking_recv_many(&mut requests, MAX_QUEUED_JOBS) > 0 {
            for request in requests.drain(..) {
                match request {
                    Request::Commit(mut more, reply) => {
                        rows.append(&mut more);
                        replies.push(reply);
                    }
                    Request::WhenDrained(write, reply) => others.push((Some(write), reply)),
                    Request::Close(reply) => others.push((None, reply)),
                }
            }
            if !rows.is_empty() {
                self.wal.append(&rows)?;
                self.drain.overlay.write().newest.extend(rows.drain(..));
            }
            replies.drain(..).for_each(|reply| _ = reply.send(()));
            for (write, reply) in others.drain(..) {
                self.drain_all()?;
                let Some(write) = write else { return Ok(()) };
                self.drain.write(write)?;
                let _ = reply.send(());
            }
            if self.wal.is_full() {
                self.turn()?;
            }
        }
        self.wait()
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

    fn drain_all(&mut self) -> Result<(), StoreError> {
        self.turn()?;
        self.wait()
    }

    fn wait(&mut self) -> Result<(), StoreError> {
        let panicked = |_| Err(StoreError::Unavailable("its drain has panicked".into()));
        self.draining.take().map_or(Ok(()), |thread| thread.join().unwrap_or_else(panicked))
    }
}

//! The node's end of a sandbox's workers: finding one for a request, and taking it back.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::live::Live;
use crate::protocol::{ToAgent, ToWorker};
use crate::sandbox::{AGENT_TIMEOUT, Shared};
use crate::scope::Ticket;
use crate::wire::{Channel, Link};
use crate::{Error, Result, Sandbox};

/// Each costs about 100 kB, and saves the next call a fork.
const MAX_IDLE_WORKERS: usize = 2;

/// Dropping it makes the worker kill what it runs and end, with nobody to hear that it did.
pub(crate) struct Worker {
    pub link: Link,
    pub pid: i32,
    pub epoch: u64,
    /// Present while it has work.
    ticket: Option<Ticket>,
    live: Arc<Live>,
}

impl Worker {
    /// Cancelled when its work's scope is killed.
    pub fn scope_killed(&self) -> CancellationToken {
        self.ticket.as_ref().map(Ticket::kill).unwrap_or_default()
    }

    /// Lets go of a worker that is known to have left no process.
    pub fn dismiss(mut self) {
        self.ticket = None;
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            self.live.loss.record(self.epoch);
            ticket.lose(self.epoch);
        }
        self.live.track_worker(self.pid, None);
    }
}

impl Sandbox {
    /// Hands `request` to an idle worker, or to a new one.
    pub(crate) async fn dispatch(
        &self,
        request: &ToWorker,
        files: &[BorrowedFd<'_>],
    ) -> Result<Worker> {
        let mut ticket = Some(self.scope.clone().unwrap_or_default().ticket());
        loop {
            let idle = self.shared.idle.lock().pop();
            let is_new = idle.is_none();
            let mut worker = match idle {
                Some(worker) => worker,
                None => self.start_worker().await?,
            };
            worker.ticket = ticket;
            self.shared.live.track_worker(worker.pid, Some(true));
            // A worker that died while idle never got the whole request, so another may be tried.
            if let Ok(Ok(())) = timeout(AGENT_TIMEOUT, worker.link.send(request, files)).await {
                return Ok(worker);
            }
            ticket = worker.ticket.take();
            if is_new {
                return Err(self.explain_loss("the request did not reach the sandbox"));
            }
        }
    }

    async fn start_worker(&self) -> Result<Worker> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut link = Channel::new(ours).into_link()?;
        let agent = self.shared.agent.lock().await;
        let live = self.shared.live.clone();
        let start = async {
            agent.send(&ToAgent::StartWorker, &[theirs.as_fd()]).await?;
            drop(theirs);
            link.receive::<Result<i32, String>>().await
        };
        match timeout(AGENT_TIMEOUT, start).await {
            Ok(Ok(Ok(pid))) => Ok(Worker { link, pid, epoch: live.epoch(), ticket: None, live }),
            Ok(Ok(Err(_))) => Err(Error::Refused(format!(
                "The sandbox has reached its limit of {} processes; wait for other calls to end",
                self.spec().processes
            ))),
            _ => {
                self.stop().await;
                Err(self.explain_loss(""))
            }
        }
    }

    /// Makes sure that nothing is left of a worker which died or does not answer.
    pub(crate) async fn write_off(&self, worker: Worker) {
        self.shared.clone().kill_everything(Some(worker.epoch)).await;
    }

    /// The error for work whose worker vanished.
    pub(crate) fn explain_loss(&self, otherwise: &str) -> Error {
        match self.shared.live.take_blame() {
            Some(limit) => Error::Refused(limit.to_string()),
            None if self.is_alive() => Error::Refused(format!("Interrupted: {otherwise}")),
            None => Error::Dead,
        }
    }
}

impl Shared {
    /// Takes back a worker that has nothing left running.
    pub fn release(&self, mut worker: Worker) {
        worker.ticket = None;
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_WORKERS && worker.epoch == self.live.epoch() {
            self.live.track_worker(worker.pid, Some(false));
            idle.push(worker);
        }
    }
}

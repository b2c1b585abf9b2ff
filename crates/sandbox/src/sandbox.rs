//! The handle of a running sandbox, and the workers through which it is used.

use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::timeout;

use crate::live::Live;
use crate::node::blocking;
use crate::protocol::{Ids, ToAgent, ToWorker, ZYGOTE_NAME};
use crate::wire::{Channel, Link};
use crate::{Error, Result, Spec, Workspace};

/// How long the agent may take over a request before the sandbox is given up.
const AGENT_TIMEOUT: Duration = Duration::from_secs(10);
/// Each costs about 100 kB, and saves the next call a fork.
const MAX_IDLE_WORKERS: usize = 2;

/// A running sandbox. Any number of calls may use it at once. It stops when its last clone, and
/// its last [`crate::Process`], is dropped.
#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

struct Shared {
    live: Arc<Live>,
    host_ids: Ids,
    /// Held from request to answer, so that no worker starts while everything is being killed.
    agent: tokio::sync::Mutex<Link>,
    /// How many times everything has been killed.
    epoch: AtomicU64,
    idle: Mutex<Vec<Worker>>,
    proxy_listener: Mutex<Option<TcpListener>>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.live.destroy();
    }
}

/// The node's end of one worker. Dropping it makes the worker kill what it runs, and end.
pub(crate) struct Worker {
    pub link: Link,
    pub pid: i32,
    epoch: u64,
    live: Arc<Live>,
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.live.track_worker(self.pid, None);
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Status {
    pub processes: Vec<Running>,
    /// `None` for a sandbox with no workspace.
    pub disk_bytes: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Running {
    /// As the sandbox sees it.
    pub pid: i32,
    pub command: String,
    pub memory_bytes: u64,
}

impl Sandbox {
    pub(crate) fn new(live: Arc<Live>, agent: Link, proxy: TcpListener, host_ids: Ids) -> Self {
        Self(Arc::new(Shared {
            live,
            host_ids,
            agent: agent.into(),
            epoch: 0.into(),
            idle: Mutex::default(),
            proxy_listener: Some(proxy).into(),
        }))
    }

    pub fn spec(&self) -> &Spec {
        &self.0.live.spec
    }

    /// `None` for a throwaway sandbox, and once it has ended.
    pub fn workspace(&self) -> Option<Workspace> {
        self.0.live.workspace()
    }

    /// The listener at [`crate::PROXY_PORT`] inside the sandbox. Only the first call gets it.
    pub fn take_proxy_listener(&self) -> Option<TcpListener> {
        self.0.proxy_listener.lock().take()
    }

    pub fn is_alive(&self) -> bool {
        self.0.live.is_alive()
    }

    /// Returns once it has ended, for whatever reason, and nothing of it is left but its files.
    pub async fn died(&self) {
        self.0.live.gone.cancelled().await;
    }

    pub async fn stop(&self) {
        self.0.live.destroy();
        self.died().await;
    }

    /// Returns once every command and background job is dead. If the agent cannot show that, the
    /// sandbox is destroyed. Calls that were running end with `SIGKILL`.
    pub async fn kill_all(&self) {
        self.kill_all_of(None).await;
    }

    /// Makes sure that nothing is left of a worker which died or does not answer.
    pub(crate) async fn write_off(&self, worker: Worker) {
        self.kill_all_of(Some(worker.epoch)).await;
    }

    async fn kill_all_of(&self, epoch: Option<u64>) {
        let sandbox = self.clone();
        // A task, so that a caller who gives up cannot leave the agent's answer unread.
        let killing = tokio::spawn(async move {
            let shared = &*sandbox.0;
            let mut agent = shared.agent.lock().await;
            // Doing it twice would kill the calls that began after the first time.
            if epoch.is_some_and(|epoch| epoch != shared.epoch.load(SeqCst)) {
                return;
            }
            shared.epoch.fetch_add(1, SeqCst);
            shared.idle.lock().clear();
            let ask = async {
                agent.send(&ToAgent::KillAll, &[]).await?;
                agent.receive::<()>().await?;
                shared.live.procfs.list()
            };
            match timeout(AGENT_TIMEOUT, ask).await {
                Ok(Ok(left)) if left.is_empty() => shared.live.set_has_jobs(false),
                _ => sandbox.stop().await,
            }
        });
        if killing.await.is_err() {
            self.stop().await;
        }
    }

    pub async fn status(&self) -> Result<Status> {
        let live = self.0.live.clone();
        blocking(move || {
            let running = live.procfs.list()?.into_iter().filter_map(|process| {
                let command = live.procfs.command_line(process.pid)?;
                (process.state != 'Z' && command != ZYGOTE_NAME).then_some(Running {
                    pid: process.pid,
                    command,
                    memory_bytes: process.resident_bytes,
                })
            });
            let disk_bytes =
                live.workspace().map(|workspace| workspace.used_bytes()).transpose()?;
            Ok(Status { processes: running.collect(), disk_bytes })
        })
        .await
    }

    pub(crate) fn live(&self) -> &Live {
        &self.0.live
    }

    pub(crate) fn host_ids(&self) -> Ids {
        self.0.host_ids
    }

    /// Hands `request` to an idle worker, or to a new one.
    pub(crate) async fn dispatch(
        &self,
        request: &ToWorker,
        files: &[BorrowedFd<'_>],
    ) -> Result<Worker> {
        loop {
            let idle = self.0.idle.lock().pop();
            let is_new = idle.is_none();
            let worker = match idle {
                Some(worker) => worker,
                None => self.start_worker().await?,
            };
            self.0.live.track_worker(worker.pid, Some(true));
            // A worker that died while idle refuses the request whole, so another may be tried.
            match timeout(AGENT_TIMEOUT, worker.link.send(request, files)).await {
                Ok(Ok(())) => return Ok(worker),
                _ if !is_new => {}
                _ => return Err(self.explain_loss("the request did not reach the sandbox")),
            }
        }
    }

    /// Takes back a worker that has nothing left running.
    pub(crate) fn release(&self, worker: Worker) {
        let mut idle = self.0.idle.lock();
        if idle.len() < MAX_IDLE_WORKERS && worker.epoch == self.0.epoch.load(SeqCst) {
            self.0.live.track_worker(worker.pid, Some(false));
            idle.push(worker);
        }
    }

    async fn start_worker(&self) -> Result<Worker> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut link = Channel::new(ours).into_link()?;
        let agent = self.0.agent.lock().await;
        let epoch = self.0.epoch.load(SeqCst);
        let start = async {
            agent.send(&ToAgent::StartWorker, &[theirs.as_fd()]).await?;
            drop(theirs);
            link.receive::<Result<i32, String>>().await
        };
        match timeout(AGENT_TIMEOUT, start).await {
            Ok(Ok(Ok(pid))) => Ok(Worker { link, pid, epoch, live: self.0.live.clone() }),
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

    /// The error for work whose worker vanished.
    pub(crate) fn explain_loss(&self, otherwise: &str) -> Error {
        match self.0.live.take_blame() {
            Some(limit) => Error::Refused(limit.to_string()),
            None if self.is_alive() => Error::Refused(format!("Interrupted: {otherwise}")),
            None => Error::Dead,
        }
    }
}

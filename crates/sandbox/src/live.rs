//! What the node knows of its running sandboxes without asking them.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use rustix::process::{Signal, pidfd_send_signal};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio_util::sync::CancellationToken;
use tollgate_model::WorkspaceId;

use crate::limits::cgroup::Cgroup;
use crate::procfs::Procfs;
use crate::scope::Loss;
use crate::{Limit, Result, Spec, Workspace};

pub(crate) struct Live {
    pub number: u64,
    pub spec: Spec,
    pub procfs: Procfs,
    pub owner: Option<WorkspaceId>,
    /// Cancelled once its processes, cgroups and mounts are all gone.
    pub gone: CancellationToken,
    agent: AsyncFd<OwnedFd>,
    cgroup: Cgroup,
    workspace: Mutex<Option<Workspace>>,
    ending: AtomicBool,
    /// The workers that the node holds, and whether each is in use.
    workers: Mutex<HashMap<i32, bool>>,
    epoch: AtomicU64,
    pub loss: Loss,
    blamed: Mutex<Option<Limit>>,
    memory_kills: AtomicU64,
}

impl Live {
    /// The kernel ends the rest of a PID namespace with its first process.
    pub fn destroy(&self) {
        self.ending.store(true, SeqCst);
        let _ = pidfd_send_signal(self.agent.get_ref(), Signal::KILL);
    }

    pub async fn stop(&self) {
        self.destroy();
        self.gone.cancelled().await;
    }

    pub fn is_alive(&self) -> bool {
        !self.ending.load(SeqCst)
    }

    pub fn workspace(&self) -> Option<Workspace> {
        self.workspace.lock().clone()
    }

    pub fn track_worker(&self, pid: i32, in_use: Option<bool>) {
        let mut workers = self.workers.lock();
        match in_use {
            Some(in_use) => workers.insert(pid, in_use),
            None => workers.remove(&pid),
        };
    }

    pub fn is_worker(&self, pid: i32) -> bool {
        self.workers.lock().contains_key(&pid)
    }

    pub fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    pub fn begin_epoch(&self) {
        self.epoch.fetch_add(1, SeqCst);
    }

    /// Whether a tenant's process may be running.
    pub fn is_busy(&self) -> bool {
        self.loss.epoch() == self.epoch() || self.workers.lock().values().any(|in_use| *in_use)
    }

    /// Notes why something is about to be killed.
    pub fn blame(&self, limit: Limit) {
        *self.blamed.lock() = Some(limit);
    }

    /// The limit that something was killed for since this was last asked.
    pub fn take_blame(&self) -> Option<Limit> {
        let kills = self.cgroup.memory_kills().unwrap_or(0);
        let killed = self.memory_kills.fetch_max(kills, SeqCst) < kills;
        self.blamed.lock().take().or(killed.then_some(Limit::Memory { mb: self.spec.memory_mb }))
    }
}

#[derive(Default)]
pub(crate) struct Registry {
    live: Mutex<HashMap<u64, Arc<Live>>>,
    next: AtomicU64,
}

impl Registry {
    /// Takes charge of a sandbox, and cleans up after it whenever and however it ends.
    pub fn adopt(
        self: &Arc<Self>,
        (pidfd, procfs, cgroup): (OwnedFd, Procfs, Cgroup),
        spec: Spec,
        workspace: Option<(WorkspaceId, Workspace)>,
    ) -> Result<Arc<Live>> {
        let (owner, workspace) = workspace.unzip();
        let live = Arc::new(Live {
            number: self.next.fetch_add(1, SeqCst),
            spec,
            procfs,
            owner,
            gone: CancellationToken::new(),
            agent: watch(pidfd)?,
            cgroup,
            workspace: workspace.into(),
            ending: false.into(),
            workers: Mutex::default(),
            epoch: 1.into(),
            loss: Loss::default(),
            blamed: Mutex::default(),
            memory_kills: 0.into(),
        });
        self.live.lock().insert(live.number, live.clone());
        tokio::spawn(self.clone().bury(live.clone()));
        Ok(live)
    }

    async fn bury(self: Arc<Self>, live: Arc<Live>) {
        let _ = live.agent.readable().await;
        live.destroy();
        tokio::task::spawn_blocking(move || {
            if let Some(limit) = live.take_blame() {
                live.blame(limit);
            }
            live.cgroup.remove();
            let workspace = live.workspace.lock().take();
            if let Some(workspace) = workspace {
                workspace.close();
            }
            self.live.lock().remove(&live.number);
            live.gone.cancel();
        });
    }

    pub fn all(&self) -> Vec<Arc<Live>> {
        self.live.lock().values().cloned().collect()
    }

    /// Stops the chosen sandboxes, and returns when they are gone.
    pub async fn stop(&self, chosen: impl Fn(&Live) -> bool) {
        let stopping: Vec<_> =
            self.live.lock().values().filter(|live| chosen(live)).cloned().collect();
        stopping.iter().for_each(|live| live.destroy());
        for live in stopping {
            live.stop().await;
        }
    }
}

#[allow(unsafe_code)]
fn watch(pidfd: OwnedFd) -> std::io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` keeps the same descriptor open for as long as it lives.
    Ok(unsafe { AsyncFd::register_with_interest(pidfd, Interest::READABLE) }?)
}

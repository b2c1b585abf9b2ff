//! The handle of a running sandbox.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;

use crate::live::Live;
use crate::node::blocking;
use crate::protocol::{Ids, ToAgent, ZYGOTE_NAME};
use crate::scope::Scope;
use crate::wire::{Channel, Link};
use crate::worker::Worker;
use crate::{Result, Spec, Workspace};

/// How long the agent may take over a request before the sandbox is given up.
pub(crate) const AGENT_TIMEOUT: Duration = Duration::from_secs(10);

/// A running sandbox. Any number of calls may use it at once. It stops when its last handle, and
/// its last [`crate::Process`], is dropped.
#[derive(Clone)]
pub struct Sandbox {
    pub(crate) shared: Arc<Shared>,
    pub(crate) scope: Option<Arc<Scope>>,
}

pub(crate) struct Shared {
    pub live: Arc<Live>,
    pub host_ids: Ids,
    /// Held from request to answer, so that no worker starts while everything is being killed.
    pub agent: tokio::sync::Mutex<Link>,
    pub idle: Mutex<Vec<Worker>>,
    proxy_listener: Mutex<Option<TcpListener>>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.live.destroy();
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
        let (agent, proxy_listener) = (agent.into(), Some(proxy).into());
        let shared = Shared { live, host_ids, agent, idle: Mutex::default(), proxy_listener };
        Self { shared: shared.into(), scope: None }
    }

    /// A handle on the same sandbox, whose [`Self::kill_all`] kills only what was started through
    /// it and its clones.
    pub fn scope(&self) -> Self {
        Self { shared: self.shared.clone(), scope: Some(Arc::default()) }
    }

    /// A handle on the same sandbox with no scope.
    pub fn whole(&self) -> Self {
        Self { shared: self.shared.clone(), scope: None }
    }

    pub fn spec(&self) -> &Spec {
        &self.shared.live.spec
    }

    /// `None` for a throwaway sandbox, and once it has ended.
    pub fn workspace(&self) -> Option<Workspace> {
        self.shared.live.workspace()
    }

    /// The listener at [`crate::PROXY_PORT`] inside the sandbox. Only the first call gets it.
    pub fn take_proxy_listener(&self) -> Option<TcpListener> {
        self.shared.proxy_listener.lock().take()
    }

    pub fn loopback(&self) -> Loopback {
        Loopback(Arc::downgrade(&self.shared))
    }

    pub fn is_alive(&self) -> bool {
        self.shared.live.is_alive()
    }

    /// Returns once it has ended, for whatever reason, and nothing of it is left but its files.
    pub async fn died(&self) {
        self.shared.live.gone.cancelled().await;
    }

    pub async fn stop(&self) {
        self.shared.live.stop().await;
    }

    /// Returns once every command and background job is dead, or every one of this handle's scope.
    /// If a scope's cannot be shown to be, all are killed. If they cannot, the sandbox is destroyed.
    pub async fn kill_all(&self) {
        let shared = self.shared.clone();
        match self.scope.clone() {
            None => shared.kill_everything(None).await,
            Some(scope) => {
                let kill = async move { scope.kill(|epoch| shared.kill_everything(epoch)).await };
                let _ = tokio::spawn(kill).await;
            }
        }
    }

    pub async fn status(&self) -> Result<Status> {
        let live = self.shared.live.clone();
        blocking(move || {
            let running = live.procfs.list()?.into_iter().filter_map(|process| {
                let command = live.procfs.command_line(process.pid)?;
                (!command.is_empty() && command != ZYGOTE_NAME).then_some(Running {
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
}

impl Shared {
    /// With an `epoch`, does nothing if that one is over, since what it held is dead already.
    pub async fn kill_everything(self: Arc<Self>, epoch: Option<u64>) {
        // A task, so that a caller who gives up cannot leave the agent's answer unread.
        let killing = tokio::spawn(async move {
            let mut agent = self.agent.lock().await;
            if epoch.is_some_and(|epoch| epoch != self.live.epoch()) {
                return;
            }
            self.live.begin_epoch();
            self.idle.lock().clear();
            let ask = async {
                agent.send(&ToAgent::KillAll, &[]).await?;
                agent.receive::<()>().await?;
                self.live.procfs.list()
            };
            if !matches!(timeout(AGENT_TIMEOUT, ask).await, Ok(Ok(left)) if left.is_empty()) {
                self.live.stop().await;
            }
        });
        let _ = killing.await;
    }
}

/// A way to the servers on a sandbox's own loopback. It does not keep the sandbox alive.
#[derive(Clone)]
pub struct Loopback(Weak<Shared>);

impl Loopback {
    pub async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(AGENT_TIMEOUT))?;
        let shared = self.0.upgrade().ok_or(ErrorKind::NotConnected)?;
        shared.agent.lock().await.send(&ToAgent::MakeSocket, &[theirs.as_fd()]).await?;
        drop((shared, theirs));
        let socket = tokio::task::spawn_blocking(|| {
            let mut answer = Channel::new(ours);
            answer.receive::<()>().and_then(|()| answer.take_fd())
        });
        let socket = std::net::TcpStream::from(socket.await??);
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        TcpSocket::from_std_stream(socket).connect((Ipv4Addr::LOCALHOST, port).into()).await
    }
}

//! Starts sandboxes as a gateway's settings describe them, within the node's caps.

use std::sync::{Arc, Weak};

use tollgate_catalog::SandboxSettings;
use tollgate_dispatch::Cause;
use tollgate_model::{AccountId, WorkspaceId};
use tollgate_sandbox::{Sandbox, Sandboxes, Spec, Workspace};
use tollgate_tool::Failure;

use super::seats::{Seat, Seats};
use crate::SandboxLimits;
use crate::session::berth::Berth;

#[derive(Clone)]
pub(crate) struct SandboxHost {
    sandboxes: Option<Sandboxes>,
    seats: Arc<Seats>,
}

/// A live sandbox, and its seat under the caps.
pub(crate) struct Seated {
    pub sandbox: Sandbox,
    _seat: Seat,
}

impl Seated {
    pub fn has_limits(&self, settings: &SandboxSettings) -> bool {
        let limits = |spec: &Spec| (spec.memory_mb, spec.cpus, spec.processes, spec.disk_mb);
        limits(self.sandbox.spec()) == limits(&spec(settings))
    }
}

fn spec(settings: &SandboxSettings) -> Spec {
    let SandboxSettings { memory_mb, cpus, processes, disk_mb, .. } = *settings;
    Spec { memory_mb, cpus, processes: processes.into(), disk_mb, ..Spec::default() }
}

impl SandboxHost {
    pub fn new(sandboxes: Option<Sandboxes>, limits: SandboxLimits) -> Self {
        Self { sandboxes, seats: Seats::new(limits) }
    }

    /// A workspace's sandbox.
    pub async fn open(
        &self,
        berth: &Arc<Berth>,
        settings: &SandboxSettings,
    ) -> Result<Seated, Cause> {
        let sandboxes = self.available()?;
        let seat =
            self.seats.take(Some(berth.workspace.account.clone()), Arc::downgrade(berth)).await?;
        Ok(Seated {
            sandbox: sandboxes.open(&berth.workspace, &spec(settings)).await.map_err(cause)?,
            _seat: seat,
        })
    }

    /// A sandbox with no workspace.
    pub async fn throwaway(
        &self,
        account: Option<AccountId>,
        settings: &SandboxSettings,
    ) -> Result<Seated, Cause> {
        let sandboxes = self.available()?;
        let seat = self.seats.take(account, Weak::new()).await?;
        Ok(Seated {
            sandbox: sandboxes.throwaway(&spec(settings)).await.map_err(cause)?,
            _seat: seat,
        })
    }

    /// A workspace's files, whether or not its sandbox is live.
    pub async fn files(
        &self,
        workspace: &WorkspaceId,
        settings: &SandboxSettings,
    ) -> Result<Workspace, Cause> {
        self.available()?.workspace(workspace, settings.disk_mb).await.map_err(cause)
    }

    pub async fn remove_account(&self, account: &AccountId) -> Result<(), Cause> {
        match &self.sandboxes {
            Some(sandboxes) => sandboxes.remove_account(account).await.map_err(cause),
            None => Ok(()),
        }
    }

    pub async fn shutdown(&self) {
        if let Some(sandboxes) = &self.sandboxes {
            sandboxes.shutdown().await;
        }
    }

    fn available(&self) -> Result<&Sandboxes, Cause> {
        let why = "This node cannot isolate a sandbox. `tollgate doctor` says why";
        self.sandboxes.as_ref().ok_or_else(|| Cause::broke("sandbox_unavailable", why))
    }
}

fn cause(error: tollgate_sandbox::Error) -> Cause {
    Failure::from(error).into()
}

//! Starts sandboxes as a gateway's settings describe them, within the node's caps.

use std::io;
use std::sync::{Arc, OnceLock, Weak};

use tollgate_browser::Browser;
use tollgate_catalog::{Catalog, SandboxSettings};
use tollgate_dispatch::Cause;
use tollgate_egress::proxy::{Proxy, Rules};
use tollgate_model::{AccountId, WorkspaceId};
use tollgate_sandbox::{Mount, Sandbox, Sandboxes, Spec, Workspace};
use tollgate_subagent::ClaudeCode;
use tollgate_tool::Failure;

use super::network::{LiveRules, Network};
use super::seats::{Seat, Seats};
use super::skills::SkillShelf;
use crate::SandboxLimits;
use crate::session::berth::Berth;

#[derive(Clone)]
pub(crate) struct SandboxHost {
    sandboxes: Option<Sandboxes>,
    seats: Arc<Seats>,
    outfit: Arc<Outfit>,
}

/// What this node fits its sandboxes with.
pub(super) struct Outfit {
    pub catalog: Catalog,
    pub network: Network,
    pub skills: SkillShelf,
    pub claude_code: Option<ClaudeCode>,
}

/// A live sandbox, and its seat under the caps.
pub(crate) struct Seated {
    pub sandbox: Sandbox,
    pub fittings: Arc<Fittings>,
    _seat: Seat,
}

/// What lives and ends with one sandbox.
pub(crate) struct Fittings {
    pub proxy: Proxy,
    pub browser: OnceLock<Browser>,
    /// A throwaway sandbox keeps the rules that it started with.
    rules: Option<LiveRules>,
}

impl Fittings {
    /// Brings the proxy's rules up to date.
    pub fn catch_up(&self) {
        self.rules.iter().for_each(LiveRules::catch_up);
    }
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
    pub(super) fn new(sandboxes: Option<Sandboxes>, limits: SandboxLimits, outfit: Outfit) -> Self {
        let outfit = Arc::new(outfit);
        if sandboxes.is_some() {
            // Ahead of the first sandbox, which tries again and reports it if this fails.
            let outfit = outfit.clone();
            tokio::spawn(async move { outfit.network.write_trust().await });
        }
        Self { sandboxes, seats: Seats::new(limits), outfit }
    }

    pub fn skills(&self) -> &SkillShelf {
        &self.outfit.skills
    }

    pub fn claude_code(&self) -> Option<&ClaudeCode> {
        self.outfit.claude_code.as_ref()
    }

    /// A workspace's sandbox.
    pub async fn open(
        &self,
        berth: &Arc<Berth>,
        settings: &SandboxSettings,
    ) -> Result<Seated, Cause> {
        let (sandboxes, workspace) = (self.available()?, &berth.workspace);
        let seat = self.seats.take(Some(workspace.account.clone()), Arc::downgrade(berth)).await?;
        let Outfit { catalog, network, skills: SkillShelf { skills, .. }, claude_code } =
            &*self.outfit;
        let mut spec = spec(settings);
        network.equip(&mut spec).await.map_err(io_cause)?;
        let folders = skills.mounts(&workspace.account).await.map_err(io_cause)?;
        spec.mounts.extend(folders.into_iter().map(|(host, inside)| Mount { host, inside }));
        spec.mounts.extend(claude_code.as_ref().and_then(ClaudeCode::mount));
        spec.env.extend(skills.env());

        let sandbox = sandboxes.open(workspace, &spec).await.map_err(cause)?;
        let proxy = network.serve(&sandbox).map_err(io_cause)?;
        let rules = Some(LiveRules::start(proxy.clone(), catalog.clone(), workspace.clone()));
        Ok(Seated {
            sandbox,
            fittings: Fittings { proxy, browser: OnceLock::new(), rules }.into(),
            _seat: seat,
        })
    }

    /// A sandbox with no workspace, no skills and no credentials.
    pub async fn throwaway(
        &self,
        account: Option<AccountId>,
        settings: &SandboxSettings,
    ) -> Result<Seated, Cause> {
        let sandboxes = self.available()?;
        let hosts = Rules::new(&settings.network)
            .map_err(|error| Cause::broke("invalid_network", error.to_string()))?;
        let seat = self.seats.take(account, Weak::new()).await?;
        let mut spec = spec(settings);
        self.outfit.network.equip(&mut spec).await.map_err(io_cause)?;

        let sandbox = sandboxes.throwaway(&spec).await.map_err(cause)?;
        let proxy = self.outfit.network.serve(&sandbox).map_err(io_cause)?;
        proxy.set_rules(hosts);
        Ok(Seated {
            sandbox,
            fittings: Fittings { proxy, browser: OnceLock::new(), rules: None }.into(),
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

    /// The same, unless the workspace has never been used.
    pub async fn existing_files(
        &self,
        workspace: &WorkspaceId,
    ) -> Result<Option<Workspace>, Cause> {
        self.available()?.existing_workspace(workspace).await.map_err(cause)
    }

    pub async fn remove_account(&self, account: &AccountId) -> Result<(), Cause> {
        self.skills().remove_account(account).await?;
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

fn io_cause(error: io::Error) -> Cause {
    cause(error.into())
}

//! Hands a call to the kind of tool that it is for.

mod computer;
pub(crate) mod connectors;
mod network;
mod plugins;
mod refresh;
pub(crate) mod sandboxes;
mod seats;
mod skills;
mod stdio;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tollgate_browser::Chromium;
use tollgate_catalog::{Builtins, Catalog, Connections, Gateway, Snapshot};
use tollgate_dispatch::{Cause, Job, Target};
use tollgate_egress::Egress;
use tollgate_model::{AccountId, GatewayId, SecretKey, WorkspaceId};
use tollgate_sandbox::Sandboxes;
use tollgate_skills::Skills;
use tollgate_subagent::{ClaudeCode, Tally};
use tollgate_telemetry::metrics::ToolKind;
use tollgate_tool::{Call, Failure, Reply};
use tollgate_web::Web;
use url::Url;

use self::connectors::Connectors;
use self::network::Network;
use self::plugins::Plugins;
use self::sandboxes::{Outfit, SandboxHost};
use self::skills::SkillShelf;
use crate::SandboxLimits;
use crate::session::Place;

/// What this node has for running tools.
pub struct Toolkit {
    /// `None` where the machine cannot isolate one. Its tools are then withheld.
    pub sandboxes: Option<Sandboxes>,
    pub egress: Egress,
    pub web: Web,
    pub plugin_cache: PathBuf,
    pub command_timeout: Duration,
    pub skills: Skills,
    pub chromium: Option<Chromium>,
    pub claude_code: Option<ClaudeCode>,
    /// Where the certificates that sandboxes trust are written.
    pub trust_folder: PathBuf,
}

impl Toolkit {
    /// The built-in tools that this node can run.
    pub fn builtins(&self) -> Builtins {
        let mut all = self.web.tools();
        if self.sandboxes.is_some() {
            let mut own = tollgate_computer::tools();
            for (_, tools) in own.iter_mut().filter(|(name, _)| name.as_str() == "computer") {
                tools.push(tollgate_subagent::tool());
            }
            all.extend(own);
            all.extend(self.chromium.is_some().then(tollgate_browser::tools));
        }
        all
    }
}

/// Why a tool gave no result, and whether that leaves its effect unknown.
pub(crate) enum Fault {
    Clear(Cause),
    InDoubt(Cause),
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self::Clear(cause)
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::AnswerLost { .. } | Failure::Stopped => Self::InDoubt(failure.into()),
            Failure::Broke { .. } | Failure::Upstream(_) => Self::Clear(failure.into()),
        }
    }
}

pub(crate) struct Tools {
    catalog: Catalog,
    web: Web,
    egress: Egress,
    chromium: Option<Chromium>,
    /// Where a sub-agent's calls go.
    mcp_url: Url,
    computer: tollgate_computer::Settings,
    pub sandboxes: SandboxHost,
    pub connectors: Connectors,
    pub plugins: Plugins,
}

impl Tools {
    pub fn new(
        toolkit: Toolkit,
        catalog: Catalog,
        connections: Connections,
        limits: SandboxLimits,
        secret: &SecretKey,
        mcp_url: Url,
    ) -> Self {
        let Toolkit { egress, web, chromium, plugin_cache, command_timeout, .. } = toolkit;
        let sandboxes = SandboxHost::new(
            toolkit.sandboxes,
            limits,
            Outfit {
                network: Network::new(egress.clone(), secret, toolkit.trust_folder),
                skills: SkillShelf::new(toolkit.skills, catalog.clone()),
                claude_code: toolkit.claude_code,
                catalog: catalog.clone(),
            },
        );
        Self {
            connectors: Connectors::new(
                catalog.clone(),
                connections,
                egress.clone(),
                sandboxes.clone(),
            ),
            plugins: Plugins::new(catalog.clone(), plugin_cache, egress.clone(), sandboxes.clone()),
            computer: tollgate_computer::Settings { command_timeout, ..Default::default() },
            catalog,
            web,
            egress,
            chromium,
            mcp_url,
            sandboxes,
        }
    }

    /// A call has a `tally` exactly when it is for a sub-agent.
    pub async fn run(
        &self,
        job: &Job,
        call: &Call,
        place: Option<&Place>,
        tally: Option<&Tally>,
    ) -> Result<Reply, Fault> {
        match &job.target {
            Target::Connector(connector) => self.connectors.call(connector, job, call).await,
            Target::Plugin { name, version } => {
                self.plugins.call(name, *version, job, call).boxed().await
            }
            Target::Builtin(capability) => match capability.as_str() {
                web @ ("web" | "http") => {
                    Ok(self.web.run(web, &job.tool.spec.name, &job.arguments, call).boxed().await?)
                }
                other => self.in_sandbox(other, job, call, place, tally).boxed().await,
            },
        }
    }

    pub async fn gateway_of(&self, workspace: &WorkspaceId) -> Result<Arc<Gateway>, Cause> {
        gateway(&self.catalog, &workspace.account, &workspace.gateway).await
    }

    pub fn kind(&self, job: &Job) -> ToolKind {
        match &job.target {
            Target::Connector(connector) => self.connectors.kind(connector, &job.origin.account),
            Target::Plugin { .. } => ToolKind::Plugin,
            Target::Builtin(capability) => match capability.as_str() {
                "web" | "http" => ToolKind::Web,
                "browser" => ToolKind::Browser,
                _ => ToolKind::Sandbox,
            },
        }
    }
}

async fn gateway(
    catalog: &Catalog,
    account: &AccountId,
    name: &GatewayId,
) -> Result<Arc<Gateway>, Cause> {
    look_up(catalog, |snapshot| snapshot.gateway(account.as_str(), name.as_str()))
        .await
        .ok_or_else(|| gone("gateway"))
}

/// The node that checked a call may have seen a change that this one has not yet.
async fn look_up<T>(
    catalog: &Catalog,
    find: impl Fn(&Snapshot) -> Option<&Arc<T>>,
) -> Option<Arc<T>> {
    if let Some(found) = find(&catalog.snapshot()) {
        return Some(found.clone());
    }
    catalog.refresh().boxed().await.ok()?;
    find(&catalog.snapshot()).cloned()
}

fn gone(what: &str) -> Cause {
    Cause::broke(
        "changed",
        format!("The call's {what} was changed or removed as the call arrived. Try again"),
    )
}

//! Hands a call to the kind of tool that it is for.

pub(crate) mod connectors;
mod plugins;
mod refresh;
pub(crate) mod sandboxes;
mod seats;
mod stdio;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tollgate_catalog::{Builtins, Catalog, Connections, Gateway, Snapshot};
use tollgate_dispatch::{Cause, Job, Target};
use tollgate_egress::Egress;
use tollgate_sandbox::Sandboxes;
use tollgate_telemetry::metrics::ToolKind;
use tollgate_tool::{Call, Failure, Reply};
use tollgate_web::Web;

use self::connectors::Connectors;
use self::plugins::Plugins;
use self::sandboxes::SandboxHost;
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
}

impl Toolkit {
    /// The built-in tools that this node can run.
    pub fn builtins(&self) -> Builtins {
        let mut all = self.web.tools();
        if self.sandboxes.is_some() {
            all.extend(tollgate_computer::tools());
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
    ) -> Self {
        let Toolkit { sandboxes, egress, web, plugin_cache, command_timeout } = toolkit;
        let sandboxes = SandboxHost::new(sandboxes, limits);
        Self {
            connectors: Connectors::new(
                catalog.clone(),
                connections,
                egress.clone(),
                sandboxes.clone(),
            ),
            plugins: Plugins::new(catalog.clone(), plugin_cache, egress, sandboxes.clone()),
            computer: tollgate_computer::Settings { command_timeout, ..Default::default() },
            catalog,
            web,
            sandboxes,
        }
    }

    pub async fn run(&self, job: &Job, call: &Call, place: Option<&Place>) -> Result<Reply, Fault> {
        match &job.target {
            Target::Connector(connector) => self.connectors.call(connector, job, call).await,
            Target::Plugin { name, version } => {
                self.plugins.call(name, *version, job, call).boxed().await
            }
            Target::Builtin(capability) => {
                self.builtin(capability.as_str(), job, call, place).boxed().await
            }
        }
    }

    async fn builtin(
        &self,
        capability: &str,
        job: &Job,
        call: &Call,
        place: Option<&Place>,
    ) -> Result<Reply, Fault> {
        let (tool, arguments) = (job.tool.spec.name.as_str(), &job.arguments);
        Ok(match (capability, place) {
            ("web" | "http", _) => self.web.run(capability, tool, arguments, call).await?,
            (_, Some(place)) => {
                let gateway = gateway(&self.catalog, job).await?;
                let sandbox = place
                    .berth
                    .sandbox(&self.sandboxes, &gateway.settings.sandbox, place.run.as_ref())
                    .await?;
                tollgate_computer::run(&sandbox, capability, tool, arguments, call, &self.computer)
                    .await?
            }
            (_, None) => return Err(gone("workspace").into()),
        })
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

async fn gateway(catalog: &Catalog, job: &Job) -> Result<Arc<Gateway>, Cause> {
    let (account, name) = (job.origin.account.as_str(), job.origin.gateway.as_str());
    look_up(catalog, |snapshot| snapshot.gateway(account, name))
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

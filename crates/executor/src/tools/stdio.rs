//! Runs stdio MCP servers, each in a sandbox of its own.

use futures::future::BoxFuture;
use tollgate_catalog::SandboxSettings;
use tollgate_connector::{Launcher, Owner, Process, StdioDefinition};
use tollgate_dispatch::Cause;
use tollgate_model::AccountId;
use tollgate_sandbox::Program;
use tollgate_tool::Failure;

use super::sandboxes::SandboxHost;

pub(super) struct SandboxLauncher {
    pub host: SandboxHost,
    /// Whose seat an inspection takes.
    pub account: Option<AccountId>,
}

impl Launcher for SandboxLauncher {
    fn launch<'a>(
        &'a self,
        stdio: &'a StdioDefinition,
        owner: Option<&'a Owner>,
    ) -> BoxFuture<'a, Result<Process, Failure>> {
        Box::pin(async move {
            let settings = SandboxSettings {
                memory_mb: stdio.memory_mb,
                cpus: stdio.cpus,
                processes: stdio.processes.try_into().unwrap_or(u32::MAX),
                disk_mb: stdio.disk_mb,
                network: stdio.network.clone(),
                ..SandboxSettings::default()
            };
            let account = owner.map(|owner| owner.account.clone()).or_else(|| self.account.clone());
            let seated = self.host.throwaway(account, &settings).await.map_err(failure)?;
            let env = stdio
                .env
                .iter()
                .map(|(name, value)| (name.clone(), value.expose().to_owned()))
                .collect();
            let mut process =
                seated.sandbox.spawn(Program { env, ..Program::new(stdio.argv()) }).await?;
            let (Some(stdin), Some(stdout), Some(stderr)) =
                (process.stdin.take(), process.stdout.take(), process.stderr.take())
            else {
                unreachable!("a new process has its three pipes");
            };
            Ok(Process {
                stdin: Box::new(stdin),
                stdout: Box::new(stdout),
                stderr: Box::new(stderr),
                guard: Box::new((process, seated)),
            })
        })
    }
}

fn failure(cause: Cause) -> Failure {
    match cause {
        Cause::Broke { reason, message } => Failure::Broke { reason: reason.into(), message },
        Cause::Busy { message } => Failure::broke("at_capacity", message),
        other => Failure::broke("sandbox_unavailable", format!("{other:?}")),
    }
}

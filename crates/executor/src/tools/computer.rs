//! The built-in tools that need a sandbox: commands and files, the browser and sub-agents.

use std::sync::Arc;
use std::time::Duration;

use tollgate_browser::Browser;
use tollgate_catalog::{SandboxSettings, SubAgent};
use tollgate_dispatch::{Cause, Job};
use tollgate_sandbox::Sandbox;
use tollgate_subagent::{Setup, Surroundings, Tally};
use tollgate_tool::{Call, Reply};

use super::sandboxes::Fittings;
use super::{Fault, Tools, gateway, gone};
use crate::session::Place;

const NO_MODEL: &str = "This gateway has no model for sub_agent. Do the task with the other tools, \
                        or ask the operator to add the gateway's sub_agent setting";

impl Tools {
    pub(super) async fn in_sandbox(
        &self,
        capability: &str,
        job: &Job,
        call: &Call,
        place: Option<&Place>,
        tally: Option<&Tally>,
    ) -> Result<Reply, Fault> {
        let (tool, arguments) = (job.tool.spec.name.as_str(), &job.arguments);
        let settings = gateway(&self.catalog, &job.origin.account, &job.origin.gateway)
            .await?
            .settings
            .clone();
        if capability == "browser" && !job.tool.needs_workspace {
            return self.read_page(&settings.sandbox, job, call).await;
        }
        let agent = match (tally, &settings.sub_agent) {
            (Some(_), None) => return Ok(Reply::error(NO_MODEL)),
            (tally, agent) => tally.zip(agent.as_ref()),
        };

        let place = place.ok_or_else(|| gone("workspace"))?;
        let shelf = self.sandboxes.skills();
        shelf.sync(&job.origin.account).await?;
        match tool {
            "bash_tool" | "exec" => shelf.skills.prepare_for(arguments.text().get(), call).await?,
            _ => shelf.skills.anticipate(arguments.text().get()),
        }
        let (sandbox, fittings) =
            place.berth.sandbox(&self.sandboxes, &settings.sandbox, place.run.as_ref()).await?;
        fittings.catch_up();

        Ok(if capability == "browser" {
            // The browser serves every run, so it belongs to none.
            self.browser(&fittings)?.run(&sandbox.whole(), tool, arguments, call).await?
        } else if let Some((tally, agent)) = agent {
            let surroundings =
                Surroundings { sandbox: &sandbox, proxy: &fittings.proxy, egress: &self.egress };
            tollgate_subagent::run(
                surroundings,
                self.agent_setup(agent, job),
                tally,
                arguments,
                call,
            )
            .await?
        } else {
            self.command_or_file(capability, &sandbox, &fittings, job, call).await?
        })
    }

    async fn command_or_file(
        &self,
        capability: &str,
        sandbox: &Sandbox,
        fittings: &Fittings,
        job: &Job,
        call: &Call,
    ) -> Result<Reply, Fault> {
        let proxy = fittings.proxy.clone();
        let share =
            job.links.clone().map(|links| Arc::new(move |path: &str| links.file(path)) as _);
        let settings = tollgate_computer::Settings {
            share,
            network_refusals: Some(Arc::new(move || proxy.take_refusals())),
            ..self.computer.clone()
        };
        let tool = &job.tool.spec.name;
        Ok(tollgate_computer::run(sandbox, capability, tool, &job.arguments, call, &settings)
            .await?)
    }

    async fn read_page(
        &self,
        settings: &SandboxSettings,
        job: &Job,
        call: &Call,
    ) -> Result<Reply, Fault> {
        let seated = self.sandboxes.throwaway(Some(job.origin.account.clone()), settings).await?;
        let browser = self.browser(&seated.fittings)?;
        let read = browser.run(&seated.sandbox, &job.tool.spec.name, &job.arguments, call).await;
        seated.sandbox.stop().await;
        Ok(read?)
    }

    fn browser<'a>(&self, fittings: &'a Fittings) -> Result<&'a Browser, Cause> {
        let why = "This node has no Chromium. `tollgate doctor` says why";
        let chromium =
            self.chromium.as_ref().ok_or_else(|| Cause::broke("browser_unavailable", why))?;
        Ok(fittings.browser.get_or_init(|| Browser::new(chromium.clone())))
    }

    fn agent_setup(&self, agent: &SubAgent, job: &Job) -> Setup {
        let servers = job
            .mcp_servers
            .iter()
            .map(|server| (server.name.clone(), server.token.expose().into()));
        Setup {
            model_url: agent.base_url.clone(),
            credential: agent.credential.expose().into(),
            model: agent.model.clone(),
            max_turns: agent.max_turns,
            timeout: Duration::from_secs(agent.timeout_seconds),
            command: agent.command.clone(),
            claude_code: self.sandboxes.claude_code().cloned(),
            mcp_url: self.mcp_url.clone(),
            mcp_servers: servers.collect(),
            run: job.run.as_ref().map(ToString::to_string),
        }
    }
}

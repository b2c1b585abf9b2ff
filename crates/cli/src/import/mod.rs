//! Moving a client's servers behind a gateway. One that cannot move does not hold up the rest.

mod servers;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use reqwest::Method;
use serde_json::{Value, json};

use crate::api::{Api, Resource};
use crate::apply::{Action, Kind, Report, Step, Wish};
use crate::input::{Variables, read_jsonc};
use crate::manage::{InGateway, Name};
use crate::output::{self, Output};

#[derive(Args)]
pub struct Import {
    /// A JSON file of Claude, Cursor or VS Code that lists MCP servers
    file: PathBuf,
    /// Replace a connector of the same name that has other settings
    #[arg(long)]
    replace: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    gateway: InGateway,
}

impl Import {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let configuration = read_jsonc(&self.file)?;
        let servers = servers::find(&configuration)
            .with_context(|| format!("cannot import {}", self.file.display()))?;
        let account = self.gateway.account.name(api).await?.parse().map_err(anyhow::Error::msg)?;
        let gateway = self.gateway.find(api).await?;
        gateway.get().await?;

        let (mut report, mut variables) = (Report::new(out, self.dry_run), Variables::default());
        let (mut imported, mut failures) = (Vec::new(), 0);
        for (label, server) in servers {
            if servers::is_disabled(server) {
                output::note(format_args!("Skipped {label}, which is disabled"));
                continue;
            }
            let import = async {
                let name = servers::connector_name(label)?;
                ensure!(!imported.contains(&name), "another server became {name}; rename one");
                let step = self.plan(&account, &name, server, &mut variables, api).await?;
                if step.action != Action::Resend || self.replace {
                    report.take(&step, api).await?;
                } else {
                    output::note(format_args!("Kept {name} with the secrets that it has"));
                }
                anyhow::Ok(name)
            };
            match import.await {
                Ok(name) => imported.push(name),
                Err(error) => {
                    output::note(variables.hide(&format!("Skipped {label}: {error:#}")));
                    failures += 1;
                }
            }
        }
        self.expose(&gateway, &imported).await?;
        report.finish()?;
        ensure!(failures == 0, "{failures} of the servers could not be imported");
        Ok(())
    }

    async fn plan(
        &self,
        account: &Name,
        name: &Name,
        server: &Value,
        variables: &mut Variables,
        api: &Api,
    ) -> Result<Step> {
        let mut wish = Wish::new(Kind::Connector, Some(account.clone()), name.clone());
        wish.fill(servers::definition(server)?, Path::new(""), variables)?;
        // These files are full of keys, in arguments and paths too.
        wish.private.extend(["url", "command", "args"].map(String::from));
        let step = Step::plan(wish, api).await?;
        ensure!(
            step.action != Action::Update || self.replace,
            "the connector {name} exists with other settings; --replace replaces it"
        );
        Ok(step)
    }

    async fn expose(&self, gateway: &Resource<'_>, connectors: &[Name]) -> Result<()> {
        let reply = gateway.get().await?;
        let settings = reply.get("effective").unwrap_or(&reply);
        let mut capabilities: Vec<Name> = serde_json::from_value(settings["capabilities"].clone())?;
        let mut missing = connectors.to_vec();
        missing.retain(|name| !capabilities.contains(name));
        if missing.is_empty() || settings["all_own_capabilities"] == true {
            return Ok(());
        }
        let names = missing.iter().map(Name::to_string).collect::<Vec<_>>().join(", ");
        let target = format!("{names} to the gateway {}", self.gateway.gateway);
        if self.dry_run {
            output::note(format_args!("Would add {target}"));
            return Ok(());
        }
        capabilities.extend(missing);
        let change = json!({"capabilities": capabilities});
        gateway
            .write(Method::PATCH, &change)
            .await
            .with_context(|| format!("cannot add {target}"))?;
        output::note(format_args!("Added {target}"));
        Ok(())
    }
}

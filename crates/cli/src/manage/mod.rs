//! The commands that list, show and change one kind of thing each.

pub mod fleet;
pub mod keys;
pub mod money;
pub mod records;
pub mod settings;
pub mod uploads;

use std::io::{self, IsTerminal};
use std::str::FromStr;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use tollgate_model::{AccountId, GatewayId};

use crate::api::{Api, Resource};
use crate::output::{self, Output};

const DEFAULT: &str = "default";

/// The name of anything that the API keeps. All follow one rule, which keeps them one path segment.
#[derive(Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse::<GatewayId>() {
            Ok(_) => Ok(Self(text)),
            Err(_) => Err(format!(
                "{text:?} is not a name: use 1 to 64 letters, digits, hyphens or underscores"
            )),
        }
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Args)]
pub struct InAccount {
    /// The account [default: an account token's own, else `default`]
    #[arg(short, long, global = true, env = "TOLLGATE_ACCOUNT")]
    account: Option<AccountId>,
}

impl InAccount {
    pub async fn name(&self, api: &Api) -> Result<String> {
        Ok(match &self.account {
            Some(name) => name.to_string(),
            None => api.at("me").get().await?["account"].as_str().unwrap_or(DEFAULT).into(),
        })
    }

    pub async fn find<'a>(&self, api: &'a Api) -> Result<Resource<'a>> {
        Ok(api.account(self.name(api).await?))
    }
}

#[derive(Args)]
pub struct InGateway {
    #[command(flatten)]
    pub account: InAccount,
    /// The gateway
    #[arg(short, long, global = true, env = "TOLLGATE_GATEWAY", default_value = DEFAULT)]
    pub gateway: GatewayId,
}

impl InGateway {
    pub async fn find<'a>(&self, api: &'a Api) -> Result<Resource<'a>> {
        Ok(self.account.find(api).await?.at("gateways").at(&self.gateway))
    }
}

#[derive(Args)]
pub struct Owner {
    #[command(flatten)]
    account: InAccount,
    /// The operator's, which every account may use, in place of an account's
    #[arg(long, global = true)]
    shared: bool,
}

impl Owner {
    async fn find<'a>(&self, api: &'a Api, collection: &str) -> Result<Resource<'a>> {
        let account = if self.shared { None } else { Some(self.account.name(api).await?) };
        Ok(api.owned(account, collection))
    }
}

#[derive(Args)]
pub struct Deletion {
    name: Name,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

impl Deletion {
    /// `loses` is what else goes, such as " with its keys".
    async fn run(self, all: &Resource<'_>, noun: &str, loses: &str, out: Output) -> Result<()> {
        let (member, what) = (all.at(&self.name), format!("the {noun} {}{loses}", self.name));
        if !self.yes {
            member.get().await?;
            ensure!(io::stdin().is_terminal(), "this deletes {what}; add --yes to go on");
            output::note(format_args!("Delete {what}? [y/N]"));
            let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
            let agrees = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
            ensure!(agrees, "nothing was deleted");
        }
        output::waiting("Deleting", member.delete()).await?;
        out.done(&json!({"deleted": self.name.0}), format_args!("Deleted {what}"))
    }
}

/// Passes on what a reply warns of.
pub fn warn(subject: impl std::fmt::Display, reply: &Value) {
    for warning in reply["warnings"].as_array().into_iter().flatten() {
        output::note(format_args!("warning: {subject}: {}", output::cell(warning)));
    }
}

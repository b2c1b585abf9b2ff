//! What is a table of settings under a name: accounts, gateways, plans, connectors and webhooks.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::json;

use super::{Deletion, InAccount, Name, Owner};
use crate::api::{Api, Resource};
use crate::input::{Fields, Variables, complete_connector};
use crate::output::{self, Column, Output};

struct Kind {
    noun: &'static str,
    /// What is deleted with one.
    loses: &'static str,
    columns: &'static [Column],
}

const ACCOUNT: Kind = Kind {
    noun: "account",
    loses: " with its balance, records, secrets and workspaces",
    columns: &[
        ("NAME", "/name"),
        ("BALANCE", "/balance"),
        ("HELD", "/held"),
        ("SPENT", "/spent"),
        ("CREDIT LIMIT", "/credit_limit"),
        ("CAP", "/cap"),
        ("SUSPENDED", "/suspended"),
    ],
};
const GATEWAY: Kind = Kind {
    noun: "gateway",
    loses: " with its keys",
    columns: &[
        ("NAME", "/name"),
        ("PLAN", "/plan"),
        ("CAPABILITIES", "/effective/capabilities|/capabilities"),
        ("URL", "/url"),
    ],
};
const PLAN: Kind = Kind {
    noun: "plan",
    loses: "",
    columns: &[
        ("NAME", "/name"),
        ("CAPABILITIES", "/capabilities"),
        ("PER MINUTE", "/rate_limit/per_minute"),
        ("CAP", "/cap"),
    ],
};
const CONNECTOR: Kind = Kind {
    noun: "connector",
    loses: " with its credentials",
    columns: &[
        ("NAME", "/name"),
        ("KIND", "/kind"),
        ("TOOLS", "/tool_count"),
        ("UPSTREAM", "/url|/base_url|/command"),
    ],
};
const WEBHOOK: Kind = Kind {
    noun: "webhook",
    loses: "",
    columns: &[("NAME", "/name"), ("URL", "/url"), ("EVENTS", "/events")],
};

#[derive(Subcommand)]
enum Action {
    /// List them all
    #[command(alias = "ls")]
    List,
    /// Show one
    #[command(alias = "show")]
    Get { name: Name },
    /// Make one; settings that are not given take their defaults
    #[command(alias = "add")]
    Create {
        name: Name,
        #[command(flatten)]
        fields: Fields,
        /// Replace one of this name, if there is one
        #[arg(long)]
        replace: bool,
    },
    /// Change some settings, and keep the rest
    #[command(alias = "set")]
    Update {
        name: Name,
        #[command(flatten)]
        fields: Fields,
    },
    /// Delete one
    #[command(alias = "rm")]
    Delete(Deletion),
}

impl Action {
    async fn run(self, all: Resource<'_>, kind: Kind, out: Output) -> Result<()> {
        let (name, fields, method) = match self {
            Self::List => return out.table(all.all().await?, kind.columns),
            Self::Get { name } => return out.record(&all.at(name).get().await?),
            Self::Delete(deletion) => return deletion.run(&all, kind.noun, kind.loses, out).await,
            Self::Update { name, fields } => (name, fields, Method::PATCH),
            Self::Create { name, fields, replace } => {
                ensure!(
                    replace || all.at(&name).find().await?.is_none(),
                    "the {} {name} exists already; use `update`, or add --replace",
                    kind.noun
                );
                (name, fields, Method::PUT)
            }
        };
        let mut variables = Variables::default();
        let mut settings = fields.read(&mut variables)?;
        if kind.noun == CONNECTOR.noun {
            complete_connector(&mut settings, fields.folder())?;
        }
        let reply = output::waiting("Saving", all.at(name).write(method, &settings)).await;
        out.record(&reply.map_err(|error| variables.hide_in(error.into()))?)
    }
}

#[derive(Args)]
pub struct Accounts {
    #[command(subcommand)]
    action: AccountAction,
}

#[derive(Subcommand)]
enum AccountAction {
    #[command(flatten)]
    Edit(Action),
    /// Refuse all of an account's calls
    Suspend { name: Name },
    /// Serve a suspended account again
    Resume { name: Name },
}

impl Accounts {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let (name, suspended, done) = match self.action {
            AccountAction::Edit(edit) => return edit.run(api.at("accounts"), ACCOUNT, out).await,
            AccountAction::Suspend { name } => (name, true, "Suspended"),
            AccountAction::Resume { name } => (name, false, "Resumed"),
        };
        let change = json!({"suspended": suspended});
        let account = api.account(&name).write(Method::PATCH, &change).await?;
        out.done(&account, format_args!("{done} {name}"))
    }
}

#[derive(Args)]
pub struct Gateways {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    account: InAccount,
}

impl Gateways {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        self.action.run(self.account.find(api).await?.at("gateways"), GATEWAY, out).await
    }
}

#[derive(Args)]
pub struct Plans {
    #[command(subcommand)]
    action: Action,
}

impl Plans {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        self.action.run(api.at("plans"), PLAN, out).await
    }
}

#[derive(Args)]
pub struct Webhooks {
    #[command(subcommand)]
    action: Action,
}

impl Webhooks {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        self.action.run(api.at("webhooks"), WEBHOOK, out).await
    }
}

#[derive(Args)]
pub struct Connectors {
    #[command(subcommand)]
    action: ConnectorAction,
    #[command(flatten)]
    owner: Owner,
}

#[derive(Subcommand)]
enum ConnectorAction {
    #[command(flatten)]
    Edit(Action),
    /// Ask the upstream for its tools again
    Refresh { name: Name },
}

impl Connectors {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let all = self.owner.find(api, "connectors").await?;
        match self.action {
            ConnectorAction::Edit(edit) => edit.run(all, CONNECTOR, out).await,
            ConnectorAction::Refresh { name } => {
                out.record(&output::waiting("Asking", all.at(name).at("refresh").post()).await?)
            }
        }
    }
}

//! What is running now: nodes and sessions.

use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use tollgate_model::{AccountId, NodeId};

use super::Name;
use crate::api::{Api, ApiError, Resource};
use crate::output::{self, Column, Output};

const POLL: Duration = Duration::from_millis(250);
const SESSION_COLUMNS: &[Column] = &[
    ("ID", "/id"),
    ("ACCOUNT", "/account"),
    ("GATEWAY", "/gateway"),
    ("SUBJECT", "/subject"),
    ("CHAT", "/chat"),
    ("NODE", "/node"),
    ("CALLS", "/calls"),
    ("LAST USED", "/last_used_at"),
];
const NODE_COLUMNS: &[Column] = &[
    ("ID", "/id"),
    ("STATE", "/state"),
    ("SHARDS", "/shards"),
    ("SESSIONS", "/sessions"),
    ("ROLES", "/roles"),
];

#[derive(Args)]
pub struct Sessions {
    #[command(subcommand)]
    action: SessionAction,
}

#[derive(Subcommand)]
enum SessionAction {
    /// List them all
    #[command(alias = "ls")]
    List {
        /// Only this account's
        #[arg(short, long)]
        account: Option<AccountId>,
    },
    /// Stop a session's sandbox, and keep its files
    Stop { id: Name },
}

impl Sessions {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let all = api.at("sessions");
        match self.action {
            SessionAction::List { account } => {
                out.table(all.with("account", account).all().await?, SESSION_COLUMNS)
            }
            SessionAction::Stop { id } => {
                all.at(&id).delete().await?;
                out.done(&json!({"stopped": id.to_string()}), format_args!("Stopped {id}"))
            }
        }
    }
}

#[derive(Args)]
pub struct Nodes {
    #[command(subcommand)]
    action: NodeAction,
}

#[derive(Subcommand)]
enum NodeAction {
    /// List them all
    #[command(alias = "ls")]
    List,
    /// Have a node hand over its shards and sessions
    Drain {
        id: NodeId,
        /// Return only when it has none left, or has exited
        #[arg(long)]
        wait: bool,
    },
}

impl Nodes {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let NodeAction::Drain { id, wait } = self.action else {
            return out.table(api.at("nodes").all().await?, NODE_COLUMNS);
        };
        let node = api.at("nodes").at(&id);
        let draining = node.at("drain").post().await?;
        if !wait {
            return out.done(&draining, format_args!("{id} is draining"));
        }
        until_empty(&node).await?;
        out.done(&json!({"drained": id}), format_args!("{id} is drained"))
    }
}

async fn until_empty(node: &Resource<'_>) -> Result<()> {
    let bar = output::bar("Draining:", "{pos} shards and sessions left");
    loop {
        match node.find().await {
            // The node that is being asked may be the one that drains, and then exits.
            Ok(None) | Err(ApiError::NotRunning(_)) => return Ok(()),
            Ok(Some(node)) => match left(&node) {
                0 => return Ok(()),
                left => bar.set_position(left),
            },
            Err(error) if error.is_passing() => {}
            Err(error) => return Err(error.into()),
        }
        tokio::time::sleep(POLL).await;
    }
}

fn left(node: &Value) -> u64 {
    ["shards", "sessions"].iter().filter_map(|field| node[field].as_u64()).sum()
}

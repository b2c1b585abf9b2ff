//! What has happened: calls, usage and the audit log.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use jiff::civil::Date;
use reqwest::Method;
use serde_json::Value;
use tollgate_model::{AccountId, CallId};

use super::InAccount;
use crate::api::{Api, ApiError, Resource};
use crate::output::{self, Column, Output, Reader};

const POLL: Duration = Duration::from_millis(500);
/// Most polls find few calls or none.
const FIRST_PAGE: usize = 20;
/// How far a follower may fall behind before it skips ahead.
const MAX_BACKLOG: usize = 100_000;
const CALL_COLUMNS: &[Column] = &[
    ("TIME", "/settled_at"),
    ("ID", "/id"),
    ("GATEWAY", "/gateway"),
    ("TOOL", "/tool"),
    ("OUTCOME", "/outcome"),
    ("COST", "/cost"),
    ("CALLER", "/caller"),
];
const USAGE_COLUMNS: &[Column] = &[
    ("DAY", "/day"),
    ("GATEWAY", "/gateway"),
    ("CALLER", "/caller"),
    ("TOOL", "/tool"),
    ("CALLS", "/calls"),
    ("ERRORS", "/errors"),
    ("COST", "/cost"),
    ("REFUNDED", "/refunded"),
];
const AUDIT_COLUMNS: &[Column] = &[
    ("TIME", "/time"),
    ("ACTOR", "/actor"),
    ("STATUS", "/status"),
    ("METHOD", "/method"),
    ("PATH", "/path"),
];

#[derive(Args)]
pub struct Calls {
    /// Show only this call
    #[arg(conflicts_with_all = ["follow", "limit"])]
    id: Option<CallId>,
    /// Go on printing calls as they end, oldest first
    #[arg(short, long)]
    follow: bool,
    /// How many of the latest to show
    #[arg(short = 'n', long, default_value_t = 20)]
    limit: usize,
    #[command(flatten)]
    account: InAccount,
}

impl Calls {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let calls = self.account.find(api).await?.at("calls");
        match self.id {
            Some(id) => out.record(&calls.at(id).get().await?),
            None if self.follow => follow(&calls, self.limit, out).await,
            None => out.table(calls.first(self.limit).await?, CALL_COLUMNS),
        }
    }
}

async fn follow(calls: &Resource<'_>, limit: usize, out: Output) -> Result<()> {
    let mut fresh = calls.first(limit.max(1)).await?;
    let mut newest = fresh.first().map(|call| call["id"].clone());
    fresh.truncate(limit);
    let mut is_away = false;
    loop {
        fresh.reverse();
        if out.rows(&fresh, CALL_COLUMNS)? == Reader::Gone {
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
        let polled = since(calls, newest.as_ref()).await;
        let was_away = std::mem::replace(&mut is_away, polled.is_err());
        fresh = match polled {
            Ok(fresh) => fresh,
            Err(error) if !error.is_passing() => return Err(error.into()),
            Err(_) if was_away => Vec::new(),
            Err(error) => {
                output::note(format_args!("Still following, but {error}"));
                Vec::new()
            }
        };
        newest = fresh.first().map(|call| call["id"].clone()).or(newest);
    }
}

/// The calls that ended after the one with the id `seen`, newest first.
async fn since(calls: &Resource<'_>, seen: Option<&Value>) -> Result<Vec<Value>, ApiError> {
    let (mut fresh, mut page) = (Vec::new(), calls.page(None, FIRST_PAGE).await?);
    loop {
        let all = fresh.len() + page.items.len();
        fresh.extend(page.items.into_iter().take_while(|call| Some(&call["id"]) != seen));
        let Some(cursor) = page.next_cursor.filter(|_| fresh.len() == all) else {
            return Ok(fresh);
        };
        if all >= MAX_BACKLOG {
            output::note("Calls end faster than they can be printed, so some are left out");
            return Ok(fresh);
        }
        page = calls.page(Some(&cursor), usize::MAX).await?;
    }
}

#[derive(Args)]
pub struct Usage {
    /// The first day, in UTC, such as 2030-01-31
    #[arg(long, value_name = "DAY")]
    from: Option<Date>,
    /// The last day, which is included
    #[arg(long, value_name = "DAY")]
    to: Option<Date>,
    /// Print CSV, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    account: InAccount,
}

impl Usage {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let usage = self.account.find(api).await?.at("usage");
        let usage = usage.with("from", self.from).with("to", self.to);
        if self.csv {
            let reply = usage.send(Method::GET, |get| get.header("Accept", "text/csv")).await?;
            let text = reply.text().await.map_err(|error| usage.unanswered(error))?;
            return output::pass_on(&text).map(drop);
        }
        let mut rows = usage.all().await?;
        if !out.json {
            let sum = |field| rows.iter().filter_map(|row| row[field].as_u64()).sum::<u64>();
            let sums = ["calls", "errors", "cost", "refunded"].map(|field| (field, sum(field)));
            let mut total = Value::from_iter(sums);
            total["day"] = "total".into();
            rows.push(total);
        }
        out.table(rows, USAGE_COLUMNS)
    }
}

#[derive(Args)]
pub struct Audit {
    /// Only the changes to this account
    #[arg(short, long)]
    account: Option<AccountId>,
    /// How many of the latest to show
    #[arg(short = 'n', long, default_value_t = 50)]
    limit: usize,
}

impl Audit {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let log = api.at("audit").with("account", self.account);
        out.table(log.first(self.limit).await?, AUDIT_COLUMNS)
    }
}

//! Usage added up for charts: by day, and for the accounts, callers and tools that spent the most.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};
use tollgate_ledger::{Unavailable, UsageRow};
use tollgate_model::{AccountId, Credits, Timestamp};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Routes;
use crate::access::{Operator, Within};
use crate::problem::Reply;
use crate::request::Params;
use crate::{Admin, Problem};

const DEFAULT_DAYS: u16 = 30;
const MAX_DAYS: u16 = 366;
const RANKED: usize = 8;
const ACCOUNTS_AT_ONCE: usize = 16;
/// How long a request waits for a new count of all accounts before it takes the one before.
const PATIENCE: Duration = Duration::from_millis(60);
/// After a count, none starts for this many times as long as it took, which bounds their load.
const REST: u32 = 10;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(summarize_deployment)).routes(routes!(summarize_account))
}

#[derive(Clone, Default, Serialize, ToSchema)]
struct Tally {
    /// Of the day, account, caller or tool.
    name: String,
    calls: u64,
    errors: u64,
    /// Charged, less refunds.
    cost: Credits,
}

impl Tally {
    fn add(&mut self, row: &UsageRow) {
        self.calls += row.calls;
        self.errors += row.errors;
        self.cost = self.cost.saturating_add(row.cost);
    }
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = UsageSummary)]
struct Summary {
    total: Tally,
    /// Every day in UTC, up to today.
    days: Vec<Tally>,
    accounts: Vec<Tally>,
    /// Empty for the whole deployment, since a caller's name means something in one account only.
    callers: Vec<Tally>,
    tools: Vec<Tally>,
    as_of: Timestamp,
    /// A newer count is under way.
    outdated: bool,
}

#[derive(Default)]
struct Tallies(HashMap<String, Tally>);

impl Tallies {
    fn add(&mut self, name: &str, row: &UsageRow) {
        self.0.entry(name.into()).or_default().add(row);
    }

    fn highest(self) -> Vec<Tally> {
        let mut all: Vec<_> = self.0.into_iter().map(|(name, sum)| Tally { name, ..sum }).collect();
        all.sort_by(|a, b| (b.cost, b.calls, &a.name).cmp(&(a.cost, a.calls, &b.name)));
        all.truncate(RANKED);
        all
    }
}

/// The last count of all accounts, and the lock that lets one run at a time.
#[derive(Default)]
pub(crate) struct Overview {
    last: watch::Sender<Option<(Summary, Instant)>>,
    counting: Arc<Mutex<()>>,
}

impl Overview {
    /// The last count, and whether it is time for another.
    fn last(&self) -> Option<(Summary, bool)> {
        self.last.borrow().clone().map(|(summary, next)| (summary, next <= Instant::now()))
    }
}

impl Admin {
    async fn summarize(
        &self,
        accounts: Vec<AccountId>,
        days: u16,
        by_caller: bool,
    ) -> Result<Summary, Unavailable> {
        let as_of = Timestamp::now();
        let today = TimeZone::UTC.to_datetime(as_of.into()).date();
        let first = today.saturating_sub(i32::from(days - 1).days());
        let dates: Vec<Date> = first.series(1.day()).take(days.into()).collect();
        let mut days: Vec<_> =
            dates.iter().map(|date| Tally { name: date.to_string(), ..Tally::default() }).collect();
        let mut total = Tally { name: "total".into(), ..Tally::default() };
        let [mut spenders, mut callers, mut tools] = <[Tallies; 3]>::default();

        let read = |account| async move {
            self.ledger.usage(&account, Some(first), Some(today)).await.map(|rows| (account, rows))
        };
        let mut usage = stream::iter(accounts).map(read).buffer_unordered(ACCOUNTS_AT_ONCE);
        while let Some((account, rows)) = usage.try_next().await? {
            for row in &rows {
                total.add(row);
                if let Ok(day) = dates.binary_search(&row.day) {
                    days[day].add(row);
                }
                spenders.add(account.as_str(), row);
                tools.add(&row.tool, row);
                if by_caller {
                    callers.add(row.caller.as_str(), row);
                }
            }
        }
        let [accounts, callers, tools] = [spenders, callers, tools].map(Tallies::highest);
        Ok(Summary { total, days, accounts, callers, tools, as_of, outdated: false })
    }

    /// Only while `overview.counting` is held.
    async fn count_all(&self) -> Result<Summary, Unavailable> {
        if let Some((summary, false)) = self.overview.last() {
            return Ok(summary);
        }
        let started = Instant::now();
        let accounts =
            self.catalog.snapshot().accounts(None).map(|each| each.name.clone()).collect();
        let summary = self.summarize(accounts, DEFAULT_DAYS, false).await?;
        let next = Instant::now() + started.elapsed() * REST;
        self.overview.last.send_replace(Some((summary.clone(), next)));
        Ok(summary)
    }
}

/// Add up the last 30 days of all accounts
///
/// A count reads every account. When it takes long, the reply is the count before: see `as_of`.
#[utoipa::path(get, path = "/v1/usage/summary", responses((status = OK, body = Summary)))]
async fn summarize_deployment(_: Operator, State(admin): State<Admin>) -> Reply<Summary> {
    let counting = Arc::clone(&admin.overview.counting);
    let last = admin.overview.last();
    // In a task of its own, so that it goes on when this request has stopped waiting.
    let count = |turn| {
        tokio::spawn(async move {
            let _turn = turn;
            admin.count_all().await
        })
    };
    let Some((last, due)) = last else {
        return Ok(Json(count(counting.lock_owned().await).await??));
    };
    if due
        && let Ok(turn) = counting.try_lock_owned()
        && let Ok(counted) = tokio::time::timeout(PATIENCE, count(turn)).await
    {
        return Ok(Json(counted??));
    }
    Ok(Json(Summary { outdated: due, ..last }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Recent {
    /// How many days, up to today. The default is 30.
    #[param(minimum = 1, maximum = 366)]
    days: Option<u16>,
}

/// Add up an account's last days
#[utoipa::path(get, path = "/v1/accounts/{account}/usage/summary", params(Recent), responses((status = OK, body = Summary)))]
async fn summarize_account(
    within: Within,
    State(admin): State<Admin>,
    Params(recent): Params<Recent>,
) -> Reply<Summary> {
    let days = recent.days.unwrap_or(DEFAULT_DAYS);
    if !(1..=MAX_DAYS).contains(&days) {
        return Err(Problem::invalid("days", format_args!("must be from 1 to {MAX_DAYS}")));
    }
    Ok(Json(admin.summarize(vec![within.name().clone()], days, true).await?))
}

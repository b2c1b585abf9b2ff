//! Credits, refunds, and checking the books.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tollgate_model::{AccountId, CallId, IdempotencyKey};

use super::InAccount;
use crate::api::{Api, Resource};
use crate::output::{self, Column, Output, Reader, cell};

/// How many accounts are checked at once.
const MAX_CHECKS: usize = 4;
const FEED_COLUMNS: &[Column] = &[
    ("CURSOR", "/cursor"),
    ("TIME", "/at"),
    ("KIND", "/kind"),
    ("AMOUNT", "/amount"),
    ("CALL", "/call_id"),
    ("TOOL", "/tool"),
    ("CALLER", "/caller"),
];

#[derive(Args)]
struct Once {
    /// A repeat with the same key, such as an invoice's number, moves no more money
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<IdempotencyKey>,
}

impl Once {
    async fn send(self, to: Resource<'_>, body: Value, out: Output) -> Result<()> {
        let key = self.idempotency_key.map_or(CallId::mint().to_string(), |key| key.to_string());
        let account = to.post_once(&key, &body).await.inspect_err(|error| {
            if error.may_have_happened() {
                output::note(format_args!(
                    "The money may have moved. To try again safely, add --idempotency-key {key}"
                ));
            }
        })?;
        let (name, balance) = (cell(&account["name"]), cell(&account["balance"]));
        out.done(&account, format_args!("The balance of {name} is now {balance}"))
    }
}

#[derive(Args)]
pub struct Credits {
    #[command(subcommand)]
    action: CreditAction,
}

#[derive(Subcommand)]
enum CreditAction {
    /// Top up an account
    Add {
        account: AccountId,
        amount: u64,
        #[command(flatten)]
        once: Once,
    },
}

impl Credits {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let CreditAction::Add { account, amount, once } = self.action;
        once.send(api.account(account).at("credits"), json!({"amount": amount}), out).await
    }
}

#[derive(Args)]
pub struct Refund {
    /// The call's id, from `tollgate calls`
    call: CallId,
    /// [default: all that is not refunded yet]
    #[arg(long)]
    amount: Option<u64>,
    #[command(flatten)]
    once: Once,
    #[command(flatten)]
    account: InAccount,
}

impl Refund {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let refund = json!({"call_id": self.call, "amount": self.amount});
        self.once.send(self.account.find(api).await?.at("refunds"), refund, out).await
    }
}

#[derive(Args)]
pub struct Ledger {
    #[command(subcommand)]
    action: LedgerAction,
}

#[derive(Subcommand)]
enum LedgerAction {
    /// Recompute balances from their records, and fail if one differs
    Verify {
        /// [default: every account]
        accounts: Vec<AccountId>,
    },
    /// Print an account's charges, refunds and credits, oldest first
    Feed {
        /// Only the entries after this one
        #[arg(long, value_name = "CURSOR")]
        after: Option<String>,
        #[command(flatten)]
        account: InAccount,
    },
}

impl Ledger {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        match self.action {
            LedgerAction::Verify { accounts } => verify(api, &accounts, out).await,
            LedgerAction::Feed { after, account } => {
                feed(account.find(api).await?.at("feed"), after, out).await
            }
        }
    }
}

async fn feed(feed: Resource<'_>, mut cursor: Option<String>, out: Output) -> Result<()> {
    loop {
        let page = feed.page(cursor.as_deref(), usize::MAX).await?;
        if page.items.is_empty() || out.rows(&page.items, FEED_COLUMNS)? == Reader::Gone {
            return Ok(());
        }
        cursor = page.next_cursor;
    }
}

async fn verify(api: &Api, chosen: &[AccountId], out: Output) -> Result<()> {
    let names: Vec<String> = match chosen {
        [] => api.at("accounts").all().await?.iter().map(|each| cell(&each["name"])).collect(),
        _ => chosen.iter().map(ToString::to_string).collect(),
    };
    let bar = output::bar("Verifying", "{pos}/{len} accounts");
    bar.set_length(names.len() as u64);
    let check = async |name: String| {
        let mut audit = api.account(&name).at("verify").get().await?;
        audit["account"] = name.into();
        bar.inc(1);
        anyhow::Ok(audit)
    };
    let audits: Vec<_> = stream::iter(names).map(check).buffered(MAX_CHECKS).try_collect().await?;
    drop(bar);
    report(audits, out)
}

fn report(audits: Vec<Value>, out: Output) -> Result<()> {
    let mut problems = 0;
    for audit in &audits {
        for problem in audit["problems"].as_array().into_iter().flatten() {
            output::note(format_args!("{}: {}", cell(&audit["account"]), cell(problem)));
            problems += 1;
        }
    }
    let records: u64 = audits.iter().filter_map(|audit| audit["records"].as_u64()).sum();
    let summary = format!("Accounts: {}, records: {records}, problems: {problems}", audits.len());
    out.done(&audits.into(), summary)?;
    ensure!(problems == 0, "the ledger does not add up");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_problem_fails_the_check() {
        let audit = |problems: &[&str]| json!({"account": "a", "records": 1, "problems": problems});
        let out = Output { json: false };
        assert!(report(vec![audit(&[])], out).is_ok());
        assert!(report(vec![audit(&[]), audit(&["spent differs"])], out).is_err());
    }
}

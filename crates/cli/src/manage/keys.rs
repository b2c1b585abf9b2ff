//! Keys and account tokens. A new one's secret is alone on stdout, so that a script can take it.

use anyhow::Result;
use clap::{Args, Subcommand};
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use reqwest::Method;
use serde_json::{Value, json};
use tollgate_model::{Caller, Cap};

use super::{InAccount, InGateway, Name};
use crate::api::{Api, Resource};
use crate::input::{Fields, Variables};
use crate::output::{self, Column, Output, cell};

const KEY_COLUMNS: &[Column] = &[
    ("ID", "/id"),
    ("SUBJECT", "/subject"),
    ("CAP", "/cap"),
    ("DELEGATES", "/delegates"),
    ("CREATED", "/created_at"),
    ("EXPIRES", "/expires_at"),
];
const TOKEN_COLUMNS: &[Column] =
    &[("ID", "/id"), ("LABEL", "/label"), ("CREATED", "/created_at"), ("EXPIRES", "/expires_at")];

#[derive(Args)]
pub struct KeySettings {
    /// Who calls with it; a subject has its own workspaces and rate limit
    #[arg(long)]
    pub subject: Option<Caller>,
    /// The most that it may spend, such as 500/day, 9000/month or 100/total
    #[arg(long, value_parser = cap)]
    cap: Option<Cap>,
    /// Make X-User-Email the caller, for a chat front end
    #[arg(long)]
    pub delegates: bool,
    #[command(flatten)]
    expiry: Expiry,
}

#[derive(Args)]
struct Expiry {
    /// When it stops working: a span such as 30d, a date (at 00:00 UTC) or an RFC 3339 time
    #[arg(long, value_parser = expiry, value_name = "WHEN")]
    expires: Option<Timestamp>,
}

impl KeySettings {
    pub async fn mint(&self, gateway: &Resource<'_>) -> Result<Value> {
        let Self { subject, cap, delegates, expiry } = self;
        let settings = json!({
            "subject": subject, "cap": cap, "delegates": delegates, "expires_at": expiry.expires,
        });
        Ok(gateway.at("keys").write(Method::POST, &settings).await?)
    }
}

fn cap(text: &str) -> Result<Cap, &'static str> {
    let read = |(credits, per): (&str, &str)| {
        let cap = json!({"credits": credits.parse::<u64>().ok()?, "per": per.to_lowercase()});
        serde_json::from_value(cap).ok()
    };
    text.split_once('/').and_then(read).ok_or("use a whole number, then /day, /month or /total")
}

fn expiry(text: &str) -> Result<Timestamp, &'static str> {
    let now = Timestamp::now();
    let after = || now.checked_add(humantime::parse_duration(text).ok()?).ok();
    let midnight = || {
        let day = Date::strptime("%Y-%m-%d", text).ok()?;
        TimeZone::UTC.to_timestamp(day.into()).ok()
    };
    match text.parse().ok().or_else(midnight).or_else(after) {
        Some(time) if time > now => Ok(time),
        Some(_) => Err("that time has passed"),
        None => Err("use a form such as 30d, 2030-01-31 or 2030-01-31T12:00:00Z"),
    }
}

fn show_secret(minted: &Value, noun: &str, out: Output) -> Result<()> {
    let id = cell(&minted["id"]);
    output::note(format_args!("Made the {noun} {id}. It is shown only this once."));
    out.done(minted, cell(&minted[noun]))
}

async fn revoke(all: &Resource<'_>, id: &Name, out: Output) -> Result<()> {
    all.at(id).delete().await?;
    out.done(&json!({"revoked": id.to_string()}), format_args!("Revoked {id}"))
}

#[derive(Args)]
pub struct Keys {
    #[command(subcommand)]
    action: KeyAction,
    #[command(flatten)]
    gateway: InGateway,
}

#[derive(Subcommand)]
enum KeyAction {
    /// List a gateway's keys
    #[command(alias = "ls")]
    List,
    /// Mint a key, and print it
    #[command(alias = "add")]
    Create(KeySettings),
    /// Change a key's settings, and keep its secret
    #[command(alias = "set")]
    Update {
        id: Name,
        #[command(flatten)]
        fields: Fields,
    },
    /// Stop a key from working
    #[command(aliases = ["delete", "rm"])]
    Revoke { id: Name },
}

impl Keys {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let gateway = self.gateway.find(api).await?;
        let all = gateway.at("keys");
        match self.action {
            KeyAction::List => out.table(all.all().await?, KEY_COLUMNS),
            KeyAction::Create(settings) => show_secret(&settings.mint(&gateway).await?, "key", out),
            KeyAction::Update { id, fields } => {
                let settings = fields.read(&mut Variables::default())?;
                out.record(&all.at(id).write(Method::PATCH, &settings).await?)
            }
            KeyAction::Revoke { id } => revoke(&all, &id, out).await,
        }
    }
}

#[derive(Args)]
pub struct Tokens {
    #[command(subcommand)]
    action: TokenAction,
    #[command(flatten)]
    account: InAccount,
}

#[derive(Subcommand)]
enum TokenAction {
    /// List an account's tokens
    #[command(alias = "ls")]
    List,
    /// Mint a token, and print it
    #[command(alias = "add")]
    Create {
        /// Says what it is for
        #[arg(long)]
        label: Option<String>,
        #[command(flatten)]
        expiry: Expiry,
    },
    /// Stop a token from working
    #[command(aliases = ["delete", "rm"])]
    Revoke { id: Name },
}

impl Tokens {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let all = self.account.find(api).await?.at("tokens");
        match self.action {
            TokenAction::List => out.table(all.all().await?, TOKEN_COLUMNS),
            TokenAction::Create { label, expiry } => {
                let settings =
                    json!({"label": label.unwrap_or_default(), "expires_at": expiry.expires});
                show_secret(&all.write(Method::POST, &settings).await?, "token", out)
            }
            TokenAction::Revoke { id } => revoke(&all, &id, out).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_is_a_span_a_day_or_a_time_to_come() {
        assert_eq!(expiry("2999-01-31").unwrap().to_string(), "2999-01-31T00:00:00Z");
        assert_eq!(expiry("2999-01-31T12:00+02:00").unwrap().to_string(), "2999-01-31T10:00:00Z");
        assert!(expiry("30d").unwrap() > expiry("29d").unwrap());
        for unclear in ["30", "2001-01-01", "01/02/2999", "2999-01-31T12:00"] {
            assert!(expiry(unclear).is_err(), "{unclear}");
        }
    }
}

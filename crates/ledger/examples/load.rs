//! Measures the ledger alone on a real store, with 64 calls at a time. Linux only.
//!
//! `cargo run --release -p tollgate-ledger --example load -- CALLS ACCOUNTS [keys]`

use std::error::Error;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use tollgate_cluster::Supervisor;
use tollgate_ledger::{Admission, Call, Claim, HoldRequest, Ledger, Limits, Settings, Terms};
use tollgate_model::{AccountId, CallId, CallOutcome, Credits};
use tollgate_store::Store;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

const AT_ONCE: usize = 64;
const ROUNDS: usize = 5;

/// A numbered field of a file in `/proc/self`.
fn own(file: &str, field: usize) -> Outcome<u64> {
    let text = std::fs::read_to_string(format!("/proc/self/{file}"))?;
    Ok(text.split(' ').nth(field).ok_or("no such field")?.parse()?)
}

fn cpu() -> Outcome<Duration> {
    Ok(Duration::from_millis(10 * (own("stat", 13)? + own("stat", 14)?)))
}

async fn calls(ledger: Ledger, accounts: Vec<AccountId>, count: usize, keys: bool) -> Outcome<()> {
    let (gateway, caller, node) =
        ("default".parse()?, "alice@example.com".parse()?, "node-1".parse()?);
    let call = Call {
        id: CallId::mint(),
        gateway,
        key: Some("key-1".parse()?),
        caller,
        tool: "echo".into(),
        node,
        trace_id: None,
    };
    for account in accounts.iter().cycle().take(count) {
        let call = Call { id: CallId::mint(), ..call.clone() };
        let key = keys.then(|| call.id.to_string().parse()).transpose()?;
        let claim = key.map(|key| Claim::new(&call.gateway, &call.caller, &key, [0; 32]));
        let (limits, price) = (Limits::default(), Credits(1));
        ledger.standing(account, Terms::default()).await?;
        let request = HoldRequest {
            account: account.clone(),
            call,
            limits,
            run: None,
            minimum: price,
            wanted: price,
            read_only: false,
            claim,
        };
        let Admission::Granted(hold) = ledger.hold(request).await? else {
            return Err("a new key was known".into());
        };
        hold.settle(
            CallOutcome::Ok,
            price,
            keys.then(|| r#"{"content":[{"type":"text","text":"hi"}]}"#.into()),
        )
        .await?;
    }
    Ok(())
}

async fn start(folder: &std::path::Path, after: &str) -> Outcome<(Store, Supervisor, Ledger)> {
    let (started, root) = (Instant::now(), Supervisor::start().await);
    let store = Store::open(folder)?;
    let ledger = Ledger::start(&root, store.journal(), Settings::default()).await?;
    println!("start {after}: {:.0?}", started.elapsed());
    Ok((store, root, ledger))
}

#[tokio::main]
async fn main() -> Outcome<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [total, accounts, flags @ ..] = &arguments[..] else {
        return Err("give CALLS ACCOUNTS [keys]".into());
    };
    let each = total.parse::<usize>()?.div_ceil(AT_ONCE * ROUNDS);
    let accounts = (0..accounts.parse()?)
        .map(|n: u32| format!("account-{n}").parse())
        .collect::<Result<Vec<AccountId>, _>>()?;
    let folder = tempfile::tempdir()?;
    let (store, root, ledger) = start(folder.path(), "when empty").await?;
    try_join_all(accounts.iter().map(|account| ledger.credit(account, Credits(1 << 40), None)))
        .await?;

    let round = each * AT_ONCE;
    for done in (1..=ROUNDS).map(|rounds| rounds * round) {
        let (started, used) = (Instant::now(), cpu()?);
        let clients = (0..AT_ONCE).map(|client| {
            let own =
                accounts.iter().skip(client % accounts.len()).step_by(AT_ONCE).cloned().collect();
            tokio::spawn(calls(ledger.clone(), own, each, !flags.is_empty()))
        });
        try_join_all(clients).await?.into_iter().collect::<Outcome<()>>()?;
        println!(
            "{done} calls: {:.0} a second, {:.1?} of CPU and {} bytes of disk each, {} MiB resident",
            round as f64 / started.elapsed().as_secs_f64(),
            (cpu()? - used) / round as u32,
            folder.path().join("db").metadata()?.len() / done as u64,
            own("statm", 1)? / 256,
        );
    }

    let started = Instant::now();
    let page = ledger.calls(&accounts[0], None, 1000).await?;
    ledger.call(&accounts[0], page.items[0].id).await?.ok_or("a listed call was not found")?;
    ledger.usage(&accounts[0], None, None).await?;
    println!("a page of calls, one by id, and usage: {:.0?}", started.elapsed());

    root.shutdown().await;
    store.close().await;
    let (store, root, ledger) = start(folder.path(), "with the log to replay").await?;
    let spent: u64 = ledger.totals_of(&accounts).await?.iter().map(|totals| totals.spent.0).sum();
    assert_eq!(spent, (ROUNDS * round) as u64);
    ledger.shutdown().await;
    root.shutdown().await;
    store.close().await;
    start(folder.path(), "after a shutdown").await?.0.close().await;
    Ok(())
}

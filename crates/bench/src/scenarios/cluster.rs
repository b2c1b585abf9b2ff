//! A call that crosses nodes, and how soon an account is served after its node is lost.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures::future::try_join_all;
use http::Method;
use rustix::process::Signal;
use tollgate_test_postgres::Postgres;

use super::BUSY;
use crate::client::Ask;
use crate::load::{Load, Until, contest};
use crate::node::Node;
use crate::process::free_address;
use crate::{Options, report, upstream};

const ACCOUNTS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn run(options: &Options) -> anyhow::Result<()> {
    let (upstream, postgres) = (upstream::start().await?, Postgres::start());
    let until = Until::Time(options.turn());
    let single = Node::start(options).await?;
    let (own, alone) = (single.many_proxied(ACCOUNTS, upstream.address).await?, [&single.server]);

    // The first node owns no shard, so every call through it crosses to another.
    for count in [2, 4, 8] {
        let database = postgres.new_database();
        let nodes = start(options, &database, count).await?;
        let asks = nodes[0].many_proxied(ACCOUNTS, upstream.address).await?;
        let watched: Vec<_> = nodes.iter().map(|node| &node.server).collect();
        // A cluster grows with its load. The same load over more nodes makes smaller batches.
        for connections in BTreeSet::from([BUSY, BUSY * (count - 1)]) {
            let (before, calls) = (transactions(&database).await?, Cell::new(0));
            let across = |number: u64| {
                calls.set(calls.get() + 1);
                asks[number as usize % ACCOUNTS].clone()
            };
            let [one, many] = contest([
                (Load::new(connections, until, &alone), &|n| own[n as usize % ACCOUNTS].clone()),
                (Load::new(connections, until, &watched), &across),
            ])
            .await?;
            let per_call =
                (transactions(&database).await? - before) as f64 / f64::from(calls.get());
            let work = format!("{count} nodes, {connections} connections");
            report::load(&format!("{work}, {per_call:.2} write transactions a call"), &many);
            report::ratio("CPU a call over all of them, against one node", many.cpu, one.cpu, 2.0);
        }
        if count == 4 {
            for (node, signal, what) in [(1, Signal::KILL, "death"), (2, Signal::STOP, "pause")] {
                nodes[node].server.signal(signal);
                report::within(
                    &format!("Every account is served after a node's {what}"),
                    all_served(&asks).await?,
                    Duration::from_secs(5),
                );
            }
            nodes[2].server.signal(Signal::CONT);
        }
    }
    Ok(())
}

async fn start(options: &Options, database: &str, count: usize) -> anyhow::Result<Vec<Node>> {
    let nodes = try_join_all((0..count).map(async |number| {
        let roles = if number == 0 { "gateway,executor" } else { "gateway,ledger,limiter" };
        let listen = free_address()?.to_string();
        Node::start_with(
            options,
            &[
                ("TOLLGATE_DATABASE_URL", database),
                ("TOLLGATE_CLUSTER_LISTEN", &listen),
                ("TOLLGATE_ROLES", roles),
            ],
        )
        .await
    }));
    let (nodes, began) = (nodes.await?, Instant::now());
    loop {
        let listed = nodes[0].admin.to(Method::GET, "/v1/nodes", "").json().await?;
        let shards = listed["items"]
            .as_array()
            .context("no nodes are listed")?
            .iter()
            .filter_map(|node| node["shards"].as_u64());
        let shards: Vec<_> = shards.filter(|shards| *shards > 0).collect();
        if shards.len() == count - 1
            && shards.iter().all(|own| shards.iter().all(|other| own.abs_diff(*other) <= own / 2))
        {
            return Ok(nodes);
        }
        anyhow::ensure!(began.elapsed() < PATIENCE, "the shards did not spread: {listed}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Counts the transactions that wrote, by the ids that they used up.
async fn transactions(database: &str) -> anyhow::Result<i64> {
    let (client, connection) = tokio_postgres::connect(database, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    Ok(client.query_one("select txid_current()", &[]).await?.get(0))
}

async fn all_served(asks: &[Ask]) -> anyhow::Result<Duration> {
    let began = Instant::now();
    try_join_all(asks.iter().map(async |ask| {
        while let Err(error) = ask.once().await {
            anyhow::ensure!(began.elapsed() < PATIENCE, "an account is still not served: {error}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }))
    .await?;
    Ok(began.elapsed())
}

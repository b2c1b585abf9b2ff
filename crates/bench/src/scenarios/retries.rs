//! What supersession and idempotency keys cost.

use std::cell::Cell;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use serde_json::json;

use super::{BUSY, sandbox};
use crate::client::Connection;
use crate::load::{Load, Until, contest, percentile};
use crate::node::Node;
use crate::report::{self, mib};
use crate::{Options, upstream};

pub async fn run(options: &Options) -> anyhow::Result<()> {
    let upstream = upstream::start().await?;
    let node = Node::start(options).await?;
    supersession(&node).await?;

    let echo = node.proxied("acme", upstream.address).await?;
    let keys = Cell::new(0);
    let keyed = |_| {
        keys.set(keys.get() + 1);
        echo.with("idempotency-key", &format!("{:032x}", rand::random::<u128>()))
    };
    let watched = [&node.server];
    let load = Load::new(BUSY, Until::Time(options.turn()), &watched);
    let [plain, with_key] = contest([(load, &|_| echo.clone()), (load, &keyed)]).await?;
    report::ratio(
        "CPU of a proxied call with a new idempotency key, against none",
        with_key.cpu,
        plain.cpu,
        1.25,
    );

    let mut memory = Vec::new();
    for total in [500_000u64, 750_000, 1_000_000] {
        Load::new(BUSY, Until::Calls(total.saturating_sub(keys.get())), &[]).run(keyed).await?;
        memory.push(mib(node.server.memory()));
    }
    let work = format!("Memory at a million keys, against half a million ({memory:.0?} MiB)");
    report::at_most(&work, memory[2] / memory[0], 1.1, "x");
    Ok(())
}

/// From the sending of a new run's call until the old run's caller has its error.
async fn supersession(node: &Node) -> anyhow::Result<()> {
    let endpoint = node.tenant("runs", json!({})).await?;
    let (mut old, mut new) =
        (Connection::open(endpoint.address).await?, Connection::open(endpoint.address).await?);
    let mut times = Vec::new();
    for round in 0..100 {
        let long =
            endpoint.call("bash_tool", json!({"command": "sleep 60 & echo started; sleep 60"}), "");
        let mut stream =
            old.begin(long.with("x-run-id", &format!("old-{round}"))).await?.into_body();
        stream.frame().await.transpose()?;
        let began = Instant::now();
        let next = new.checked(sandbox::echo(&endpoint).with("x-run-id", &format!("new-{round}")));
        let heard = async { anyhow::Ok((stream.collect().await?.to_bytes(), began.elapsed())) };
        let (_, (rest, took)) = tokio::try_join!(next, heard)?;
        anyhow::ensure!(
            String::from_utf8_lossy(&rest).contains(r#""run_superseded":true"#),
            "the old run was not superseded"
        );
        times.push(took);
    }
    report::within(
        "A superseded caller hears, p99",
        percentile(&mut times, 99),
        Duration::from_millis(50),
    );
    Ok(())
}

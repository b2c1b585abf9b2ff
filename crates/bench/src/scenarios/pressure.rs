//! A node with many open streams, with a flooding tenant, and with more load than it can take.

use std::time::Duration;

use http::Method;
use serde_json::json;

use super::{BUSY, plugin};
use crate::client::Connection;
use crate::load::{Load, Until, contest, percentile};
use crate::node::Node;
use crate::offer::offer;
use crate::report::{self, mib};
use crate::{Options, upstream};

const STREAMS: u64 = 10_000;
const FLOODERS_LIMIT_PER_SECOND: u64 = 100;

pub async fn run(options: &Options) -> anyhow::Result<()> {
    let upstream = upstream::start().await?;
    let node = Node::start(options).await?;
    let echo = node.proxied("quiet", upstream.address).await?;

    let (before, mut streams) = (node.server.memory(), Vec::new());
    for _ in 0..STREAMS {
        let mut connection = Connection::open(echo.address).await?;
        let response = connection.begin(echo.to(Method::GET, "/mcp", "")).await?;
        anyhow::ensure!(
            response.status().is_success(),
            "a stream was refused: {}",
            response.status()
        );
        streams.push((connection, response));
    }
    report::at_most(
        "Each of 10,000 open streams",
        (node.server.memory() - before) as f64 / STREAMS as f64 / 1000.0,
        32.0,
        " kB",
    );
    drop(streams);
    tokio::time::sleep(Duration::from_secs(1)).await;

    let flooder = node.proxied("loud", upstream.address).await?;
    node.put("/v1/accounts/loud/gateways/main", json!({"capabilities": ["up"], "rate_limit": {"per_minute": 60 * FLOODERS_LIMIT_PER_SECOND}})).await?;
    let until = Until::Time(options.span() * 2);
    let quiet = Load { pace: Duration::from_millis(3), ..Load::new(1, until, &[]) };
    let flood = Load {
        pace: Duration::from_millis(1000 / FLOODERS_LIMIT_PER_SECOND),
        refusal: Some("-32029"),
        ..Load::new(10, until, &[])
    };
    let mut pairs = Vec::new();
    for _ in 0..3 {
        let alone = quiet.repeat(&echo).await?;
        let (beside, _) = tokio::try_join!(quiet.repeat(&echo), flood.repeat(&flooder))?;
        pairs.push((beside.p99, alone.p99));
    }
    pairs.sort_by_key(|(beside, alone)| beside.as_nanos() * 1000 / alone.as_nanos());
    let (beside, alone) = pairs[1];
    report::ratio("A quiet tenant's p99 beside a flood at 10x its limit", beside, alone, 2.0);

    let (watched, until) = ([&node.server], Until::Time(options.span()));
    let peak = Load::new(BUSY, until, &watched).repeat(&echo).await?;
    let overloaded = Load { refusal: Some("retry"), ..Load::new(32 * BUSY, until, &watched) }
        .repeat(&echo)
        .await?;
    report::load(
        &format!("2,048 connections, in {:.0} MiB", mib(node.server.memory())),
        &overloaded,
    );
    report::at_least(
        "Goodput, against 64 connections",
        100.0 * overloaded.rate() / peak.rate(),
        80.0,
        "%",
    );
    overload(options).await
}

/// With the cores shared, a client can outrun the node only where a call has some work in it.
async fn overload(options: &Options) -> anyhow::Result<()> {
    let node = Node::start(options).await?;
    let add = plugin::adder(&node, "math_slow_add").await?;
    let watched = [&node.server];
    let load = Load::new(BUSY, Until::Time(options.span()), &watched);
    // A new plugin starts slowly, and a peak that is too low would make for too light a load.
    load.repeat(&add).await?;
    let [full] = contest([(load, &|_| add.clone())]).await?;
    let (peak, before) = (full.rate(), node.server.cpu());
    let mut answers = offer(&add, 3.0 * peak, options.span() * 5).await?;
    let goodput = answers.right.len() as f64 / answers.took.as_secs_f64();
    let work = format!("Goodput when offered three times its {peak:.0} plugin calls a second");
    report::at_least(&work, 100.0 * goodput / peak, 80.0, "%");
    let each = (node.server.cpu() - before).div_f64(answers.right.len() as f64);
    let work = "The same for each second of its own CPU, as the client now takes more";
    report::figure(work, format!("{:.0}%", 100.0 * full.cpu.div_duration_f64(each)));
    let [right, refused] = [&mut answers.right, &mut answers.refused].map(|times| {
        let [p50, p99] = [50, 99].map(|percent| report::time(percentile(times, percent)));
        format!("{}, p50 {p50}, p99 {p99}", times.len())
    });
    report::figure("Of those, answered", right);
    report::figure("Refused", refused);
    report::figure("Its memory", format!("{:.0} MiB", mib(node.server.memory())));
    Ok(())
}

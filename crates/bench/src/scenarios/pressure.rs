//! A node with many open streams, with a flooding tenant, and with more load than it can take.

use std::time::Duration;

use http::Method;
use serde_json::json;

use super::{BUSY, plugin};
use crate::client::Connection;
use crate::load::{Load, Until, contest, medians, percentile};
use crate::node::Node;
use crate::offer::{Answers, Offer};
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
    let until = Until::Time(options.turn() * 4);
    let quiet = Load { pace: Duration::from_millis(3), ..Load::new(1, until, &[]) };
    let flood = Load {
        pace: Duration::from_millis(1000 / FLOODERS_LIMIT_PER_SECOND),
        refusal: Some("-32029"),
        ..Load::new(10, until, &[])
    };
    let [beside, alone] = medians(9, async |_| {
        let (beside, _) = tokio::try_join!(quiet.repeat(&echo), flood.repeat(&flooder))?;
        Ok([beside.p99, quiet.repeat(&echo).await?.p99])
    })
    .await?;
    report::ratio("A quiet tenant's p99 beside a flood at 10x its limit", beside, alone, 2.0);

    let (watched, until) = ([&node.server], Until::Time(options.turn() * 2));
    let crowd = Load { refusal: Some("retry"), ..Load::new(32 * BUSY, until, &watched) };
    let ask = |_| echo.clone();
    let [peak, overloaded] =
        contest([(Load::new(BUSY, until, &watched), &ask), (crowd, &ask)]).await?;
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
    let load = Load::new(BUSY, Until::Time(options.turn() * 4), &watched);
    // A new plugin starts slowly, and a peak that is too low would make for too light a load.
    load.repeat(&add).await?;
    let (mut offer, mut answers) = (Offer::new(&add), Answers::default());
    let [at_peak, overloaded, cpu_at_peak, cpu_overloaded] = medians(7, async |_| {
        let (peak, cpu) = (load.repeat(&add).await?, node.server.cpu());
        let (before, span) = (answers.right.len(), options.turn() * 10);
        let good = offer.send(3.0 * peak.rate(), span, &mut answers).await?;
        let cpu = (node.server.cpu() - cpu) / (answers.right.len() - before) as u32;
        Ok([peak.took / peak.calls as u32, span / good, peak.cpu, cpu])
    })
    .await?;
    let peak = at_peak.as_secs_f64().recip();
    let work = format!("Goodput when offered three times its {peak:.0} plugin calls a second");
    report::at_least(&work, 100.0 * at_peak.div_duration_f64(overloaded), 80.0, "%");
    let work = "The same for each second of its own CPU, as the client now takes more";
    report::figure(work, format!("{:.0}%", 100.0 * cpu_at_peak.div_duration_f64(cpu_overloaded)));
    let [right, refused] = [&mut answers.right, &mut answers.refused].map(|times| {
        let [p50, p99] = [50, 99].map(|percent| report::time(percentile(times, percent)));
        format!("{}, p50 {p50}, p99 {p99}", times.len())
    });
    report::figure("Of those, answered", right);
    report::figure("Refused", refused);
    report::figure("Its memory", format!("{:.0} MiB", mib(node.server.memory())));
    Ok(())
}

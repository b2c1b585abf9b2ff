//! Many accounts, and a long history.

use std::time::Duration;

use http::Method;

use super::BUSY;
use crate::load::{Load, Until, contest, latency};
use crate::node::Node;
use crate::report::{self, mib};
use crate::{Options, upstream};

const ACCOUNTS: usize = 10_000;

pub async fn accounts(options: &Options) -> anyhow::Result<()> {
    let upstream = upstream::start().await?;
    let node = Node::start(options).await?;
    let asks = node.many_proxied(ACCOUNTS, upstream.address).await?;
    let spread = |number: u64| asks[number as usize % ACCOUNTS].clone();
    Load::new(BUSY, Until::Calls(ACCOUNTS as u64), &[]).run(spread).await?;
    let watched = [&node.server];
    let load = Load::new(BUSY, Until::Time(options.turn()), &watched);
    let [hot, many] = contest([(load, &|_| asks[0].clone()), (load, &spread)]).await?;
    report::load("One hot account", &hot);
    report::load("10,000 accounts, each with its own connector", &many);
    report::at_least(
        "The slower, against the faster",
        100.0 * hot.rate().min(many.rate()) / hot.rate().max(many.rate()),
        80.0,
        "%",
    );
    Ok(())
}

pub async fn endurance(options: &Options) -> anyhow::Result<()> {
    let upstream = upstream::start().await?;
    let mut node = Node::start(options).await?;
    let asks = node.many_proxied(ACCOUNTS, upstream.address).await?;
    // Half of the calls are one account's, so that its own pages are tried on a long history.
    let ask = |number: u64| {
        asks[if number.is_multiple_of(2) { 0 } else { (number / 2) as usize % ACCOUNTS }].clone()
    };
    let (disk_before, watched) = (node.disk(), [&node.server]);
    let mut tenths = Vec::new();
    for _ in 0..10 {
        let measured = Load::new(BUSY, Until::Calls(options.calls / 10), &watched).run(ask).await?;
        tenths.push((measured, mib(node.server.memory())));
    }
    let ((first, _), (_, memory_half_way), (last, memory)) = (tenths[0], tenths[4], tenths[9]);
    report::load(&format!("The first tenth of {} calls", options.calls), &first);
    report::at_least("Throughput of the last tenth", 100.0 * last.rate() / first.rate(), 90.0, "%");
    report::at_most(
        &format!("Memory at the end ({memory:.0} MiB), against half-way"),
        memory / memory_half_way,
        1.1,
        "x",
    );
    report::at_most(
        "Disk a call",
        node.disk().saturating_sub(disk_before) as f64 / options.calls as f64,
        300.0,
        " bytes",
    );

    for path in [
        "accounts?limit=1000",
        "accounts/a0",
        "accounts/a0/calls?limit=1000",
        "accounts/a9999/calls?limit=1000",
        "accounts/a0/usage",
        "accounts/a0/gateways",
        "nodes",
    ] {
        let took = latency(&node.admin.to(Method::GET, &format!("/v1/{path}"), ""), 5).await?;
        report::within(&format!("`GET /v1/{path}`"), took, Duration::from_millis(100));
    }
    node.restart().await?;
    report::within("Start-up on this data", node.start_up, Duration::from_secs(1));
    Ok(())
}

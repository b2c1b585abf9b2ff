//! A call that goes to an upstream MCP server.

use std::time::Duration;

use serde_json::json;

use super::BUSY;
use crate::load::{Load, Until, contest, latency, medians};
use crate::node::Node;
use crate::report::{self, mib};
use crate::upstream::{ECHOED, MANY_TOOLS, NOUNS, VERBS};
use crate::{Options, peers, upstream};

pub async fn beside_peers(options: &Options) -> anyhow::Result<()> {
    let upstream = upstream::start().await?;
    let (nginx, proxy) =
        (peers::nginx(upstream.address).await?, peers::mcp_proxy(options, upstream.address).await?);
    let node = Node::start(options).await?;
    let echo = peers::handshake(&node.proxied("acme", upstream.address).await?).await?;
    let warm_up = Load::new(BUSY, Until::Calls(10_000), &[]).repeat(&echo).await?;
    node.check_spent("acme", warm_up.calls).await?;

    let servers = [[&nginx.server], [&proxy.server], [&node.server]];
    let run = async |connections| {
        let load =
            |which: usize| Load::new(connections, Until::Time(options.turn()), &servers[which]);
        contest([
            (load(0), &|id| nginx.echo.numbered(id)),
            (load(1), &|id| proxy.echo.numbered(id)),
            (load(2), &|id| echo.numbered(id)),
        ])
        .await
    };
    let (busy, single) = (run(BUSY).await?, run(1).await?);
    for (which, name) in ["nginx", "mcp-proxy", "Tollgate"].into_iter().enumerate() {
        report::load(
            &format!("{name}, 64 connections, in {:.0} MiB", mib(servers[which][0].memory())),
            &busy[which],
        );
        report::load(&format!("{name}, one connection"), &single[which]);
    }
    let [floor, fastest, ours] = busy;
    report::ratio("CPU a call, against nginx", ours.cpu, floor.cpu, 3.0);
    report::ratio("CPU a call, against mcp-proxy", ours.cpu, fastest.cpu, 0.5);
    report::at_least("Throughput, against mcp-proxy", ours.rate() / fastest.rate(), 1.5, "x");
    let [bare, ours, growing, in_place] = medians(41, async |_| {
        let (bare, ours) = (latency(&nginx.echo, 300).await?, latency(&echo, 300).await?);
        Ok([bare, ours, peers::sync()?, peers::sync_in_place()?])
    })
    .await?;
    for (kind, sync) in [("appends", growing), ("writes in place", in_place)] {
        let [bare_text, sync_text] = [bare, sync].map(report::time);
        let work = format!(
            "One connection, against nginx's {bare_text}, two synced {kind} of {sync_text} and 100 µs"
        );
        report::ratio(&work, ours, bare + 2 * sync + Duration::from_micros(100), 1.0);
    }
    Ok(())
}

pub async fn sizes_search_and_tracing(options: &Options) -> anyhow::Result<()> {
    let upstream = upstream::start().await?;
    let node = Node::start(options).await?;
    let echo = node.proxied("acme", upstream.address).await?;
    for bytes in [1_000, 100_000, 1_000_000, 10_000_000] {
        let took = latency(&echo.call("up_echo", json!({"bytes": bytes}), ECHOED), 30).await?;
        let measured = format!("{}, in {:.0} MiB", report::time(took), mib(node.server.memory()));
        report::figure(&format!("A result of {} kB", bytes / 1000), measured);
    }

    let seeker = node
        .tenant("seeker", json!({"capabilities": ["many"], "presentation": "discovery"}))
        .await?;
    node.put(
        "/v1/accounts/seeker/connectors/many",
        json!({"kind": "mcp", "url": format!("http://{}{MANY_TOOLS}", upstream.address)}),
    )
    .await?;
    let search = |number: u64| {
        let query = format!(
            "{} the {} of a customer",
            VERBS[number as usize % VERBS.len()],
            NOUNS[number as usize % NOUNS.len()]
        );
        seeker.call("discover_tools", json!({"query": query}), "many_")
    };
    report::figure(
        "The first search of 10,000 tools, which indexes them",
        report::time(latency(&search(0), 1).await?),
    );
    let searches = Load::new(1, Until::Calls(200), &[]).run(search).await?;
    report::within("`discover_tools` over 10,000 tools", searches.p50, Duration::from_millis(5));

    // The upstream answers a collector's request with an error, so spans are made, encoded and sent.
    let collector = format!("http://{}", upstream.address);
    let sampling = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector),
        ("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"),
        ("OTEL_TRACES_SAMPLER_ARG", "0.01"),
        ("TOLLGATE_LOG", "off"),
    ];
    let traced = Node::start_with(options, &sampling).await?;
    let traced_echo = traced.proxied("acme", upstream.address).await?;
    let servers = [[&node.server], [&traced.server]];
    let load = |which: usize| Load::new(BUSY, Until::Time(options.turn()), &servers[which]);
    let [off, on] =
        contest([(load(0), &|_| echo.clone()), (load(1), &|_| traced_echo.clone())]).await?;
    report::at_least(
        "Throughput with 1% of calls traced",
        100.0 * on.rate() / off.rate(),
        95.0,
        "%",
    );
    Ok(())
}

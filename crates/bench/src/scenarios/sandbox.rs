//! Start-up, and a sandboxed command beside a bare one and beside bubblewrap.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::client::Ask;
use crate::load::{Load, Until, latency, medians, percentile};
use crate::node::Node;
use crate::report::{self, mib};
use crate::{Options, peers};

const BUBBLEWRAP: [&str; 9] =
    ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"];
const PACE: Duration = Duration::from_millis(50);
const LIVE: u64 = 1000;
/// Those of them that are made at that pace.
const PACED: u64 = 100;
const TURNS: u64 = 5;
/// Enough that none is at its cap on live sandboxes.
const ACCOUNTS: u64 = 8;

pub fn echo(endpoint: &Ask) -> Ask {
    endpoint.call("bash_tool", json!({"command": "echo hi"}), r#""text":"hi\n""#)
}

pub async fn run(options: &Options) -> anyhow::Result<()> {
    let mut node = Node::start(options).await?;
    report::within("First start, until ready", node.start_up, Duration::from_millis(200));
    node.restart().await?;
    report::within("A later start", node.start_up, Duration::from_millis(200));
    tokio::time::sleep(Duration::from_secs(1)).await;
    report::at_most("Idle server, resident", mib(node.server.memory()), 50.0, " MiB");

    let mut asks = Vec::new();
    for number in 0..ACCOUNTS {
        asks.push(echo(&node.tenant(&format!("a{number}"), json!({})).await?));
    }
    let in_workspace =
        |number: u64| asks[(number % ACCOUNTS) as usize].with("x-chat-id", &number.to_string());
    let [warm, bare] = beside_bash(&in_workspace(0)).await?;
    report::ratio("Warm `bash_tool`, against a bare `bash -c`", warm, bare, 2.0);
    report::figure(
        "One sync of this disk, of which a call needs two",
        report::time(peers::sync()?),
    );

    let paced = Load { pace: PACE, ..Load::new(1, Until::Calls(PACED / TURNS), &[]) };
    let [ours, theirs] = medians(TURNS, async |turn| {
        let ours = paced.run(|number| in_workspace(1 + turn * PACED / TURNS + number)).await?;
        let once =
            |_| peers::shell(&BUBBLEWRAP, 1).inspect(|took| sleep(PACE.saturating_sub(*took)));
        let mut theirs = (0..PACED / TURNS).map(once).collect::<anyhow::Result<Vec<_>>>()?;
        Ok([ours.p50, percentile(&mut theirs, 50)])
    })
    .await?;
    let work = "A new workspace's first call, 20 a second, against bubblewrap at that pace";
    report::ratio(work, ours, theirs, 1.0);
    let [ours, theirs] = medians(TURNS, async |turn| {
        // Until the node has stopped making sandboxes ahead of need.
        sleep(Duration::from_secs(1));
        let (theirs, each) = (peers::shell(&BUBBLEWRAP, 50)?, (LIVE - PACED) / TURNS);
        let burst = Load::new(1, Until::Calls(each), &[]);
        Ok([burst.run(|number| in_workspace(1 + PACED + turn * each + number)).await?.p50, theirs])
    })
    .await?;
    report::ratio("The same, back to back", ours, theirs, 1.0);

    let each = (node.server.descendants_memory() + node.server.memory()) / LIVE;
    report::at_most(
        "Each of 1,000 idle sandboxes, PSS, with its share of the server",
        mib(each),
        2.0,
        " MiB",
    );
    let [among, bare_now] = beside_bash(&in_workspace(0)).await?;
    report::ratio(
        "The warm call among them, against alone, scaled by the change in a bare `bash -c`",
        among,
        warm.mul_f64(bare_now.div_duration_f64(bare)),
        1.1,
    );
    Ok(())
}

/// The median times of the call and of a bare `bash -c`, which take turns.
async fn beside_bash(ask: &Ask) -> anyhow::Result<[Duration; 2]> {
    medians(21, async |_| Ok([latency(ask, 50).await?, peers::shell(&[], 50)?])).await
}

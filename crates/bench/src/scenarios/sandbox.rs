//! Start-up, and a sandboxed command beside a bare one and beside bubblewrap.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::client::Ask;
use crate::load::{Load, Until, latency, percentile};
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
    let (warm, bare) = beside_bash(&in_workspace(0)).await?;
    report::ratio("Warm `bash_tool`, against a bare `bash -c`", warm, bare, 2.0);
    report::figure(
        "One sync of this disk, of which a call needs two",
        report::time(peers::sync()?),
    );

    // They take turns, so that the machine's drift falls on both alike.
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    let paced = Load { pace: PACE, ..Load::new(1, Until::Calls(PACED / TURNS), &[]) };
    for turn in 0..TURNS {
        ours.push(paced.run(|number| in_workspace(1 + turn * PACED / TURNS + number)).await?.p50);
        let once =
            |_| peers::shell(&BUBBLEWRAP, 1).inspect(|took| sleep(PACE.saturating_sub(*took)));
        let mut times = (0..PACED / TURNS).map(once).collect::<anyhow::Result<Vec<_>>>()?;
        theirs.push(percentile(&mut times, 50));
    }
    report::ratio(
        "A new workspace's first call, 20 a second, against bubblewrap at that pace",
        percentile(&mut ours, 50),
        percentile(&mut theirs, 50),
        1.0,
    );
    let (mut ours, mut theirs, each) = (Vec::new(), Vec::new(), (LIVE - PACED) / TURNS);
    for turn in 0..TURNS {
        // Until the node has stopped making sandboxes ahead of need.
        sleep(Duration::from_secs(1));
        theirs.push(peers::shell(&BUBBLEWRAP, 50)?);
        let burst = Load::new(1, Until::Calls(each), &[]);
        ours.push(burst.run(|number| in_workspace(1 + PACED + turn * each + number)).await?.p50);
    }
    let [ours, theirs] = [ours, theirs].map(|mut times| percentile(&mut times, 50));
    report::ratio("The same, back to back", ours, theirs, 1.0);

    let each = (node.server.descendants_memory() + node.server.memory()) / LIVE;
    report::at_most(
        "Each of 1,000 idle sandboxes, PSS, with its share of the server",
        mib(each),
        2.0,
        " MiB",
    );
    let (among, bare_now) = beside_bash(&in_workspace(0)).await?;
    report::ratio(
        "The warm call among them, against alone, scaled by the change in a bare `bash -c`",
        among,
        warm.mul_f64(bare_now.div_duration_f64(bare)),
        1.1,
    );
    Ok(())
}

/// The median times of the call and of a bare `bash -c`, which take turns.
async fn beside_bash(ask: &Ask) -> anyhow::Result<(Duration, Duration)> {
    let (mut ours, mut bare) = (Vec::new(), Vec::new());
    for _ in 0..21 {
        ours.push(latency(ask, 50).await?);
        bare.push(peers::shell(&[], 50)?);
    }
    Ok((percentile(&mut ours, 50), percentile(&mut bare, 50)))
}

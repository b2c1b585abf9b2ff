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
    let warm = latency(&in_workspace(0), 1000).await?;
    report::ratio(
        "Warm `bash_tool`, against a bare `bash -c`",
        warm,
        peers::shell(&[], 1000)?,
        2.0,
    );
    report::figure(
        "One sync of this disk, of which a call needs two",
        report::time(peers::sync()?),
    );

    let paced = Load { pace: PACE, ..Load::new(1, Until::Calls(60), &[]) };
    let first = paced.run(|number| in_workspace(number + 1)).await?.p50;
    let once = |_| peers::shell(&BUBBLEWRAP, 1).inspect(|took| sleep(PACE.saturating_sub(*took)));
    let mut times = (0..60).map(once).collect::<anyhow::Result<Vec<_>>>()?;
    report::ratio(
        "A new workspace's first call, 20 a second, against bubblewrap at that pace",
        first,
        percentile(&mut times, 50),
        1.0,
    );
    let bubblewrap = peers::shell(&BUBBLEWRAP, 100)?;
    let burst = Load::new(1, Until::Calls(LIVE - 61), &[])
        .run(|number| in_workspace(number + 61))
        .await?
        .p50;
    report::ratio("The same, back to back", burst, bubblewrap, 1.0);

    let each = (node.server.descendants_memory() + node.server.memory()) / LIVE;
    report::at_most(
        "Each of 1,000 idle sandboxes, PSS, with its share of the server",
        mib(each),
        2.0,
        " MiB",
    );
    report::ratio(
        "The warm call among them, against alone",
        latency(&in_workspace(0), 1000).await?,
        warm,
        1.1,
    );
    Ok(())
}

//! Times sandboxes beside a bare `bash -c` and one-shot bubblewrap, and measures idle ones.
//!
//!     cargo run --release -p tollgate-sandbox --example measure [IDLE_SANDBOXES]

use std::error::Error;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tollgate_model::{Chat, WorkspaceId};
use tollgate_sandbox::{Config, Ending, Sandbox, Sandboxes, Spec, files};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const BARE: &str = "/bin/bash -c";
const BUBBLEWRAP: &str = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev /bin/bash -c";
const COMMAND: &str = "echo hi";

fn main() -> Result<()> {
    tollgate_sandbox::enter_if_reexecuted();
    let idle = std::env::args().nth(1).map_or(Ok(100), |count| count.parse())?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(measure(idle))
}

async fn measure(idle: usize) -> Result<()> {
    let (data, starting) = (tempfile::tempdir()?, Instant::now());
    let sandboxes = Sandboxes::start(Config::new(data.path())).await?;
    println!("{}\n\nstart: {:.1?}", sandboxes.report(), starting.elapsed());

    let mut live = Vec::new();
    let mut first_call = async || {
        let id = WorkspaceId {
            account: "a".parse()?,
            gateway: "g".parse()?,
            subject: "s".parse()?,
            chat: Chat::Named(live.len().to_string().parse()?),
        };
        live.push(sandboxes.open(&id, &Spec::default()).await?);
        call(&live[live.len() - 1]).await
    };
    let (none, pause) = (Duration::ZERO, Duration::from_millis(50));
    time("bubblewrap, 50 ms apart", 30, pause, async || host(BUBBLEWRAP)).await?;
    time("new workspace, 50 ms apart", 30, pause, &mut first_call).await?;
    time("bubblewrap, back to back", 100, none, async || host(BUBBLEWRAP)).await?;
    time("new workspace, back to back", idle, none, &mut first_call).await?;

    tokio::time::sleep(Duration::from_secs(1)).await;
    time("bare bash -c", 500, none, async || host(BARE)).await?;
    time("warm command", 500, none, async || call(&live[0]).await).await?;
    let write = files::Write { path: "f".into(), data: "text".into(), append: false };
    let stop = CancellationToken::new();
    time("file write", 500, none, async || Ok(live[0].file(write.clone(), &stop).await?)).await?;
    println!(
        "PSS of each of {} idle sandboxes: {} kB",
        live.len(),
        pss_beneath("self") / live.len()
    );
    sandboxes.shutdown().await;
    Ok(())
}

async fn time(
    name: &str,
    rounds: usize,
    pause: Duration,
    mut work: impl AsyncFnMut() -> Result<()>,
) -> Result<()> {
    let mut times = Vec::new();
    for _ in 0..rounds.max(1) {
        std::thread::sleep(pause);
        let started = Instant::now();
        work().await?;
        times.push(started.elapsed());
    }
    times.sort();
    println!("{name}: p50 {:.2?}, p90 {:.2?}", times[rounds / 2], times[rounds * 9 / 10]);
    Ok(())
}

fn host(prefix: &str) -> Result<()> {
    let words: Vec<_> = prefix.split(' ').collect();
    let output = Command::new(words[0]).args(&words[1..]).arg(COMMAND).env_clear().output()?;
    if output.stdout == b"hi\n" { Ok(()) } else { Err(format!("{prefix}: {output:?}").into()) }
}

async fn call(sandbox: &Sandbox) -> Result<()> {
    let exit =
        sandbox.run(COMMAND, Duration::from_secs(60), &CancellationToken::new(), |_| {}).await?;
    if exit.ending == Ending::Code(0) { Ok(()) } else { Err(format!("{exit:?}").into()) }
}

/// In kB, of all that descends from `pid`.
fn pss_beneath(pid: &str) -> usize {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    let pss = |child: &str| {
        let rollup = fs::read_to_string(format!("/proc/{child}/smaps_rollup")).ok()?;
        rollup.split_whitespace().skip_while(|word| *word != "Pss:").nth(1)?.parse().ok()
    };
    children.split_whitespace().map(|child| pss(child).unwrap_or(0) + pss_beneath(child)).sum()
}

//! A node on a temporary data folder, and ways to run commands in it.

use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use tollgate_model::{Chat, WorkspaceId};
use tollgate_sandbox::{Config, Ending, Exit, Output, Sandbox, Sandboxes, Spec};

pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Node {
    pub sandboxes: Sandboxes,
    pub data: TempDir,
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn id(account: &str, chat: &str) -> WorkspaceId {
    WorkspaceId {
        account: account.parse().unwrap(),
        gateway: "g".parse().unwrap(),
        subject: "s".parse().unwrap(),
        chat: Chat::Named(chat.parse().unwrap()),
    }
}

impl Node {
    pub async fn start() -> Self {
        Self::start_with(|_| {}).await
    }

    pub async fn start_with(change: impl FnOnce(&mut Config)) -> Self {
        let data = tempfile::tempdir().unwrap();
        let mut config = Config { free_space_floor_mb: 16, ..Config::new(data.path()) };
        change(&mut config);
        Self { sandboxes: Sandboxes::start(config).await.unwrap(), data }
    }

    /// Shows that commands really are confined, before any test kills, forks or fills.
    pub async fn open_with(&self, chat: &str, spec: &Spec) -> Sandbox {
        let sandbox = self.sandboxes.open(&id("a", chat), spec).await.unwrap();
        for kind in ["pid", "mnt", "net", "user", "ipc", "uts"] {
            let link = format!("/proc/self/ns/{kind}");
            let inside = ok(&sandbox, &format!("readlink {link}")).await;
            assert_ne!(std::fs::read_link(link).unwrap().to_str().unwrap(), inside.trim());
        }
        sandbox
    }

    pub async fn open(&self, chat: &str) -> Sandbox {
        self.open_with(chat, &Spec::default()).await
    }
}

pub async fn run_until(
    sandbox: &Sandbox,
    command: &str,
    timeout: Duration,
    stop: &CancellationToken,
) -> (Exit, String) {
    let mut text = String::new();
    let collect = |output: Output<'_>| match output {
        Output::Bytes(bytes) => text += &String::from_utf8_lossy(bytes),
        Output::Skipped(bytes) => text += &format!("<{bytes}>"),
    };
    (sandbox.run(command, timeout, stop, collect).await.unwrap(), text)
}

pub async fn run(sandbox: &Sandbox, command: &str) -> (Exit, String) {
    run_until(sandbox, command, PATIENCE, &CancellationToken::new()).await
}

/// The output of a command that must succeed.
pub async fn ok(sandbox: &Sandbox, command: &str) -> String {
    let (exit, text) = run(sandbox, command).await;
    assert_eq!(exit.ending, Ending::Code(0), "{command}: {text} {exit:?}");
    text
}

/// The output of a command that must fail.
pub async fn fails(sandbox: &Sandbox, command: &str) -> String {
    let (exit, text) = run(sandbox, command).await;
    assert!(matches!(exit.ending, Ending::Code(1..)), "{command}: {text} {exit:?}");
    text
}

pub async fn running(sandbox: &Sandbox) -> Vec<String> {
    sandbox.status().await.unwrap().processes.into_iter().map(|process| process.command).collect()
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let give_up = Instant::now() + PATIENCE;
    while !holds().await {
        assert!(Instant::now() < give_up, "it never came true that {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub async fn until_running(sandbox: &Sandbox, command: &str) {
    eventually(command, async || running(sandbox).await.iter().any(|found| found == command)).await;
}

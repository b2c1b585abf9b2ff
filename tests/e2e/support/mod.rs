//! What the end-to-end tests share: a node, its clients, and ways to wait.

pub mod client;
pub mod cluster;
pub mod guest;
pub mod node;
mod schema;
pub mod upstream;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use client::{Answer, Client};
pub use cluster::Cluster;
pub use node::Node;

/// How long a test waits for something that should happen at once.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().into()
}

/// A program or package that `scripts/test` installs, such as `python/bin/python`.
pub fn tool(path: &str) -> PathBuf {
    let default = || std::env::home_dir().unwrap().join(".cache/tollgate-test-tools");
    let path =
        std::env::var_os("TOLLGATE_TEST_TOOLS").map_or_else(default, PathBuf::from).join(path);
    assert!(path.exists(), "{} is missing: run scripts/test, which installs it", path.display());
    path
}

/// Polls until `check` gives something.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = check().await {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// A `sleep` that only one test runs, so that its life can be watched from outside the sandbox.
pub struct Sleeper(String);

impl Sleeper {
    pub fn new() -> Self {
        Self(format!("300.{:09}", rand::random_range(0..1_000_000_000)))
    }

    pub fn command(&self) -> String {
        format!("sleep {}", self.0)
    }

    pub fn is_alive(&self) -> bool {
        let wanted = format!("sleep\0{}\0", self.0);
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        processes
            .filter_map(|process| std::fs::read(process.path().join("cmdline")).ok())
            .any(|line| line == wanted.as_bytes())
    }

    pub async fn started(&self) {
        eventually("the command starts", async || self.is_alive().then_some(())).await;
    }

    pub async fn died(&self) {
        eventually("the command dies", async || (!self.is_alive()).then_some(())).await;
    }
}

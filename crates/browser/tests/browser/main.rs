//! Real Chromium in real sandboxes. The test's own site answers at each sandbox's proxy port, so
//! nothing can leave it.

mod pages;
mod site;
mod trouble;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};
use tollgate_browser::{Browser, Chromium};
use tollgate_model::CallId;
use tollgate_sandbox::{Config, Sandbox, Sandboxes, Spec};
use tollgate_tool::{Call, Failure, Reply, ReplyKind};

tollgate_sandbox::enter_before_main!();

/// One browser at a time is load enough.
static TURN: Mutex<()> = Mutex::const_new(());

struct Session {
    browser: Browser,
    sandbox: Sandbox,
    sandboxes: Sandboxes,
    strays: std::sync::mpsc::Receiver<axum::http::Uri>,
    _data: TempDir,
    _turn: MutexGuard<'static, ()>,
}

fn chromium() -> Chromium {
    Chromium::find(None, None).expect("run scripts/test")
}

fn new_call() -> Call {
    Call::new(CallId::mint(), "a".parse().unwrap(), "g".parse().unwrap(), "c".parse().unwrap())
}

impl Session {
    async fn start(browser: Browser) -> Self {
        let (_turn, _data) = (TURN.lock().await, tempfile::tempdir().unwrap());
        let sandboxes = Sandboxes::start(Config::new(_data.path())).await.unwrap();
        let sandbox = sandboxes.throwaway(&Spec::default()).await.unwrap();
        let strays = site::serve(sandbox.take_proxy_listener().unwrap());
        Self { browser, sandbox, sandboxes, strays, _data, _turn }
    }

    async fn call(&self, call: &Call, tool: &str, arguments: Value) -> Result<Reply, Failure> {
        let arguments = arguments.as_object().unwrap().clone().into();
        self.browser.run(&self.sandbox, tool, &arguments, call).await
    }

    /// The result's text, after `error: ` if it is an error.
    async fn run(&self, tool: &str, arguments: Value) -> String {
        let reply = self.call(&new_call(), tool, arguments).await.unwrap();
        let prefix = if reply.kind == ReplyKind::Error { "error: " } else { "" };
        format!("{prefix}{}", reply.to_value().unwrap()["content"][0]["text"].as_str().unwrap())
    }

    async fn open(&self, path: &str) -> String {
        self.run("navigate", json!({"url": format!("http://site.test{path}")})).await
    }

    async fn shell(&self, command: &str) -> String {
        let mut process = self
            .sandbox
            .spawn(tollgate_sandbox::Program::new(["bash", "-c", command]))
            .await
            .unwrap();
        let mut output = String::new();
        tokio::io::AsyncReadExt::read_to_string(&mut process.stdout.take().unwrap(), &mut output)
            .await
            .unwrap();
        process.wait().await.unwrap();
        output
    }

    async fn end(self) {
        self.sandboxes.shutdown().await;
        assert_eq!(self.strays.try_recv().ok(), None, "Chromium asked for what no page did");
    }
}

/// The reference on the snapshot's line that has `text`.
#[track_caller]
fn reference(snapshot: &str, text: &str) -> String {
    let line = snapshot.lines().find(|line| line.contains(text) && line.contains("[ref="));
    let line = line.unwrap_or_else(|| panic!("no control {text:?} in:\n{snapshot}"));
    line.rsplit("[ref=").next().unwrap().trim_end_matches(']').into()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

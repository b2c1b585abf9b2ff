//! A running Chromium: starting and ending it, and commands with their answers.

use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::io::{self, AsyncReadExt};
use tokio::time::timeout;
use tollgate_sandbox::{Process, Sandbox};
use tollgate_tool::Failure;

use crate::Chromium;
use crate::capture::DOWNLOADS;
use crate::devtools::{Message, NONSENSE, Pipes};
use crate::error::{Error, NO_PAGE, Result};
use crate::state::{Page, State};

const LAUNCH_TIMEOUT: Duration = Duration::from_secs(60);
/// For what the browser does without a page's help. One that takes longer is killed.
const HOUSEKEEPING_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_COMPLAINT_BYTES: u64 = 2000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Created {
    target_id: String,
}

pub(crate) struct Driver {
    process: Process,
    pipes: Pipes,
    pub state: State,
    pub load_timeout: Duration,
}

impl Driver {
    pub async fn launch(
        chromium: &Chromium,
        sandbox: &Sandbox,
        load_timeout: Duration,
    ) -> std::result::Result<Self, Failure> {
        let mut process = sandbox.spawn(chromium.program()).await?;
        let pipes = process.fd3.take().zip(process.fd4.take());
        let (commands, messages) = pipes.expect("the program asked for them");
        let mut log = process.stderr.take().expect("every program has one");
        let pipes = Pipes::new(commands, messages);
        let mut driver = Self { process, pipes, state: State::default(), load_timeout };
        if let Ok(Ok(())) = timeout(LAUNCH_TIMEOUT, driver.set_up()).await {
            // A full pipe would stall it. The task ends when the browser does.
            tokio::spawn(async move { io::copy(&mut log, &mut io::sink()).await });
            return Ok(driver);
        }
        let limit = driver.process.kill().await?.limit.map(|limit| format!(" {limit}"));
        let (mut complaint, mut log) = (Vec::new(), log.take(MAX_COMPLAINT_BYTES));
        let _ = timeout(Duration::from_secs(1), log.read_to_end(&mut complaint)).await;
        let (limit, complaint) = (limit.unwrap_or_default(), String::from_utf8_lossy(&complaint));
        let message = format!(
            "Chromium did not start. The gateway's sandbox limits may be too low for it.{limit}\n{complaint}"
        );
        Err(Failure::broke("browser_unavailable", message.trim_end()))
    }

    async fn set_up(&mut self) -> Result<()> {
        let pages = json!([{"type": "page"}]);
        let attach = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": pages});
        self.tell_browser("Target.setAutoAttach", attach).await?;
        let downloads =
            json!({"behavior": "allow", "downloadPath": DOWNLOADS, "eventsEnabled": true});
        self.tell_browser("Browser.setDownloadBehavior", downloads).await
    }

    /// Takes in what happened since the last call, and says whether the browser still answers.
    pub async fn catch_up(&mut self) -> bool {
        self.state.accepts_dialogs = false;
        let ping = self.tell_browser("Browser.getVersion", json!({}));
        matches!(timeout(HOUSEKEEPING_TIMEOUT, ping).await, Ok(Ok(())))
    }

    /// Replaces every page with one blank one, and says whether that worked.
    pub async fn recover(&mut self) -> bool {
        matches!(timeout(HOUSEKEEPING_TIMEOUT, self.start_afresh()).await, Ok(Ok(())))
    }

    /// The new page comes first: with its last window, Chromium drops its session cookies.
    pub async fn start_afresh(&mut self) -> Result<()> {
        let blank = json!({"url": "about:blank"});
        let Created { target_id } = self.command(None, "Target.createTarget", blank).await?;
        while !self.has_page(&target_id) {
            self.next().await?;
        }
        self.close_all_but(&target_id).await?;
        self.state.notes.clear();
        Ok(())
    }

    /// Returns when the others are gone.
    pub async fn close_all_but(&mut self, kept: &str) -> Result<()> {
        while let Some(page) = self.state.pages.iter().find(|page| page.target != kept) {
            let target = page.target.clone();
            self.pipes.send(None, "Target.closeTarget", json!({"targetId": target})).await?;
            while self.has_page(&target) {
                self.next().await?;
            }
        }
        Ok(())
    }

    fn has_page(&self, target: &str) -> bool {
        self.state.pages.iter().any(|page| page.target == target)
    }

    pub async fn kill(&mut self) {
        if let Err(error) = self.process.kill().await {
            tracing::debug!(%error, "the browser had ended with its sandbox");
        }
    }

    pub fn page(&self) -> Result<&Page> {
        match self.state.pages.last() {
            Some(page) if page.has_crashed => Err(Error::Crashed),
            Some(page) => Ok(page),
            None => Err(Error::refused(NO_PAGE)),
        }
    }

    /// Runs a command on the current page.
    pub async fn ask<T: DeserializeOwned>(&mut self, method: &str, params: Value) -> Result<T> {
        let session = self.page()?.session.clone();
        self.command(Some(&session), method, params).await
    }

    pub async fn tell(&mut self, method: &str, params: Value) -> Result<()> {
        self.ask(method, params).await.map(|IgnoredAny| ())
    }

    async fn tell_browser(&mut self, method: &str, params: Value) -> Result<()> {
        self.command(None, method, params).await.map(|IgnoredAny| ())
    }

    async fn command<T: DeserializeOwned>(
        &mut self,
        session: Option<&str>,
        method: &str,
        params: Value,
    ) -> Result<T> {
        let id = self.pipes.send(session, method, params).await?;
        loop {
            let message = self.next().await?;
            if message.id == Some(id) {
                return match (message.result, message.error) {
                    (_, Some(refusal)) => Err(Error::Command(refusal.message)),
                    (Some(result), _) => serde_json::from_str(result.get()).map_err(|_| NONSENSE),
                    (None, None) => Err(NONSENSE),
                };
            }
            // Neither a closed page nor a crashed one will answer.
            let Some(session) = session else { continue };
            match self.state.pages.iter().find(|page| page.session == session) {
                Some(page) if page.has_crashed => return Err(Error::Crashed),
                Some(_) => {}
                None => return Err(Error::Command("its tab has closed".into())),
            }
        }
    }

    async fn next(&mut self) -> Result<Message> {
        let message = self.pipes.receive().await?;
        self.react(&message).await?;
        Ok(message)
    }

    /// Takes in one message, if one comes within `wait`, and says whether it did.
    pub async fn listen(&mut self, wait: Duration) -> Result<bool> {
        let Ok(message) = timeout(wait, self.pipes.receive()).await else { return Ok(false) };
        self.react(&message?).await.map(|()| true)
    }

    async fn react(&mut self, message: &Message) -> Result<()> {
        for reaction in self.state.observe(message) {
            self.pipes.send(reaction.session.as_deref(), reaction.method, reaction.params).await?;
        }
        Ok(())
    }
}

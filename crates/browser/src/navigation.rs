//! Opening an address, waiting for a page to come to rest, and saying where it is.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;
use url::Url;

use crate::driver::Driver;
use crate::error::{Error, Result};

/// A page that has loaded is at rest after this long with no event and no request under way.
const QUIET: Duration = Duration::from_millis(250);
/// Some never are: they poll, or hold a stream open.
const MAX_UNREST: Duration = Duration::from_secs(3);
const MAX_LINE_CHARS: usize = 2000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Navigated {
    error_text: Option<String>,
    #[serde(default)]
    is_download: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct History {
    current_index: usize,
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    url: String,
    title: String,
}

impl Driver {
    pub async fn navigate(&mut self, url: &Url) -> Result<()> {
        // An address is opened in the first tab, so that pop-ups do not pile up.
        match self.state.pages.first().filter(|page| !page.has_crashed) {
            Some(first) => self.close_all_but(&first.target.clone()).await?,
            None => self.start_afresh().await?,
        }
        let navigated: Navigated = self.ask("Page.navigate", json!({"url": url})).await?;
        let has_status = self.page()?.status.is_some_and(|status| status >= 400);
        match navigated.error_text.as_deref() {
            Some("net::ERR_HTTP_RESPONSE_CODE_FAILURE") if has_status => self.settle().await,
            Some(cause) if !cause.is_empty() && !navigated.is_download => {
                Err(unreachable(url, cause))
            }
            _ => self.settle().await,
        }
    }

    /// Waits for whatever the last action set off.
    pub async fn settle(&mut self) -> Result<()> {
        let start = Instant::now();
        let mut loaded = start;
        loop {
            let was_quiet = !self.listen(QUIET).await?;
            let page = self.page()?;
            if page.is_loading {
                loaded = Instant::now();
            } else if (was_quiet && page.requests.is_empty()) || loaded.elapsed() > MAX_UNREST {
                return Ok(());
            }
            if start.elapsed() > self.load_timeout {
                let limit = self.load_timeout;
                self.state
                    .note(format!("The page was still loading after {limit:?}, and was stopped."));
                return self.tell("Page.stopLoading", json!({})).await;
            }
        }
    }

    /// The lines that begin every result: where the page is, and what happened on the way.
    pub async fn heading(&mut self) -> Result<String> {
        let history: History = self.ask("Page.getNavigationHistory", json!({})).await?;
        let mut lines = Vec::new();
        if let Some(entry) = history.entries.get(history.current_index) {
            lines.extend([format!("URL: {}", entry.url), format!("Title: {}", entry.title)]);
        }
        lines.extend(self.failed_status().map(|status| format!("Status: HTTP {status}")));
        lines.extend(self.state.notes.drain(..).map(|note| format!("[{note}]")));
        let short = |line: &String| line.chars().take(MAX_LINE_CHARS).collect::<String>();
        Ok(lines.iter().map(short).collect::<Vec<_>>().join("\n"))
    }

    pub fn failed_status(&self) -> Option<u16> {
        self.state.pages.last()?.status.filter(|status| *status >= 400)
    }
}

fn unreachable(url: &Url, cause: &str) -> Error {
    let advice = match cause {
        "net::ERR_TUNNEL_CONNECTION_FAILED" | "net::ERR_PROXY_CONNECTION_FAILED" => {
            " Either the host is down, or the gateway's `sandbox.network` does not allow it."
        }
        _ => "",
    };
    Error::Refused(format!("Could not open {url}: {cause}.{advice}"))
}

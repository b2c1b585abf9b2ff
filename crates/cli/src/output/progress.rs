//! Long work: showing that it goes on, and stopping it. Bars are drawn only on a terminal.

use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};

use super::escape;

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// A bar that clears itself when it is dropped. `counts` is an `indicatif` template.
pub fn bar(doing: &str, counts: &str) -> ProgressBar {
    let template = format!("{{spinner}} {{msg}} {counts} ({{elapsed}})");
    let bar = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template(&template).expect("a valid template"))
        .with_message(escape::one_line(doing))
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

pub async fn waiting<T>(doing: &str, work: impl Future<Output = T>) -> T {
    let _spinner = bar(doing, "");
    work.await
}

/// From this call on, the signals that would end the process resolve the future instead, so that
/// the caller can clean up.
pub fn interruption() -> Result<impl Future<Output = Interrupted>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => Interrupted,
            _ = terminate.recv() => Interrupted,
        }
    })
}

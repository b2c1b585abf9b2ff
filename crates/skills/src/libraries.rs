//! The skills' Python libraries, installed once for the whole node when a call first needs them.
//!
//! The installation is a task of its own, so it serves every call that waits for it, and goes on
//! when the call that began it is stopped.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;
use tokio::sync::watch;
use tollgate_tool::{Call, Failure, Notice};

use crate::bundled::REQUIREMENTS;
use crate::pip::{InstallError, Python};
use crate::{blocking, tree};

/// The folder that is on every sandbox's `PYTHONPATH`, and appears whole.
pub(crate) const PACKAGES: &str = "site-packages";
/// In that folder: what was installed, and for which interpreter.
const STAMP: &str = "installed.txt";
const INSTALL_TIMEOUT: Duration = Duration::from_secs(600);

/// `import` of a library, or a path to one of the skills. Tool arguments may still be JSON, in
/// which a line begins after the two characters `\n`.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    let modules = "docx|openpyxl|pptx|pypdf|pypdfium2|reportlab|xlsxwriter|PIL|lxml";
    let imports = format!(r"(import|from) +([\w.]+, *)*({modules})\b");
    Regex::new(&format!("(?-u){imports}|/mnt/skills/(public|user)/")).expect("it is valid")
});

#[derive(Debug, Clone)]
enum State {
    Absent,
    Installing { packages: usize },
    Failed(String),
    Ready,
}

pub(crate) struct Libraries {
    pub folder: PathBuf,
    staging: PathBuf,
    python: Option<Python>,
    state: watch::Sender<State>,
}

impl Libraries {
    pub fn new(folder: PathBuf, staging: PathBuf, python: Option<Python>) -> Self {
        Self { folder, staging, python, state: watch::Sender::new(State::Absent) }
    }

    /// Begins the installation if `text` speaks of what is not there yet, and says whether it does.
    pub fn anticipate(self: &Arc<Self>, text: &str) -> bool {
        let is_ready = matches!(*self.state.borrow(), State::Ready);
        let python = self.python.as_ref().filter(|_| !is_ready && MENTION.is_match(text));
        python.map(|python| self.begin(python)).is_some()
    }

    /// Running Python waits for an installation that is under way, and fails with it only when it
    /// is sure to need the libraries.
    pub async fn prepare_for(self: &Arc<Self>, text: &str, call: &Call) -> Result<(), Failure> {
        let is_mentioned = self.anticipate(text);
        if !text.contains("python") && !text.contains(".py") {
            return Ok(());
        }
        match call.stop.run_until_cancelled(self.settled(call)).await.ok_or(Failure::Stopped)? {
            // An account's own skill may need none of them.
            State::Failed(cause) if is_mentioned && !text.contains(crate::USER) => {
                Err(Failure::broke(
                    "skill_libraries_unavailable",
                    format!("The skills' Python libraries could not be installed: {cause}."),
                ))
            }
            _ => Ok(()),
        }
    }

    fn begin(self: &Arc<Self>, python: &Python) {
        let is_ours = self.state.send_if_modified(|state| {
            let is_idle = matches!(state, State::Absent | State::Failed(_));
            if is_idle {
                *state = State::Installing { packages: 0 };
            }
            is_idle
        });
        if !is_ours {
            return;
        }
        let (this, python) = (self.clone(), python.clone());
        tokio::spawn(async move {
            let outcome = tokio::time::timeout(INSTALL_TIMEOUT, this.install(&python)).await;
            this.state.send_replace(match outcome.unwrap_or(Err(InstallError::TimedOut)) {
                Ok(()) => State::Ready,
                Err(error) => {
                    tracing::warn!(%error, "skills cannot run without their libraries");
                    State::Failed(error.to_string())
                }
            });
        });
    }

    /// The state once no installation is under way, with progress for the caller until then.
    async fn settled(&self, call: &Call) -> State {
        let (mut changes, total) = (self.state.subscribe(), pins().len());
        loop {
            let state = changes.borrow_and_update().clone();
            let State::Installing { packages } = state else { return state };
            if packages > 0 {
                let text = format!(
                    "[Installing the skills' Python libraries, once for this node: {packages} of {total}]\n"
                );
                // The total lets a client tell this from the command's output.
                call.listener.notify(if call.client.wants_progress {
                    let (progress, total) = (packages as f64, Some(total as f64));
                    Notice::Progress { progress, total, message: Some(text) }
                } else {
                    Notice::Output(text)
                });
            }
            changes.changed().await.expect("the sender lives in `self`");
        }
    }

    async fn install(&self, python: &Python) -> Result<(), InstallError> {
        let (pins, target) = (pins(), self.folder.join(PACKAGES));
        let probe = python.probe(&pins).await?;
        let stamp = format!("{}\n{}\n", probe.abi, pins.join("\n"));
        if tokio::fs::read_to_string(target.join(STAMP)).await.is_ok_and(|found| found == stamp) {
            return Ok(());
        }
        if probe.has_them {
            // An earlier installation would hide them.
            return blocking(move || Ok(tree::remove(&target).map(drop)?)).await;
        }
        tracing::info!("installing the skills' Python libraries");
        let draft = tempfile::tempdir_in(&self.staging)?;
        let mut packages = 0;
        let on_package = || {
            packages += 1;
            self.state.send_replace(State::Installing { packages });
        };
        python.install(&pins, draft.path(), on_package).await?;
        blocking(move || {
            fs::write(draft.path().join(STAMP), stamp)?;
            Ok(tree::publish(draft.path(), &target)?)
        })
        .await
    }
}

fn pins() -> Vec<&'static str> {
    REQUIREMENTS.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_about_the_skills_or_their_libraries_counts_as_a_mention() {
        for text in
            ["cat /mnt/skills/public/pdf/SKILL.md", "import os, docx", r"x\nfrom PIL import Image"]
        {
            assert!(MENTION.is_match(text), "{text}");
        }
        for text in ["python3 -c 'print(1)'", "ls /mnt/skills report.docx", "import docxtpl"] {
            assert!(!MENTION.is_match(text), "{text}");
        }
    }
}

//! Running a shell command, and how commands and programs end.

use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::node::blocking;
use crate::protocol::{FromWorker, ToWorker};
use crate::sandbox::Shared;
use crate::worker::Worker;
use crate::{Error, Limit, Result, Sandbox, Workspace};

/// How long a worker may take to kill its command before everything in the sandbox is killed.
pub(crate) const KILL_GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Code(i32),
    Signal(i32),
    /// It and all that it started are dead.
    TimedOut,
    /// It and all that it started are dead.
    Stopped,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exit {
    pub ending: Ending,
    /// For a command that failed, a limit that is the likely cause.
    pub limit: Option<Limit>,
}

/// Part of what a command printed, on either stream, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Output<'a> {
    Bytes(&'a [u8]),
    /// This many bytes are left out. The first MiB and the last 64 KiB never are.
    Skipped(u64),
}

impl Sandbox {
    /// Runs `command` as `bash -c` would, and returns when the shell exits. Background jobs live
    /// on, unless the timeout or `stop` came first. Dropping the future kills the command too.
    pub async fn run(
        &self,
        command: &str,
        timeout: Duration,
        stop: &CancellationToken,
        output: impl FnMut(Output<'_>),
    ) -> Result<Exit> {
        if stop.is_cancelled() {
            return Ok(Exit { ending: Ending::Stopped, limit: None });
        }
        let request = ToWorker::Shell { command: command.into(), timeout };
        let worker = self.dispatch(&request, &[]).await?;
        self.attend(worker, timeout, stop, output).await
    }

    /// Follows a job to the end of its first process.
    pub(crate) async fn attend(
        &self,
        mut worker: Worker,
        timeout: Duration,
        stop: &CancellationToken,
        output: impl FnMut(Output<'_>),
    ) -> Result<Exit> {
        let last = worker.last_word(timeout, stop, output).await;
        self.conclude(worker, last).await
    }

    /// Acts on a worker's last word about a job, or on how the job ends for want of one.
    pub(crate) async fn conclude(
        &self,
        worker: Worker,
        last: Result<FromWorker, Ending>,
    ) -> Result<Exit> {
        let ending = match last {
            Ok(FromWorker::Refused(reason)) => {
                self.shared.release(worker);
                return Err(Error::Refused(reason));
            }
            Ok(FromWorker::Ended { ending, left_jobs }) => {
                if left_jobs {
                    tokio::spawn(keep_jobs(Arc::downgrade(&self.shared), worker));
                } else {
                    self.shared.release(worker);
                }
                ending
            }
            last => {
                self.write_off(worker).await;
                let ending = last.err().unwrap_or(KILLED);
                if !self.is_alive() && ending == KILLED {
                    return Err(self.explain_loss(""));
                }
                ending
            }
        };
        let limit = match ending {
            Ending::Code(0) | Ending::Stopped => None,
            _ if self.stop_if_disk_failed().await => Some(Limit::DiskFailed),
            _ => self.shared.live.take_blame().or_else(|| self.disk_limit_reached(ending)),
        };
        Ok(Exit { ending, limit })
    }

    /// Its end unmounts the image, and the next mount repairs that from its journal.
    pub(crate) async fn stop_if_disk_failed(&self) -> bool {
        let Some(workspace) = self.workspace().filter(Workspace::is_image) else { return false };
        let has_failed = blocking(move || Ok(workspace.has_failed())).await.unwrap_or(false);
        if has_failed {
            self.stop().await;
        }
        has_failed
    }

    fn disk_limit_reached(&self, ending: Ending) -> Option<Limit> {
        let file_too_large = [Ending::Signal(libc::SIGXFSZ), Ending::Code(128 + libc::SIGXFSZ)];
        (file_too_large.contains(&ending) || self.workspace()?.is_full())
            .then_some(Limit::Disk { mb: self.spec().disk_mb })
    }
}

pub(crate) const KILLED: Ending = Ending::Signal(libc::SIGKILL);

impl Worker {
    /// Passes output on, and has the job killed if `stop` or its scope says so. If the worker dies
    /// or does not answer in time, the error is how the job is to end.
    async fn last_word(
        &mut self,
        timeout: Duration,
        stop: &CancellationToken,
        mut output: impl FnMut(Output<'_>),
    ) -> Result<FromWorker, Ending> {
        let scope_killed = self.scope_killed();
        let mut stopped = pin!(scope_killed.run_until_cancelled(stop.cancelled()));
        // The worker keeps the deadline, but a command can pause its own worker.
        let mut overdue = pin!(sleep(timeout.saturating_add(KILL_GRACE)));
        let mut asked = None;
        loop {
            tokio::select! {
                message = self.link.receive() => match message {
                    Ok(FromWorker::Output(bytes)) => output(Output::Bytes(&bytes)),
                    Ok(FromWorker::Skipped(bytes)) => output(Output::Skipped(bytes)),
                    last => return last.map_err(|_| asked.unwrap_or(KILLED)),
                },
                _ = &mut stopped, if asked.is_none() => {
                    asked = Some(Ending::Stopped);
                    overdue.as_mut().reset(Instant::now() + KILL_GRACE);
                    let _ = self.link.send(&ToWorker::Stop, &[]).await;
                }
                () = &mut overdue => return Err(asked.unwrap_or(Ending::TimedOut)),
            }
        }
    }
}

/// Holds a worker for as long as its background jobs run, so that their scope can still kill them.
async fn keep_jobs(sandbox: Weak<Shared>, mut worker: Worker) {
    let last = worker.last_word(Duration::MAX, &CancellationToken::new(), |_| {}).await;
    if let (Ok(FromWorker::Ended { left_jobs: false, .. }), Some(sandbox)) =
        (last, sandbox.upgrade())
    {
        sandbox.release(worker);
    }
}

//! Running a shell command, and how commands and programs end.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::protocol::{FromWorker, ToWorker};
use crate::sandbox::Worker;
use crate::{Error, Limit, Result, Sandbox};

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
        mut output: impl FnMut(Output<'_>),
    ) -> Result<Exit> {
        if stop.is_cancelled() {
            return Ok(Exit { ending: Ending::Stopped, limit: None });
        }
        let request = ToWorker::Shell { command: command.into(), timeout };
        let mut worker = self.dispatch(&request, &[]).await?;
        // The worker keeps the deadline, but a command can pause its own worker.
        let overdue = sleep(timeout.saturating_add(KILL_GRACE));
        tokio::pin!(overdue);
        let mut if_overdue = Ending::TimedOut;
        loop {
            tokio::select! {
                message = worker.link.receive() => match message {
                    Ok(FromWorker::Output(bytes)) => output(Output::Bytes(&bytes)),
                    Ok(FromWorker::Skipped(bytes)) => output(Output::Skipped(bytes)),
                    last => return self.conclude(worker, last.ok(), killed_by(stop)).await,
                },
                () = stop.cancelled(), if if_overdue != Ending::Stopped => {
                    if_overdue = Ending::Stopped;
                    overdue.as_mut().reset(Instant::now() + KILL_GRACE);
                    let _ = worker.link.send(&ToWorker::Stop, &[]).await;
                }
                () = &mut overdue => return self.conclude(worker, None, if_overdue).await,
            }
        }
    }

    /// Acts on a worker's last word about a job. With no word, the job ends `otherwise`.
    pub(crate) async fn conclude(
        &self,
        worker: Worker,
        last: Option<FromWorker>,
        otherwise: Ending,
    ) -> Result<Exit> {
        let ending = match last {
            Some(FromWorker::Refused(reason)) => {
                self.release(worker);
                return Err(Error::Refused(reason));
            }
            Some(FromWorker::Ended { ending, left_jobs }) => {
                if left_jobs {
                    self.live().set_has_jobs(true);
                } else {
                    self.release(worker);
                }
                ending
            }
            _ => {
                self.write_off(worker).await;
                if !self.is_alive() && otherwise == KILLED {
                    return Err(self.explain_loss(""));
                }
                otherwise
            }
        };
        let limit = match ending {
            Ending::Code(0) | Ending::Stopped => None,
            _ => self.live().take_blame().or_else(|| self.disk_limit_reached(ending)),
        };
        Ok(Exit { ending, limit })
    }

    fn disk_limit_reached(&self, ending: Ending) -> Option<Limit> {
        let file_too_large = [Ending::Signal(libc::SIGXFSZ), Ending::Code(128 + libc::SIGXFSZ)];
        (file_too_large.contains(&ending) || self.workspace()?.is_full())
            .then_some(Limit::Disk { mb: self.spec().disk_mb })
    }
}

pub(crate) const KILLED: Ending = Ending::Signal(libc::SIGKILL);

fn killed_by(stop: &CancellationToken) -> Ending {
    if stop.is_cancelled() { Ending::Stopped } else { KILLED }
}

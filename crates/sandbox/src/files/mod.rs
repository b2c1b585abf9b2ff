//! File operations. Each runs inside the sandbox, as its user, so no link can lead to a host file.
//!
//! A path is absolute, or relative to the home folder. One that leads anywhere but the workspace,
//! the scratch folder or the skills is refused.

mod arrange;
mod path;
mod read;
mod replace;
mod tree;
mod write;

use std::io;
use std::time::Duration;

use rustix::process::Signal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use arrange::{Delete, Move};
pub use read::{Chunk, Lines, Read, View, Viewed};
pub use replace::Replace;
pub use tree::{Entry, Found, Kind, List, Listing, Match, Search};
pub use write::Write;

use crate::command::KILL_GRACE;
use crate::node::blocking;
use crate::protocol::ToWorker;
use crate::wire::Channel;
use crate::{Error, Limit, Result, Sandbox};

/// The longest that one operation may take.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Something that [`Sandbox::file`] can do.
pub trait Operation: Into<Request> {
    type Output: Serialize + DeserializeOwned;

    /// Runs inside the sandbox. The error is for the model.
    #[doc(hidden)]
    fn perform(self) -> Result<Self::Output, String>;

    /// How many bytes it is known to add to the workspace, if it writes.
    #[doc(hidden)]
    fn growth(&self) -> Option<u64> {
        None
    }
}

macro_rules! requests {
    ($($operation:ident),*) => {
        #[doc(hidden)]
        #[derive(Serialize, Deserialize)]
        pub enum Request {
            $($operation($operation)),*
        }

        $(impl From<$operation> for Request {
            fn from(operation: $operation) -> Self {
                Self::$operation(operation)
            }
        })*

        impl Request {
            pub(crate) fn answer(self, node: &Channel) -> io::Result<()> {
                match self {
                    $(Self::$operation(operation) => node.send(&operation.perform(), &[])),*
                }
            }
        }
    };
}

requests!(View, Read, Write, Replace, List, Search, Move, Delete);

impl Sandbox {
    /// A bad path and the like are [`Error::Refused`].
    pub async fn file<O: Operation>(
        &self,
        operation: O,
        stop: &CancellationToken,
    ) -> Result<O::Output> {
        if stop.is_cancelled() {
            return Err(Error::Stopped);
        }
        if let (Some(bytes), Some(workspace)) = (operation.growth(), self.workspace()) {
            let reserved = match workspace.is_image() {
                true => workspace.reserve(bytes),
                false => blocking(move || Ok(workspace.reserve(bytes))).await?,
            };
            reserved.map_err(|error| Error::Refused(error.to_string()))?;
        }
        let mut worker = self.dispatch(&ToWorker::File(operation.into()), &[]).await?;
        let scope_killed = worker.scope_killed();
        let error = tokio::select! {
            biased;
            answer = worker.link.receive::<Result<O::Output, String>>() => match answer {
                Ok(answer) => {
                    self.shared.release(worker);
                    if answer.is_err() && self.stop_if_disk_failed().await {
                        return Err(Error::Refused(Limit::DiskFailed.to_string()));
                    }
                    return answer.map_err(Error::Refused);
                }
                Err(_) => None,
            },
            _ = scope_killed.run_until_cancelled(stop.cancelled()) => Some(Error::Stopped),
            () = sleep(TIMEOUT) => {
                Some(Error::Refused(format!("Gave up after {} seconds", TIMEOUT.as_secs())))
            }
        };
        // It started no process, so its own death is enough, and a closed socket shows that.
        self.shared.live.procfs.signal(worker.pid, Signal::KILL);
        if matches!(timeout(KILL_GRACE, worker.link.receive::<()>()).await, Ok(Err(_))) {
            worker.dismiss();
        } else {
            self.write_off(worker).await;
        }
        Err(error.unwrap_or_else(|| self.explain_loss("everything in the sandbox was killed")))
    }
}

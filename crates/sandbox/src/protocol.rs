//! What the node says to the zygote, an agent and a worker, and what they answer.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::files::Request;
use crate::{Ending, Program, Spec};

/// `argv[0]` of the re-executed binary.
pub(crate) const ZYGOTE_NAME: &str = "tollgate-sandbox";

/// An I/O result in a form that can be sent.
pub(crate) fn outcome<T>(result: io::Result<T>) -> Result<T, String> {
    result.map_err(|error| error.to_string())
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Ids {
    pub user: u32,
    pub group: u32,
}

/// The zygote's first message: the cgroups to remove once the node and its sandboxes are gone.
pub(crate) type Leftovers = Vec<PathBuf>;

/// Asks the zygote for an agent, and carries the agent's socket. The answer is its pid and pidfd.
#[derive(Serialize, Deserialize)]
pub(crate) struct Fork {
    pub inside: Ids,
    pub outside: Ids,
}

/// Where an agent finds a host folder.
#[derive(Serialize, Deserialize)]
pub(crate) enum Source {
    /// The node's own user can reach it.
    Path(PathBuf),
    /// A detached mount comes with the message.
    Attached,
}

/// An agent's first message: build all that does not depend on the tenant. It carries the files to
/// join `cgroups` by, then the image. The answer carries the proxy's listener and the new `/proc`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Prepare {
    pub cgroups: usize,
    pub image: Option<Source>,
}

/// An agent's second message: become this sandbox. The answer says whether Landlock holds.
#[derive(Serialize, Deserialize)]
pub(crate) struct Claim {
    pub spec: Spec,
    pub workspace: Option<Source>,
    /// One for each of the spec's mounts.
    pub mounts: Vec<Source>,
    /// Set where nothing else stops a single file at the disk limit.
    pub max_file_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToAgent {
    /// Carries the worker's socket, on which its pid, or a refusal, comes back.
    StartWorker,
    /// Answered with `()` when no other process is left.
    KillAll,
    /// Carries a socket, on which a TCP socket of the sandbox's network comes back.
    MakeSocket,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToWorker {
    Shell {
        command: String,
        timeout: Duration,
    },
    /// Carries the program's descriptors, from 0 up.
    Spawn(Program),
    /// Answered with the operation's own result.
    File(Request),
    /// Kill what is running. It may cross with that command's end, so an idle worker ignores it.
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FromWorker {
    /// Only a spawned program reports this.
    Started,
    Refused(String),
    Output(Bytes),
    Skipped(u64),
    /// With `left_jobs`, the worker stays with them, and says this again when they are gone.
    Ended {
        ending: Ending,
        left_jobs: bool,
    },
}

//! A long-lived program in a sandbox, with its streams as pipes on the node.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::process::{Gid, Uid};
use serde::{Deserialize, Serialize};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::command::KILLED;
use crate::protocol::{FromWorker, ToWorker};

use crate::{Error, Exit, Result, Sandbox};

/// How long a worker may take to start a program.
const START_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// The first is looked up in `PATH`, unless it has a slash.
    pub argv: Vec<String>,
    /// Added to the sandbox's own.
    pub env: Vec<(String, String)>,
    /// The home folder, unless set.
    pub cwd: Option<String>,
    /// Gives it descriptor 3 to read and 4 to write, as Chromium's debugging pipe wants.
    pub extra_pipes: bool,
}

impl Program {
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub(crate) fn descriptors(&self) -> usize {
        if self.extra_pipes { 5 } else { 3 }
    }
}

/// Dropping it while it runs kills it with all that it started.
pub struct Process {
    pub stdin: Option<Sender>,
    pub stdout: Option<Receiver>,
    pub stderr: Option<Receiver>,
    pub fd3: Option<Sender>,
    pub fd4: Option<Receiver>,
    kill: DropGuard,
    attendant: Option<JoinHandle<Result<Exit>>>,
    exit: Option<Exit>,
}

impl Sandbox {
    pub async fn spawn(&self, program: Program) -> Result<Process> {
        let mut theirs = Theirs { sandbox: self, ends: Vec::new() };
        let (stdin, stdout, stderr) = (theirs.input()?, theirs.output()?, theirs.output()?);
        let fd3 = program.extra_pipes.then(|| theirs.input()).transpose()?;
        let fd4 = program.extra_pipes.then(|| theirs.output()).transpose()?;
        let files: Vec<_> = theirs.ends.iter().map(AsFd::as_fd).collect();
        let mut worker = self.dispatch(&ToWorker::Spawn(program), &files).await?;
        let first = timeout(START_TIMEOUT, worker.link.receive()).await.ok().and_then(Result::ok);
        if !matches!(first, Some(FromWorker::Started)) {
            self.conclude(worker, first.ok_or(KILLED)).await?;
            return Err(self.explain_loss("the program was killed as it started"));
        }
        let (sandbox, stop) = (self.clone(), CancellationToken::new());
        let kill = stop.clone().drop_guard();
        let attend = async move { sandbox.attend(worker, Duration::MAX, &stop, |_| {}).await };
        Ok(Process {
            stdin: Some(stdin),
            stdout: Some(stdout),
            stderr: Some(stderr),
            fd3,
            fd4,
            kill,
            attendant: Some(tokio::spawn(attend)),
            exit: None,
        })
    }
}

/// The program's ends of its pipes, in the order of their descriptors.
struct Theirs<'a> {
    sandbox: &'a Sandbox,
    ends: Vec<OwnedFd>,
}

impl Theirs<'_> {
    fn input(&mut self) -> io::Result<Sender> {
        let (theirs, ours) = io::pipe()?;
        self.give(theirs.into())?;
        Sender::from_owned_fd(ours.into())
    }

    fn output(&mut self) -> io::Result<Receiver> {
        let (ours, theirs) = io::pipe()?;
        self.give(theirs.into())?;
        Receiver::from_owned_fd(ours.into())
    }

    fn give(&mut self, end: OwnedFd) -> io::Result<()> {
        // Only a pipe's owner can open it again, which is what `> /dev/stderr` does.
        let ids = self.sandbox.shared.host_ids;
        rustix::fs::fchown(&end, Some(Uid::from_raw(ids.user)), Some(Gid::from_raw(ids.group)))?;
        self.ends.push(end);
        Ok(())
    }
}

impl Process {
    /// Waits for the program itself; what it left in the background lives on. Cancel-safe.
    pub async fn wait(&mut self) -> Result<Exit> {
        let Some(attendant) = &mut self.attendant else { return self.exit.ok_or(Error::Dead) };
        let exit = attendant.await.unwrap_or(Err(Error::Dead));
        (self.attendant, self.exit) = (None, exit.as_ref().ok().copied());
        exit
    }

    /// Kills a running program with all that it started, and returns when they are dead.
    pub async fn kill(&mut self) -> Result<Exit> {
        self.kill.token().cancel();
        self.wait().await
    }
}

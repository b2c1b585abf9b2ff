//! A long-lived program in a sandbox, with its streams as pipes on the node.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::process::{Gid, Uid};
use serde::{Deserialize, Serialize};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::timeout;

use crate::command::{KILL_GRACE, KILLED};
use crate::protocol::{FromWorker, ToWorker};
use crate::sandbox::Worker;
use crate::{Ending, Error, Exit, Result, Sandbox};

/// How long a worker may take to start a program.
const START_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);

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
    sandbox: Sandbox,
    state: State,
}

enum State {
    Running(Worker),
    /// A task, so that waiting can be cancelled at any point.
    Concluding(tokio::task::JoinHandle<Result<Exit>>),
    Ended(Option<Exit>),
}

impl Sandbox {
    pub async fn spawn(&self, program: Program) -> Result<Process> {
        let mut theirs = Theirs { sandbox: self, ends: Vec::new() };
        let (stdin, stdout, stderr) = (theirs.input()?, theirs.output()?, theirs.output()?);
        let fd3 = program.extra_pipes.then(|| theirs.input()).transpose()?;
        let fd4 = program.extra_pipes.then(|| theirs.output()).transpose()?;
        let files: Vec<_> = theirs.ends.iter().map(AsFd::as_fd).collect();
        let mut worker = self.dispatch(&ToWorker::Spawn(program), &files).await?;
        match timeout(START_TIMEOUT, worker.link.receive()).await.ok().and_then(Result::ok) {
            Some(FromWorker::Started) => Ok(Process {
                stdin: Some(stdin),
                stdout: Some(stdout),
                stderr: Some(stderr),
                fd3,
                fd4,
                sandbox: self.clone(),
                state: State::Running(worker),
            }),
            last => {
                self.conclude(worker, last, KILLED).await?;
                Err(self.explain_loss("the program was killed as it started"))
            }
        }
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
        let ids = self.sandbox.host_ids();
        rustix::fs::fchown(&end, Some(Uid::from_raw(ids.user)), Some(Gid::from_raw(ids.group)))?;
        self.ends.push(end);
        Ok(())
    }
}

impl Process {
    /// Waits for the program itself; what it left in the background lives on. Cancel-safe.
    pub async fn wait(&mut self) -> Result<Exit> {
        if let State::Running(worker) = &mut self.state {
            let last = worker.link.receive().await.ok();
            self.conclude(last, KILLED);
        }
        match &mut self.state {
            State::Concluding(task) => {
                let exit = task.await.unwrap_or(Err(Error::Dead));
                self.state = State::Ended(exit.as_ref().ok().copied());
                exit
            }
            State::Ended(Some(exit)) => Ok(*exit),
            _ => Err(Error::Dead),
        }
    }

    /// Kills a running program with all that it started, and returns when they are dead.
    pub async fn kill(&mut self) -> Result<Exit> {
        if let State::Running(worker) = &mut self.state {
            let _ = worker.link.send(&ToWorker::Stop, &[]).await;
            let last = timeout(KILL_GRACE, worker.link.receive()).await.ok().and_then(Result::ok);
            self.conclude(last, Ending::Stopped);
        }
        self.wait().await
    }

    fn conclude(&mut self, last: Option<FromWorker>, otherwise: Ending) {
        if let State::Running(worker) = std::mem::replace(&mut self.state, State::Ended(None)) {
            let sandbox = self.sandbox.clone();
            let task = async move { sandbox.conclude(worker, last, otherwise).await };
            self.state = State::Concluding(tokio::spawn(task));
        }
    }
}

//! The process that serves one call at a time: a command, a program or a file operation.
//! Every process that a command starts stays its descendant, so it can always find them.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::File;
use std::io::{self, ErrorKind, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{Access, MemfdFlags, access, memfd_create};
use rustix::process::{Pid, chdir, getpid, set_child_subreaper};

use super::confine;
use super::job::Job;
use super::output::Relay;
use super::sys::{self, Launch};
use crate::protocol::{FromWorker, ToWorker, outcome};
use crate::wire::Channel;
use crate::{HOME, Program, Spec};

const PATH: &str =
    "/home/assistant/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const BASH: &str = "/bin/bash";

/// The kernel takes no longer argument.
const MAX_ARGUMENT: usize = (128 << 10) - 1;
/// Reads a longer command from descriptor 3, into the variable where `bash -c` keeps its own.
const RUN_FROM_FILE: &str = "IFS= read -r -d '' -u 3 BASH_EXECUTION_STRING; exec 3<&-; \
                             eval \"$BASH_EXECUTION_STRING\"";

struct Worker<'a> {
    node: Channel,
    spec: &'a Spec,
    child_ended: File,
    null: File,
}

pub fn run(node: Channel, spec: &Spec) -> io::Result<()> {
    let child_ended = sys::hear_only_of_children()?;
    set_child_subreaper(Some(getpid()))?;
    node.send(&outcome(Ok(getpid().as_raw_pid())), &[])?;
    let mut worker = Worker { node, spec, child_ended, null: File::open("/dev/null")? };
    loop {
        match worker.node.receive()? {
            ToWorker::Shell { command, timeout } => worker.shell(command, timeout)?,
            ToWorker::Spawn(program) => worker.spawn(&program)?,
            ToWorker::File(request) => request.answer(&worker.node)?,
            ToWorker::Stop => {}
        }
    }
}

impl Worker<'_> {
    fn shell(&mut self, command: String, timeout: Duration) -> io::Result<()> {
        let deadline = Instant::now().checked_add(timeout);
        let (output, input) = io::pipe()?;
        let relay = Relay::new(output)?;
        let started = self.start_shell(command, input.as_fd());
        drop(input);
        match started {
            Ok(leader) => self.job(leader).see_through(&self.node, relay, deadline),
            Err(error) => self.refuse("bash", &error),
        }
    }

    fn job(&self, leader: Pid) -> Job<'_> {
        Job { leader, child_ended: &self.child_ended }
    }

    fn start_shell(&self, command: String, output: BorrowedFd<'_>) -> io::Result<Pid> {
        let mut files = vec![self.null.as_fd(), output, output];
        let mut script;
        let command = if command.len() <= MAX_ARGUMENT {
            command
        } else {
            script = File::from(memfd_create("command", MemfdFlags::CLOEXEC)?);
            script.write_all(CString::new(command)?.as_bytes())?;
            script.rewind()?;
            files.push(script.as_fd());
            RUN_FROM_FILE.into()
        };
        self.start(Some(BASH), &Program::new(["bash".into(), "-c".into(), command]), &files)
    }

    fn spawn(&mut self, program: &Program) -> io::Result<()> {
        let files = (0..program.descriptors()).map(|_| self.node.take_fd());
        let files = files.collect::<io::Result<Vec<_>>>()?;
        let started = self.start(None, program, &files.iter().map(AsFd::as_fd).collect::<Vec<_>>());
        drop(files);
        let leader = match started {
            Ok(leader) => leader,
            Err(error) => return self.refuse(program.argv.first().map_or("", |name| name), &error),
        };
        let _ = self.node.send(&FromWorker::Started, &[]);
        self.job(leader).see_through(&self.node, Relay::default(), None)
    }

    fn start(
        &self,
        path: Option<&str>,
        program: &Program,
        files: &[BorrowedFd<'_>],
    ) -> io::Result<Pid> {
        let mut env = BTreeMap::from([
            ("HOME", HOME),
            ("LANG", "C.UTF-8"),
            ("LOGNAME", "assistant"),
            ("PATH", PATH),
            ("SHELL", BASH),
            ("USER", "assistant"),
            // The system's folders are read-only, so packages go to the home folder.
            ("PIP_BREAK_SYSTEM_PACKAGES", "1"),
            ("NPM_CONFIG_PREFIX", "/home/assistant/.local"),
        ]);
        env.extend(
            self.spec.env.iter().chain(&program.env).map(|(name, value)| (&**name, &**value)),
        );

        let folder = Path::new(HOME).join(program.cwd.as_deref().unwrap_or_default());
        enter(&folder)?;
        let path = match path {
            Some(path) => path.into(),
            None => find(program.argv.first().ok_or(ErrorKind::InvalidInput)?, env["PATH"])?,
        };
        let argv = program.argv.iter().map(|argument| CString::new(&**argument));
        let env = env.iter().map(|(name, value)| CString::new(format!("{name}={value}")));
        sys::spawn(&Launch {
            path: &CString::new(path)?,
            argv: &argv.collect::<Result<Vec<_>, _>>()?,
            env: &env.collect::<Result<Vec<_>, _>>()?,
            files,
            max_processes: confine::max_processes(self.spec),
        })
    }

    fn refuse(&self, name: &str, error: &io::Error) -> io::Result<()> {
        let reason = match error.kind() {
            ErrorKind::WouldBlock => {
                format!("the sandbox has reached its limit of {} processes", self.spec.processes)
            }
            _ => error.to_string(),
        };
        self.node.send(&FromWorker::Refused(format!("Cannot run {name}: {reason}")), &[])
    }
}

fn enter(folder: &Path) -> io::Result<()> {
    chdir(folder).or_else(|error| match error {
        // After `chmod 0 ~`, the command that repairs it must still run.
        _ if folder == Path::new(HOME) => Ok(chdir("/")?),
        error => Err(io::Error::other(format!("cannot enter {}: {error}", folder.display()))),
    })
}

fn find(name: &str, search: &str) -> io::Result<String> {
    if name.contains('/') {
        return Ok(name.into());
    }
    let mut candidates = search.split(':').map(|folder| format!("{folder}/{name}"));
    candidates
        .find(|path| Path::new(path).is_file() && access(path, Access::EXEC_OK).is_ok())
        .ok_or_else(|| io::Error::other(format!("there is no such program in {search}")))
}

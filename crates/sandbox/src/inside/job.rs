//! One command with all that it started: waiting for it, and killing it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process_group, wait};

use super::output::Relay;
use crate::Ending;
use crate::procfs::Procfs;
use crate::wire::Channel;

/// How long killed processes get to end before they are searched for again.
const SWEEP_INTERVAL: Duration = Duration::from_millis(5);

pub struct Job<'a> {
    pub leader: Pid,
    pub child_ended: &'a File,
}

impl Job<'_> {
    /// Waits until the leader ends, or until the whole job has been killed because of the deadline
    /// or the node. Also returns whether any of its processes are left.
    pub fn watch(
        &self,
        node: &Channel,
        mut relay: Option<&mut Relay>,
        deadline: Option<Instant>,
    ) -> io::Result<(Ending, bool)> {
        let ending = loop {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                break Ending::TimedOut;
            }
            // While a job runs, the node has only one thing to say, and leaving says it too.
            if node.has_unread() {
                break Ending::Stopped;
            }
            let output = relay.as_ref().and_then(|relay| relay.source());
            let [stop, child_ended, output] =
                readable([Some(node.as_fd()), Some(self.child_ended.as_fd()), output], left)?;
            if child_ended && let (Some(ending), left_jobs) = self.reap() {
                return Ok((ending, left_jobs));
            }
            let relayed = relay.as_mut().filter(|_| output).map(|relay| relay.pass_on(node));
            if stop || matches!(relayed, Some(Err(_))) {
                break Ending::Stopped;
            }
        };
        self.kill()?;
        Ok((ending, false))
    }

    /// Discards what background jobs print, since a closed pipe would kill them at their next word.
    pub fn stay_for(&self, mut relay: Relay) -> io::Result<()> {
        while let Some(output) = relay.source() {
            let [child_ended, output] =
                readable([Some(self.child_ended.as_fd()), Some(output)], None)?;
            if child_ended {
                self.reap();
            }
            if output {
                relay.discard()?;
            }
        }
        Ok(())
    }

    /// Returns the leader's end if it is among those reaped, and whether any child is left.
    fn reap(&self) -> (Option<Ending>, bool) {
        let _ = (&*self.child_ended).read(&mut [0; 256]);
        let mut ending = None;
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.leader => {
                    let signal = status.terminating_signal().map(Ending::Signal);
                    ending = status.exit_status().map(Ending::Code).or(signal);
                }
                Ok(Some(_)) => {}
                Ok(None) => return (ending, true),
                Err(_) => return (ending, false),
            }
        }
    }

    /// Orphans become this process's children, so the job is dead exactly when it has none. If this
    /// takes too long, the node kills everything in the sandbox.
    fn kill(&self) -> io::Result<()> {
        let _ = kill_process_group(self.leader, Signal::KILL);
        let mut sweep_at = Instant::now() + SWEEP_INTERVAL;
        while self.reap().1 {
            readable([Some(self.child_ended.as_fd())], Some(SWEEP_INTERVAL))?;
            if Instant::now() >= sweep_at {
                kill_descendants()?;
                sweep_at = Instant::now() + SWEEP_INTERVAL;
            }
        }
        Ok(())
    }
}

/// Kills by process group, which no fork can outrun. A job has its own session, so a group that
/// holds one of its processes holds nobody else's.
fn kill_descendants() -> io::Result<()> {
    let mut others = Procfs::open()?.list()?;
    let mut family = HashSet::from([getpid().as_raw_pid()]);
    let mut known = 0;
    while known < family.len() {
        known = family.len();
        others.retain(|process| {
            let descends = family.contains(&process.parent);
            if descends {
                family.insert(process.pid);
                let group = Pid::from_raw(process.group).filter(|group| !group.is_init());
                let _ = group.map(|group| kill_process_group(group, Signal::KILL));
            }
            !descends
        });
    }
    Ok(())
}

fn readable<const N: usize>(
    files: [Option<BorrowedFd<'_>>; N],
    timeout: Option<Duration>,
) -> io::Result<[bool; N]> {
    let mut polled: Vec<_> =
        files.iter().flatten().map(|file| PollFd::new(file, PollFlags::IN)).collect();
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    retry_on_intr(|| poll(&mut polled, timeout.as_ref()))?;
    let mut ready = polled.iter().map(|file| !file.revents().is_empty());
    Ok(std::array::from_fn(|index| files[index].is_some() && ready.next() == Some(true)))
}

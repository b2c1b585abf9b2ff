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
use crate::protocol::FromWorker;
use crate::wire::Channel;

/// How long killed processes get to end before they are searched for again.
const SWEEP_INTERVAL: Duration = Duration::from_millis(5);

pub struct Job<'a> {
    pub leader: Pid,
    pub child_ended: &'a File,
}

impl Job<'_> {
    /// Sees the job through, and tells the node when its leader has ended and when all of it has.
    pub fn see_through(
        &self,
        node: &Channel,
        mut relay: Relay,
        deadline: Option<Instant>,
    ) -> io::Result<()> {
        let report = |(ending, left_jobs)| node.send(&FromWorker::Ended { ending, left_jobs }, &[]);
        let (ending, left_jobs) = self.watch(node, &mut relay, deadline, None)?;
        // If the node has left, the next watch finds that out and kills what remains.
        let _ = relay.finish(node).and_then(|()| report((ending, left_jobs)));
        if left_jobs { report(self.watch(node, &mut relay, None, Some(ending))?) } else { Ok(()) }
    }

    /// Waits for the leader or, once that has `ended`, for the rest, and returns whether any are
    /// left. At the deadline, or a word from the node, it kills them all.
    fn watch(
        &self,
        node: &Channel,
        relay: &mut Relay,
        deadline: Option<Instant>,
        ended: Option<Ending>,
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
            let [stop, child_ended, output] = readable(
                [Some(node.as_fd()), Some(self.child_ended.as_fd()), relay.source()],
                left,
            )?;
            match (child_ended.then(|| self.reap()), ended) {
                (Some((Some(ending), left_jobs)), None) => return Ok((ending, left_jobs)),
                (Some((_, false)), Some(ending)) => return Ok((ending, false)),
                _ => {}
            }
            let relayed = match (output, ended) {
                (false, _) => Ok(0),
                (true, None) => relay.pass_on(node),
                // A closed pipe would kill a background job at its next word.
                (true, Some(_)) => relay.discard(),
            };
            if stop || relayed.is_err() {
                break Ending::Stopped;
            }
        };
        self.kill(ended.is_none())?;
        Ok((ending, false))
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
    fn kill(&self, has_leader: bool) -> io::Result<()> {
        // A leader that has been reaped may have passed its number on.
        if has_leader {
            let _ = kill_process_group(self.leader, Signal::KILL);
        } else {
            kill_descendants()?;
        }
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

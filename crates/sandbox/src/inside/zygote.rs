//! The process that forks every agent of one node, so that they all share its relocated pages.
//! It never sees a tenant's data or the node's environment, so a fork of it holds neither.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::process::{WaitOptions, geteuid, setsid, wait};

use super::{agent, sys};
use crate::error::Context;
use crate::limits::cgroup;
use crate::protocol::{Fork, Leftovers, outcome};
use crate::wire::Channel;

pub fn run() -> io::Result<()> {
    sys::close_inherited_files()?;
    let mut node = Channel::new(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    // Away from the terminal, whose Ctrl-C must leave running calls to finish.
    setsid()?;
    rustix::thread::set_name(c"sandbox")?;
    sys::reset_signals();
    sys::reap_automatically();
    if geteuid().is_root() {
        rustix::thread::set_thread_groups(&[])?;
    }

    let leftovers: Leftovers = node.receive()?;
    while let Ok(request) = node.receive::<Fork>() {
        let socket = node.take_fd()?;
        let forked = match sys::fork_isolated().to("create namespaces").transpose() {
            Some(forked) => forked,
            None => {
                drop(node);
                sys::finish(|| agent::run(Channel::new(socket)))
            }
        };
        // A node that has gone is noticed by the next `receive`.
        let _ = match forked.and_then(|child| map_ids(child, &request)) {
            Ok((pid, pidfd)) => node.send(&outcome(Ok(pid)), &[pidfd.as_fd()]),
            Err(error) => node.send(&outcome::<i32>(Err(error)), &[]),
        };
    }

    // The node has gone, however it ended. Each agent ends when it finds its own socket closed.
    let _ = wait(WaitOptions::empty());
    leftovers.iter().for_each(|folder| cgroup::remove_tree(folder));
    Ok(())
}

fn map_ids(child: (i32, OwnedFd), Fork { inside, outside }: &Fork) -> io::Result<(i32, OwnedFd)> {
    let write = |name: &str, text: &str| {
        fs::write(format!("/proc/{}/{name}", child.0), text).to(format_args!("write {name}"))
    };
    write("setgroups", "deny")?;
    write("uid_map", &format!("{} {} 1", inside.user, outside.user))?;
    write("gid_map", &format!("{} {} 1", inside.group, outside.group))?;
    Ok(child)
}

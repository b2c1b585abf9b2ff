//! A sandbox's first process. It builds the sandbox, forks its workers and can kill everything in
//! it. The kernel shields it from their signals, and ends them all when it ends.

use std::fs::File;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::{WaitOptions, wait};

use super::{confine, root, sys, worker};
use crate::error::Context;
use crate::procfs::Procfs;
use crate::protocol::{Claim, Prepare, Source, ToAgent, outcome};
use crate::wire::Channel;
use crate::{PROXY_PORT, Spec, mounts};

pub fn run(mut node: Channel) -> io::Result<()> {
    let request = node.receive()?;
    // Opened now, because a process that is not dumpable cannot open it.
    let oom_score = File::options().write(true).open("/proc/self/oom_score_adj")?;
    match prepare(&mut node, request) {
        Ok((listener, procfs)) => {
            node.send(&outcome(Ok(())), &[listener.as_fd(), procfs.as_fd()])?
        }
        Err(error) => return node.send(&outcome::<()>(Err(error)), &[]),
    }
    let claim: Claim = node.receive()?;
    let claimed = outcome(become_sandbox(&mut node, &claim));
    node.send(&claimed, &[])?;
    if claimed.is_ok() { serve(node, oom_score, &claim.spec) } else { Ok(()) }
}

fn prepare(node: &mut Channel, request: Prepare) -> io::Result<(TcpListener, Procfs)> {
    for _ in 0..request.cgroups {
        File::from(node.take_fd()?).write_all(b"0").to("join a cgroup")?;
    }
    sys::unshare_network_and_cgroups().to("create a network namespace")?;
    confine::become_sandbox_user()?;
    confine::withhold_capabilities()?;
    let image = request.image.map(|source| open(node, &source, mounts::READ_ONLY)).transpose()?;
    let procfs = root::prepare(image)?;
    rustix::system::sethostname(root::HOSTNAME.as_bytes())?;
    sys::bring_up_loopback(UnixDatagram::unbound()?).to("bring up the loopback interface")?;
    Ok((TcpListener::bind((Ipv4Addr::LOCALHOST, PROXY_PORT))?, procfs))
}

fn become_sandbox(node: &mut Channel, claim: &Claim) -> io::Result<bool> {
    let workspace = claim.workspace.as_ref().map(|source| open(node, source, mounts::WRITABLE));
    let workspace = workspace.transpose()?;
    let extras = claim.mounts.iter().map(|source| open(node, source, mounts::READ_ONLY));
    root::enter(&claim.spec, workspace, extras.collect::<io::Result<_>>()?)?;
    confine::confine(claim)
}

fn open(node: &mut Channel, source: &Source, attributes: u64) -> io::Result<OwnedFd> {
    match source {
        Source::Path(path) => mounts::copy(path, attributes),
        Source::Attached => node.take_fd(),
    }
}

fn serve(mut node: Channel, mut oom_score: File, spec: &Spec) -> io::Result<()> {
    loop {
        match node.receive()? {
            ToAgent::StartWorker => {
                let socket = Channel::new(node.take_fd()?);
                // Inherited, so that when memory runs out the kernel picks anything but the agent,
                // and a sandbox before the node.
                oom_score.write_all(b"1000")?;
                match sys::fork() {
                    Ok(true) => {
                        drop((node, oom_score));
                        sys::finish(|| worker::run(socket, spec))
                    }
                    Ok(false) => {}
                    Err(error) => drop(socket.send(&outcome::<i32>(Err(error)), &[])),
                }
                // Refused if the node itself was given a higher floor, which is then good enough.
                let _ = oom_score.write_all(b"0");
            }
            ToAgent::MakeSocket => {
                let answer = Channel::new(node.take_fd()?);
                if let Ok(tcp) = socket(AddressFamily::INET, SocketType::STREAM, None) {
                    let _ = answer.send(&(), &[tcp.as_fd()]);
                }
            }
            ToAgent::KillAll => {
                sys::kill_all_others();
                let _ = wait(WaitOptions::empty());
                node.send(&(), &[])?;
            }
        }
    }
}

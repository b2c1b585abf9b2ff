//! The node's side of the zygote: it turns out blank sandboxes, which wait for a tenant.

use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, getegid, geteuid, pidfd_send_signal};

use crate::error::Context;
use crate::limits::cgroup::{Cgroup, Cgroups};
use crate::procfs::Procfs;
use crate::protocol::{Claim, Fork, Ids, Prepare, Source, ZYGOTE_NAME};
use crate::spec::{INSIDE_ID, bytes_of};
use crate::wire::Channel;
use crate::{Spec, Workspace, mounts};

/// The host ids that a root node gives its sandboxes. The first is outside the ranges that systemd
/// and `useradd` hand out; the second is for containers, which map only 65,536.
const HOST_IDS: [u32; 2] = [1_900_000_000, 65_531];
/// How long one step of setting up may take.
const SETUP_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Launcher {
    zygote: Mutex<Option<Zygote>>,
    cgroups: Cgroups,
    image: Option<PathBuf>,
    /// Who a sandbox's processes are on the host.
    pub host_ids: Ids,
    /// As root: a user namespace under which the node's files appear as the sandbox user's.
    owner_map: Option<File>,
}

/// A sandbox that lacks only its tenant. Dropping it ends it.
pub(crate) struct Blank {
    pub agent: Channel,
    pub pidfd: OwnedFd,
    pub procfs: Procfs,
    pub proxy_listener: TcpListener,
    pub cgroup: Cgroup,
}

impl Blank {
    fn ends_within(&self, seconds: i64) -> bool {
        let timeout = Timespec { tv_sec: seconds, tv_nsec: 0 };
        poll(&mut [PollFd::new(&self.pidfd, PollFlags::IN)], Some(&timeout)) == Ok(1)
    }

    /// False if someone has killed it.
    pub fn is_waiting(&self) -> bool {
        !self.ends_within(0)
    }

    /// Ends it before its cgroup is removed, which fails while a process is in it.
    pub fn discard(self) {
        let _ = pidfd_send_signal(&self.pidfd, Signal::KILL);
        self.ends_within(1);
    }
}

impl Launcher {
    pub fn start(cgroups: Cgroups, image: Option<PathBuf>) -> io::Result<Self> {
        let own = Ids { user: geteuid().as_raw(), group: getegid().as_raw() };
        let zygote = Mutex::new(Some(Zygote::start(&cgroups)?));
        let mut launcher = Self { zygote, cgroups, image, host_ids: own, owner_map: None };
        if geteuid().is_root() {
            let outside = |id| Ids { user: id, group: id };
            let fork = |id| Ok((id, launcher.fork(Fork { inside: own, outside: outside(id) })?));
            let forked: io::Result<_> = fork(HOST_IDS[0]).or_else(|_| fork(HOST_IDS[1]));
            let (id, (_agent, pid, _)) = forked?;
            launcher.owner_map = Some(File::open(format!("/proc/{pid}/ns/user"))?);
            launcher.host_ids = outside(id);
        }
        Ok(launcher)
    }

    fn fork(&self, request: Fork) -> io::Result<(Channel, i32, OwnedFd)> {
        let (agent, theirs) = socket_pair()?;
        let mut zygote = self.zygote.lock();
        let zygote = zygote.as_mut().ok_or_else(|| io::Error::other("the node is stopping"))?;
        if zygote.process.try_wait()?.is_some() {
            *zygote = Zygote::start(&self.cgroups)?;
        }
        zygote.channel.send(&request, &[theirs.as_fd()])?;
        let pid = zygote.channel.receive::<Result<i32, String>>().inspect_err(|_| {
            // A late answer would be taken for the next request's.
            let _ = zygote.process.kill();
        });
        let pid =
            pid.to("hear from the process that starts sandboxes")?.map_err(io::Error::other)?;
        Ok((agent, pid, zygote.channel.take_fd()?))
    }

    pub fn prepare(&self) -> io::Result<Blank> {
        let cgroup = self.cgroups.create()?;
        let inside = Ids { user: INSIDE_ID, group: INSIDE_ID };
        let (mut agent, _, pidfd) = self.fork(Fork { inside, outside: self.host_ids })?;
        let mut files = cgroup.entrances()?;
        let cgroups = files.len();
        let image =
            self.image.as_ref().map(|image| self.read_only(image, &mut files)).transpose()?;
        send(&agent, &Prepare { cgroups, image }, &files)?;
        agent.outcome::<()>()?;
        let (proxy_listener, procfs) = (agent.take_fd()?.into(), Procfs::new(agent.take_fd()?));
        Ok(Blank { agent, pidfd, procfs, proxy_listener, cgroup })
    }

    /// Gives a blank sandbox its tenant. Returns whether Landlock is in force.
    pub fn claim(
        &self,
        blank: &mut Blank,
        spec: &Spec,
        workspace: Option<&Workspace>,
    ) -> io::Result<bool> {
        blank.cgroup.limit(spec)?;
        let mut files = Vec::new();
        let source = match (workspace, &self.owner_map) {
            (Some(workspace), Some(owner_map)) => {
                let mount = workspace.mount_again()?;
                mounts::map_owners(&mount, owner_map)?;
                files.push(mount);
                Some(Source::Attached)
            }
            (Some(workspace), None) => Some(Source::Path(workspace.folder()?)),
            (None, _) => None,
        };
        let mounts = spec.mounts.iter().map(|mount| self.read_only(&mount.host, &mut files));
        let claim = Claim {
            spec: spec.clone(),
            mounts: mounts.collect::<io::Result<_>>()?,
            max_file_bytes: matches!(source, Some(Source::Path(_))).then(|| bytes_of(spec.disk_mb)),
            workspace: source,
        };
        send(&blank.agent, &claim, &files)?;
        blank.agent.outcome()
    }

    /// Root opens a folder itself, because the sandbox's user may be unable to walk to it.
    fn read_only(&self, folder: &Path, files: &mut Vec<OwnedFd>) -> io::Result<Source> {
        if self.owner_map.is_none() {
            return Ok(Source::Path(std::path::absolute(folder)?));
        }
        files.push(mounts::copy(folder, mounts::READ_ONLY)?);
        Ok(Source::Attached)
    }

    /// Returns once every agent has ended and the node's cgroups are gone.
    pub fn shut_down(&self) {
        let zygote = self.zygote.lock().take();
        if let Some(Zygote { channel, mut process }) = zygote {
            drop(channel);
            let _ = process.wait();
        }
    }
}

fn send(channel: &Channel, message: &impl serde::Serialize, files: &[OwnedFd]) -> io::Result<()> {
    channel.send(message, &files.iter().map(AsFd::as_fd).collect::<Vec<_>>())
}

fn socket_pair() -> io::Result<(Channel, OwnedFd)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(SETUP_TIMEOUT))?;
    Ok((Channel::new(ours), theirs.into()))
}

struct Zygote {
    channel: Channel,
    process: Child,
}

impl Zygote {
    fn start(cgroups: &Cgroups) -> io::Result<Self> {
        let (channel, theirs) = socket_pair()?;
        // By this name, it is the running build even after an upgrade has replaced the file.
        let process = Command::new("/proc/self/exe")
            .arg0(ZYGOTE_NAME)
            .env_clear()
            .current_dir("/")
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .to("start this program again")?;
        channel.send(&cgroups.folders(), &[])?;
        Ok(Self { channel, process })
    }
}

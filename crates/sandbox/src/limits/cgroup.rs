//! Hard memory and CPU limits, under cgroup v1 or v2.
//!
//! A node makes one cgroup beneath its own, and one beneath that for each sandbox. It holds a lock
//! on its cgroup for as long as it lives, so another node can tell a dead node's from a live one's.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use super::hierarchy::{Version, own_cgroup};
use crate::error::Context;
use crate::spec::bytes_of;
use crate::{Enforcement, Spec};

const PREFIX: &str = "tollgate-sandboxes-";
/// Under v2, where the node moves itself, because a cgroup with limited children can hold no process.
const NODE_LEAF: &str = "tollgate-node";
const CPU_PERIOD_US: f64 = 100_000.0;
/// The kernel takes no shorter quota.
const MIN_CPU_QUOTA_US: u64 = 1000;

/// A node's cgroups, or for each controller why it has none.
pub(crate) struct Cgroups {
    memory: Result<Place, String>,
    cpu: Result<Place, String>,
    _locks: Vec<File>,
    next: AtomicU64,
}

#[derive(Clone, PartialEq)]
struct Place {
    version: Version,
    folder: PathBuf,
}

impl Cgroups {
    /// Call this before starting any child: under v2 the node must be alone in its cgroup.
    pub fn claim() -> Self {
        let read =
            |name: &str| fs::read_to_string(format!("/proc/self/{name}")).unwrap_or_default();
        let (cgroups, mounts) = (read("cgroup"), read("mountinfo"));
        let name = format!("{PREFIX}{:016x}", rand::random::<u64>());
        let mut locks = Vec::new();
        let [memory, cpu] = ["memory", "cpu"].map(|controller| {
            let (version, own) = own_cgroup(controller, &cgroups, &mounts)
                .ok_or_else(|| format!("no {controller} cgroup is mounted"))?;
            let folder = own.join(&name);
            let made = (|| {
                if !folder.exists() {
                    remove_stale(&own);
                    locks.push(create_locked(&folder)?);
                }
                if version == Version::V2 { delegate(&own, &folder, controller) } else { Ok(()) }
            })();
            made.map(|()| Place { version, folder }).map_err(|error| {
                format!("no {controller} cgroup can be made beneath {}: {error}", own.display())
            })
        });
        Self { memory, cpu, _locks: locks, next: AtomicU64::new(0) }
    }

    /// How memory and CPU are limited.
    pub fn enforcement(&self) -> [Enforcement; 2] {
        [&self.memory, &self.cpu].map(|place| match place {
            Ok(Place { version: Version::V1, .. }) => Enforcement::Hard { by: "cgroup v1" },
            Ok(Place { version: Version::V2, .. }) => Enforcement::Hard { by: "cgroup v2" },
            Err(because) => Enforcement::Polled { because: because.clone() },
        })
    }

    pub fn folders(&self) -> Vec<PathBuf> {
        [&self.memory, &self.cpu].into_iter().flatten().map(|place| place.folder.clone()).collect()
    }

    pub fn create(&self) -> io::Result<Cgroup> {
        let name = self.next.fetch_add(1, Ordering::Relaxed).to_string();
        let [memory, cpu] = [&self.memory, &self.cpu].map(|node| {
            let node = node.as_ref().ok()?;
            Some(Place { version: node.version, folder: node.folder.join(&name) })
        });
        let cgroup = Cgroup { memory, cpu };
        cgroup
            .places()
            .try_for_each(|place| fs::create_dir(&place.folder))
            .to("create a cgroup")?;
        Ok(cgroup)
    }
}

fn create_locked(folder: &Path) -> io::Result<File> {
    loop {
        fs::create_dir(folder)?;
        // Until it is locked, another node that is starting may take it for a dead node's.
        match File::open(folder).and_then(|lock| lock.lock().map(|()| lock)) {
            Ok(lock) if folder.exists() => return Ok(lock),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
}

fn remove_stale(own: &Path) {
    for entry in fs::read_dir(own).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            remove_tree(&entry.path());
        }
    }
}

/// Removes a node's cgroup with its sandboxes'. The kernel refuses any that still has a process.
pub(crate) fn remove_tree(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let _ = fs::remove_dir(entry.path());
    }
    let _ = fs::remove_dir(folder);
}

/// Hands a v2 controller down from the node's own cgroup to the children of `folder`.
fn delegate(own: &Path, folder: &Path, controller: &str) -> io::Result<()> {
    let enable =
        |cgroup: &Path| write(cgroup, "cgroup.subtree_control", format_args!("+{controller}"));
    let pid = std::process::id().to_string();
    let handed_down = (|| {
        if fs::read_to_string(own.join("cgroup.procs"))?.trim() == pid {
            fs::create_dir_all(own.join(NODE_LEAF))?;
            write(&own.join(NODE_LEAF), "cgroup.procs", &pid)?;
        }
        enable(own)?;
        enable(folder)
    })();
    if handed_down.is_err()
        && fs::read(folder.join("cgroup.subtree_control"))?.trim_ascii().is_empty()
    {
        fs::remove_dir(folder)?;
    }
    handed_down.to("use it; give the node a cgroup of its own, as systemd's Delegate=yes does")
}

fn write(cgroup: &Path, name: &str, value: impl std::fmt::Display) -> io::Result<()> {
    let mut file = File::options().write(true).open(cgroup.join(name))?;
    io::Write::write_all(&mut file, value.to_string().as_bytes()).to(format_args!("set {name}"))
}

/// One sandbox's cgroups.
pub(crate) struct Cgroup {
    memory: Option<Place>,
    cpu: Option<Place>,
}

impl Cgroup {
    /// Each once, since two controllers can share a hierarchy.
    fn places(&self) -> impl Iterator<Item = &Place> {
        self.memory.iter().chain(self.cpu.iter().filter(|_| self.cpu != self.memory))
    }

    /// The files that a process writes `0` to in order to join. Under v1, moving just the calling
    /// thread avoids a system-wide lock that takes milliseconds.
    pub fn entrances(&self) -> io::Result<Vec<OwnedFd>> {
        let open = |place: &Place| {
            let name = if place.version == Version::V1 { "tasks" } else { "cgroup.procs" };
            Ok(File::options().write(true).open(place.folder.join(name))?.into())
        };
        self.places().map(open).collect()
    }

    pub fn limit(&self, spec: &Spec) -> io::Result<()> {
        if let Some(Place { version, folder }) = &self.memory {
            let bytes = bytes_of(spec.memory_mb);
            let (memory, swap, swap_limit) = match version {
                Version::V1 => ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes),
                Version::V2 => ("memory.max", "memory.swap.max", 0),
            };
            write(folder, memory, bytes)?;
            match write(folder, swap, swap_limit) {
                // The kernel keeps no account of swap.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                written => written?,
            }
        }
        if let Some(Place { version, folder }) = &self.cpu {
            let quota = MIN_CPU_QUOTA_US.max((spec.cpus.min(1e6) * CPU_PERIOD_US) as u64);
            let name = if *version == Version::V1 { "cpu.cfs_quota_us" } else { "cpu.max" };
            match write(folder, name, quota) {
                // v1 refuses a quota above an ancestor's, which is then the tighter limit.
                Err(error)
                    if error.kind() == ErrorKind::InvalidInput && *version == Version::V1 => {}
                written => written?,
            }
        }
        Ok(())
    }

    /// How many processes the kernel has killed for memory.
    pub fn memory_kills(&self) -> Option<u64> {
        let Place { version, folder } = self.memory.as_ref()?;
        let name = if *version == Version::V1 { "memory.oom_control" } else { "memory.events" };
        let events = fs::read_to_string(folder.join(name)).ok()?;
        events.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
    }

    pub fn remove(&self) {
        self.places().for_each(|place| drop(fs::remove_dir(&place.folder)));
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        self.remove();
    }
}

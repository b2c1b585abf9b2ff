//! Holding a sandbox to its limits: by the kernel where it can, and by measuring where it cannot.

pub(crate) mod cgroup;
mod hierarchy;
pub(crate) mod polling;

use std::fmt;

/// A limit that something was killed or refused for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Memory {
        mb: u64,
    },
    Disk {
        mb: u64,
    },
    /// The node's own disk is down to its floor of free space.
    FreeSpace,
    /// The node's own disk refused a write, and the sandbox was stopped for it.
    DiskFailed,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory { mb } => {
                write!(f, "Out of memory: a process was killed at the sandbox's limit of {mb} MB")
            }
            Self::Disk { mb } => {
                write!(f, "The workspace has reached its disk limit of {mb} MB; delete some files")
            }
            Self::FreeSpace => {
                f.write_str("The server is short of disk space, so writes are stopped")
            }
            Self::DiskFailed => f.write_str(
                "The server's disk refused a write, so the sandbox was stopped and recent changes \
                 to its files may be lost. The next call starts another",
            ),
        }
    }
}

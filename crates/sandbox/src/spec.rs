//! What a node and a sandbox are asked to be, and the paths that every sandbox has.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub const HOME: &str = "/home/assistant";
pub const OUTPUTS: &str = "/mnt/user-data/outputs";
pub const UPLOADS: &str = "/mnt/user-data/uploads";
pub const SKILLS: &str = "/mnt/skills";
pub const SCRATCH: &str = "/tmp";

/// The port of the one listener, on a sandbox's own loopback, that leads out of it.
pub const PROXY_PORT: u16 = 3128;

/// The user and group id that a sandbox sees as its own.
pub(crate) const INSIDE_ID: u32 = 1000;

/// The settings of a node.
#[derive(Debug, Clone)]
pub struct Config {
    pub data_dir: PathBuf,
    /// An unpacked root file system to use in place of the host's `/usr`.
    pub image: Option<PathBuf>,
    /// Sandboxes may not write while the data folder's disk has less than this free.
    pub free_space_floor_mb: u64,
}

impl Config {
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self { data_dir: data_dir.into(), image: None, free_space_floor_mb: 1024 }
    }
}

/// The settings of one sandbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub memory_mb: u64,
    pub cpus: f64,
    /// Threads count as processes.
    pub processes: u64,
    pub disk_mb: u64,
    /// Added to, or replacing, the few variables that every command has.
    pub env: Vec<(String, String)>,
    pub mounts: Vec<Mount>,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            memory_mb: 2048,
            cpus: 1.0,
            processes: 512,
            disk_mb: 5120,
            env: Vec::new(),
            mounts: Vec::new(),
        }
    }
}

/// A host folder or file that the sandbox can read. Its contents must be readable by everyone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub host: PathBuf,
    pub inside: PathBuf,
}

/// Mebibytes as bytes, kept within what the kernel's signed sizes can hold.
pub(crate) fn bytes_of(mb: u64) -> u64 {
    mb.min(1 << 40) << 20
}

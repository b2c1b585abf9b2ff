//! A workspace's files, as the node reaches them.
//!
//! A sandbox can put any link or special file in them, so the node never follows a path there by
//! itself: every access goes through a `cap_std` folder, which no link or `..` can leave.

mod image;
mod loop_device;
mod new_file;
mod store;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;
use walkdir::os::unix::MetadataExt;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

pub use new_file::NewFile;
pub(crate) use store::Store;

use crate::Limit;
use crate::error::Context;
use crate::spec::bytes_of;

/// Root's `PATH` does not always have the `sbin` folders.
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// With less than this left, a workspace is reported as full.
const NEARLY_FULL: u64 = 256 << 10;

/// One of a workspace's folders.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Area {
    Home,
    Outputs,
    Uploads,
    /// Counted in the disk limit, but out of the sandbox's reach.
    Snapshots,
}

impl Area {
    pub const ALL: [Self; 4] = [Self::Home, Self::Outputs, Self::Uploads, Self::Snapshots];

    /// Its name on disk. Stored data depends on these.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Home => "home",
            Self::Outputs => "outputs",
            Self::Uploads => "uploads",
            Self::Snapshots => "snapshots",
        }
    }
}

/// The free space that is kept for the ledger.
#[derive(Clone)]
pub(crate) struct Floor {
    disk: Arc<File>,
    bytes: u64,
}

impl Floor {
    pub fn is_reached(&self) -> bool {
        self.shortfall() > 0.0
    }

    /// How much of the floor is missing, from 0 to 1.
    pub fn shortfall(&self) -> f64 {
        let missing = free_bytes(&*self.disk).map_or(0, |free| self.bytes.saturating_sub(free));
        missing as f64 / self.bytes.max(1) as f64
    }
}

fn free_bytes(file: impl std::os::fd::AsFd) -> io::Result<u64> {
    let disk = rustix::fs::fstatvfs(file)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// An open workspace. Its methods block. Whatever the node creates in it belongs, as a sandbox sees
/// it, to that sandbox's user.
#[derive(Clone)]
pub struct Workspace(Arc<Open>);

struct Open {
    /// Present until it is dropped.
    volume: Option<Volume>,
    floor: Floor,
    /// The disk limit, if a caller has given it. An image needs none.
    disk_mb: AtomicU64,
    /// What the last measurement of a folder found, plus what the node has added since.
    known_bytes: AtomicU64,
}

struct Volume {
    root: Dir,
    backing: Backing,
}

enum Backing {
    Folder(PathBuf),
    Image(loop_device::LoopDevice),
}

impl Drop for Open {
    fn drop(&mut self) {
        // Closing an image's last descriptor unmounts it, which waits for the disk.
        if let (Some(volume), Ok(runtime)) =
            (self.volume.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn_blocking(move || drop(volume));
        }
    }
}

impl Workspace {
    fn new(volume: Volume, floor: Floor) -> Self {
        Self(Arc::new(Open {
            volume: Some(volume),
            floor,
            disk_mb: u64::MAX.into(),
            known_bytes: 0.into(),
        }))
    }

    fn volume(&self) -> &Volume {
        self.0.volume.as_ref().expect("the volume is taken only when the workspace is dropped")
    }

    pub fn dir(&self, area: Area) -> io::Result<Dir> {
        self.volume().root.open_dir(area.folder())
    }

    /// Opens a regular file to read. Anything else is refused without waiting on it.
    pub fn open_file(&self, area: Area, path: &Path) -> io::Result<File> {
        Self::open_file_in(&self.dir(area)?, path)
    }

    /// The same, beneath a folder that is already open.
    pub fn open_file_in(folder: &Dir, path: &Path) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        let file = folder.open_with(path, &options)?.into_std();
        if !file.metadata()?.is_file() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
        }
        Ok(file)
    }

    /// Begins a file, and makes its folders. It appears, whole, at [`NewFile::commit`].
    pub fn create_file(&self, area: Area, path: &Path) -> io::Result<NewFile> {
        NewFile::create(self, area, path)
    }

    pub fn used_bytes(&self) -> io::Result<u64> {
        let bytes = match &self.volume().backing {
            Backing::Image(_) => self.volume().used_by_image()?,
            // Only sizes are read, so a link swapped in during the walk reveals nothing.
            Backing::Folder(folder) => walkdir::WalkDir::new(folder)
                // A tenant chooses how deep it goes, and the node's descriptors are everyone's.
                .max_open(16)
                .into_iter()
                .filter_map(|entry| entry.ok()?.metadata().ok())
                .map(|file| {
                    file.blocks() * 512 / if file.is_dir() { 1 } else { file.nlink().max(1) }
                })
                .sum(),
        };
        self.0.known_bytes.store(bytes, Relaxed);
        Ok(bytes)
    }

    /// Returns once all that has been written would survive a power cut.
    pub fn sync(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(self.volume().root.open(".")?)?)
    }

    /// Counts `bytes` that are about to be written, unless they would pass a limit that the kernel
    /// does not hold. The error is [`ErrorKind::StorageFull`].
    pub fn reserve(&self, bytes: u64) -> io::Result<()> {
        let full = |limit: Limit| Err(io::Error::new(ErrorKind::StorageFull, limit.to_string()));
        if self.0.floor.is_reached() {
            return full(Limit::FreeSpace);
        }
        if let Backing::Folder(_) = self.volume().backing {
            let mb = self.0.disk_mb.load(Relaxed);
            let fits = |used: u64| used.saturating_add(bytes) <= bytes_of(mb);
            let known = self.0.known_bytes.load(Relaxed);
            // The count only ever errs upwards, so measuring is needed only before a refusal.
            if (known == 0 || !fits(known)) && !fits(self.used_bytes()?) {
                return full(Limit::Disk { mb });
            }
            self.0.known_bytes.fetch_add(bytes, Relaxed);
        }
        Ok(())
    }

    pub(crate) fn is_image(&self) -> bool {
        matches!(self.volume().backing, Backing::Image(_))
    }

    pub(crate) fn is_full(&self) -> bool {
        self.is_image() && free_bytes(&self.volume().root).is_ok_and(|free| free < NEARLY_FULL)
    }

    /// An image stops taking writes once the node's disk has refused one, until it is mounted anew.
    /// Newer kernels show that in no flag, so this tries one.
    pub(crate) fn has_failed(&self) -> bool {
        let touch = || self.volume().root.open(".")?.into_std().set_modified(SystemTime::now());
        touch().is_err_and(|error| matches!(error.raw_os_error(), Some(libc::EROFS | libc::EIO)))
    }

    /// Another detached mount of an image, for a sandbox.
    pub(crate) fn mount_again(&self) -> io::Result<OwnedFd> {
        match &self.volume().backing {
            Backing::Image(device) => device.mount(),
            Backing::Folder(_) => Err(ErrorKind::Unsupported.into()),
        }
    }

    /// The host path of a workspace that is not an image.
    pub(crate) fn folder(&self) -> io::Result<PathBuf> {
        match &self.volume().backing {
            Backing::Folder(folder) => Ok(folder.clone()),
            Backing::Image(_) => Err(ErrorKind::Unsupported.into()),
        }
    }

    /// Drops it, and waits for the unmount if this was the last use.
    pub(crate) fn close(self) {
        if let Some(mut open) = Arc::into_inner(self.0) {
            open.volume.take();
        }
    }
}

impl Volume {
    fn folder(path: PathBuf) -> io::Result<Self> {
        let root = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?;
        Ok(Self { root, backing: Backing::Folder(path) })
    }

    fn image(path: &Path) -> io::Result<Self> {
        let device = loop_device::LoopDevice::of(path)?;
        Ok(Self { root: Dir::from(device.mount()?), backing: Backing::Image(device) })
    }

    fn used_by_image(&self) -> io::Result<u64> {
        let disk = rustix::fs::fstatvfs(&self.root)?;
        Ok(disk.f_blocks.saturating_sub(disk.f_bfree) * disk.f_frsize)
    }

    /// Adds what it lacks of what every new workspace has. That is not synced, so a power cut can
    /// take it away again.
    fn furnish(&self) -> io::Result<()> {
        for area in Area::ALL.into_iter().filter(|area| !self.root.exists(area.folder())) {
            self.root.create_dir(area.folder())?;
            if area == Area::Home {
                let readme = Path::new(area.folder()).join("README.md");
                self.root.write(readme, include_str!("welcome.md"))?;
            }
        }
        Ok(())
    }
}

/// Runs one of the system's own programs.
fn run(command: &mut Command) -> io::Result<()> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command.env_clear().env("PATH", SYSTEM_PATH).stdin(Stdio::null()).output();
    let output = output.to(format_args!("run {name}"))?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(format!(
        "{name} failed: {}",
        complaint.trim().lines().next().unwrap_or_default()
    )))
}

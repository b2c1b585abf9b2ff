//! An image file as a block device that the kernel frees with its last user.
//!
//! Two devices on one image would corrupt it. The file is locked before a device takes it over, and
//! the lock lasts as long as the device does, even past the death of the node that made it.
#![allow(unsafe_code)]

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsconfig_set_flag,
    fsconfig_set_string, fsmount, fsopen,
};

use crate::error::{Context, checked};

const LOOP_GET_STATUS64: u32 = 0x4C05;
const LOOP_CONFIGURE: u32 = 0x4C0A;
const LOOP_CTL_GET_FREE: u32 = 0x4C82;
const LO_FLAGS_AUTOCLEAR: u32 = 4;
/// Without it, every page would be cached twice.
const LO_FLAGS_DIRECT_IO: u32 = 16;
const BLOCK_BYTES: u32 = 4096;

/// How long to wait for a device that is on its way out, or to race other programs for a free one.
const PATIENCE: Duration = Duration::from_secs(30);

/// `struct loop_info64`.
#[repr(C)]
#[derive(Default)]
struct Info {
    device: u64,
    inode: u64,
    _sizes: [u64; 3],
    _numbers: [u32; 3],
    flags: u32,
    _names: [u64; 22],
}

/// `struct loop_config`.
#[repr(C)]
#[derive(Default)]
struct Configuration {
    file: u32,
    block_size: u32,
    info: Info,
    _reserved: [u64; 8],
}

const _: () = assert!(size_of::<Info>() == 232 && size_of::<Configuration>() == 304);

pub(super) struct LoopDevice {
    path: String,
    /// Keeps the device bound to the image.
    open: File,
}

impl LoopDevice {
    /// The device that serves `image` already, or else a new one.
    pub fn of(image: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(image)?;
        let give_up = Instant::now() + PATIENCE;
        while Instant::now() < give_up {
            let device = match file.try_lock() {
                Ok(()) => Self::bind(&file).to("set up a loop device")?,
                Err(TryLockError::WouldBlock) => Self::find(image, &file)?,
                Err(TryLockError::Error(error)) => return Err(error),
            };
            match device {
                Some(device) => return Ok(device),
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        }
        Err(io::Error::new(
            ErrorKind::ResourceBusy,
            "the workspace's image is locked by another program",
        ))
    }

    /// `None` if another program took the free device first.
    fn bind(image: &File) -> io::Result<Option<Self>> {
        let control = File::open("/dev/loop-control")?;
        // SAFETY: this request takes no argument.
        let number = checked(unsafe { libc::ioctl(control.as_raw_fd(), LOOP_CTL_GET_FREE as _) })?;
        let configuration = Configuration {
            file: image.as_raw_fd() as u32,
            block_size: BLOCK_BYTES,
            info: Info { flags: LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO, ..Info::default() },
            ..Configuration::default()
        };
        let bound = Self::open(&format!("loop{number}")).and_then(|device| {
            // SAFETY: the request reads one `loop_config`, whose layout `Configuration` has.
            checked(unsafe {
                libc::ioctl(device.open.as_raw_fd(), LOOP_CONFIGURE as _, &configuration)
            })?;
            Ok(device)
        });
        match bound {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EBUSY | libc::ENXIO)) => {
                Ok(None)
            }
            bound => bound.map(Some),
        }
    }

    fn find(path: &Path, image: &File) -> io::Result<Option<Self>> {
        let image = image.metadata()?;
        let serves_image = |device: &Self| {
            let mut info = Info::default();
            // SAFETY: the request writes one `loop_info64`, whose layout `Info` has.
            let status =
                unsafe { libc::ioctl(device.open.as_raw_fd(), LOOP_GET_STATUS64 as _, &mut info) };
            status == 0 && (info.device, info.inode) == (image.dev(), image.ino())
        };
        let found = fs::read_dir("/sys/block")?.flatten().find_map(|entry| {
            let backing = fs::read_to_string(entry.path().join("loop/backing_file")).ok()?;
            (Path::new(backing.trim_end_matches('\n')) == path).then_some(())?;
            Self::open(entry.file_name().to_str()?).ok().filter(serves_image)
        });
        Ok(found)
    }

    fn open(name: &str) -> io::Result<Self> {
        let path = format!("/dev/{name}");
        // A container's /dev lacks the devices that were made after it started.
        if !fs::exists(&path)? {
            let numbers = fs::read_to_string(format!("/sys/block/{name}/dev"))?;
            let numbers: Vec<u32> = numbers.trim().split(':').flat_map(str::parse).collect();
            if let [major, minor] = numbers[..] {
                let mode = Mode::from_raw_mode(0o600);
                let _ = mknodat(CWD, &path, FileType::BlockDevice, mode, makedev(major, minor));
            }
        }
        Ok(Self { open: File::options().read(true).write(true).open(&path)?, path })
    }

    /// A detached mount. All of one device's mounts share one file system.
    pub fn mount(&self) -> io::Result<OwnedFd> {
        let mount = || {
            let context = fsopen("ext4", FsOpenFlags::FSOPEN_CLOEXEC)?;
            fsconfig_set_string(&context, "source", &self.path)?;
            // These keep the image sparse: deleted files give their blocks back to the host, and
            // unused tables are neither written nor read.
            for option in ["discard", "noinit_itable", "no_prefetch_block_bitmaps"] {
                fsconfig_set_flag(&context, option)?;
            }
            fsconfig_create(&context)?;
            let attributes = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
            fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
        };
        mount().to("mount the workspace's image")
    }
}

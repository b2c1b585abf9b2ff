//! The sparse ext4 image that gives a workspace a hard size.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use rustix::fs::{SeekFrom, seek};

use super::{Area, Volume, run};
use crate::error::Context;
use crate::spec::bytes_of;

const BLOCK: usize = 4096;
/// A smaller file system has no room for a journal.
const MIN_MB: u64 = 8;

fn journal_mb(disk_mb: u64) -> u64 {
    if disk_mb < 1024 { 4 } else { 32 }
}

/// The length of the image for a disk limit. The journal is not the tenant's to pay for.
pub(super) fn length(disk_mb: u64) -> u64 {
    bytes_of(disk_mb.max(MIN_MB).saturating_add(journal_mb(disk_mb)))
}

/// The few blocks of an empty file system that are not zero. Writing them is far quicker than
/// running `mkfs` again.
pub(super) struct Template {
    length: u64,
    blocks: Vec<(u64, Vec<u8>)>,
}

impl Template {
    pub fn format(disk_mb: u64, scratch: &Path) -> io::Result<Self> {
        let image = tempfile::NamedTempFile::new_in(scratch)?;
        let (file, length) = (image.as_file(), length(disk_mb));
        file.set_len(length).to(format_args!("make an image of {disk_mb} MB"))?;
        run(Command::new("mkfs.ext4")
            .args(["-qF", "-b", "4096", "-m", "0", "-I", "256", "-i", "16384"])
            .args(["-O", "^resize_inode,sparse_super2"])
            .args(["-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0"])
            .args(["-J", &format!("size={}", journal_mb(disk_mb))])
            .arg(image.path()))?;

        let (mut blocks, mut offset) = (Vec::new(), 0);
        loop {
            offset = match seek(file, SeekFrom::Data(offset)) {
                Err(rustix::io::Errno::NXIO) => return Ok(Self { length, blocks }),
                found => found? / BLOCK as u64 * BLOCK as u64,
            };
            let mut block = vec![0; BLOCK];
            file.read_exact_at(&mut block, offset)?;
            if block != [0; BLOCK] {
                blocks.push((offset, block));
            }
            offset += BLOCK as u64;
        }
    }

    /// Writes an empty image at `path`, and mounts it.
    pub fn create(&self, path: &Path) -> io::Result<Volume> {
        let file = File::create_new(path)?;
        file.set_len(self.length)?;
        self.blocks.iter().try_for_each(|(offset, block)| file.write_all_at(block, *offset))?;
        file.sync_all()?;
        Volume::image(path)
    }
}

/// Opens an image that nothing else is using, at the size of a new limit, or as near to it as its
/// files allow. They are copied to a new image, so a failure or a crash leaves the old one whole.
pub(super) fn resize(path: &Path, disk_mb: u64, scratch: &Path) -> io::Result<Volume> {
    let old = Volume::image(path)?;
    let needed = old.used_by_image()? / 10 * 11 / (1 << 20) + 2;
    let (disk_mb, now) = (disk_mb.max(needed), fs::metadata(path)?.len());
    if disk_mb == needed && length(needed) >= now {
        return Ok(old);
    }
    let copied = (|| {
        let folder = tempfile::tempdir_in(scratch)?;
        let copy = folder.path().join("resized");
        let new = Template::format(disk_mb, scratch)?.create(&copy)?;
        let root = |volume: &Volume| {
            format!("/proc/{}/fd/{}/", std::process::id(), volume.root.as_raw_fd())
        };
        let areas = Area::ALL.map(|area| root(&old) + area.folder());
        run(Command::new("cp").arg("-a").args(areas).arg(root(&new)))?;
        rustix::fs::syncfs(new.root.open(".")?)?;
        fs::rename(copy, path)?;
        File::open(path.parent().ok_or(ErrorKind::NotFound)?)?.sync_all()?;
        io::Result::Ok(new)
    })();
    copied.or_else(|error| {
        tracing::warn!(%error, image = %path.display(), "a workspace keeps its old size");
        Volume::image(path)
    })
}

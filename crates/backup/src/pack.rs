//! Writing a folder that a sandbox is changing meanwhile. Nothing in it may fail the backup, or
//! make it much larger than the disk that the folder takes.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt};
use rustix::io::Errno;
use serde::Serialize;
use tar::{Builder, EntryType, Header};
use tollgate_model::Timestamp;
use tollgate_sandbox::Workspace;

use crate::Summary;

/// A walk holds two descriptors and a stack frame for each level.
const MAX_DEPTH: usize = 100;
/// The kernel takes no path over 4,096 bytes, and a restore opens whole paths.
const MAX_PATH_BYTES: usize = 4_000;
/// Holes that add up to less are stored as zeros.
const MIN_HOLE_BYTES: u64 = 64 << 10;
/// Set-id bits are not kept.
pub(crate) const PERMISSIONS: u32 = 0o1777;

fn header(kind: EntryType, mode: u32, modified: i64, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode & PERMISSIONS);
    header.set_mtime(modified.try_into().unwrap_or(0));
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// Adds a file of the archive's own.
pub(crate) fn append(
    tar: &mut Builder<impl Write>,
    path: &Path,
    size: u64,
    bytes: impl Read,
) -> io::Result<()> {
    let now = (Timestamp::now().0 / 1_000) as i64;
    tar.append_data(&mut header(EntryType::Regular, 0o600, now, size), path, bytes)
}

pub(crate) fn append_record(
    tar: &mut Builder<impl Write>,
    path: &Path,
    record: &impl Serialize,
) -> io::Result<()> {
    let text = serde_json::to_vec(record)?;
    append(tar, path, text.len() as u64, &*text)
}

/// An entry, opened. After this step only the archive's writer can fail.
enum Opened {
    Folder(Dir),
    File(File),
    /// A copy with the same holes, which nothing changes.
    Sparse(File),
    Link(EntryType, PathBuf),
}

pub(crate) struct Packer<'a, W: Write> {
    tar: &'a mut Builder<W>,
    summary: &'a mut Summary,
    scratch: &'a Path,
    /// By inode, the first name of each file that has several.
    linked: HashMap<u64, PathBuf>,
}

impl<'a, W: Write> Packer<'a, W> {
    pub fn new(tar: &'a mut Builder<W>, summary: &'a mut Summary, scratch: &'a Path) -> Self {
        Self { tar, summary, scratch, linked: HashMap::new() }
    }

    /// Adds what is in `folder`, under `path`.
    pub fn folder(&mut self, folder: &Dir, path: &Path) -> io::Result<()> {
        let entries = match folder.entries() {
            Ok(entries) => entries,
            Err(error) => return self.omit(path, &error),
        };
        // A walk can meet a name twice, if it was made anew meanwhile.
        let mut seen = HashSet::new();
        for entry in entries {
            match entry.map(|entry| entry.file_name()) {
                Ok(name) if seen.insert(name.clone()) => self.entry(folder, &name, path)?,
                Ok(_) => {}
                Err(error) => return self.omit(path, &error),
            }
        }
        Ok(())
    }

    fn omit(&mut self, path: &Path, error: &io::Error) -> io::Result<()> {
        // What a background job has just deleted is not missed.
        if error.kind() != ErrorKind::NotFound {
            self.summary.omit(path, error);
        }
        Ok(())
    }

    fn entry(&mut self, folder: &Dir, name: &OsStr, parent: &Path) -> io::Result<()> {
        let path = parent.join(name);
        let (found, opened) = match self.open(folder, name, &path) {
            Ok(Some(opened)) => opened,
            Ok(None) => return Ok(()),
            Err(error) => return self.omit(&path, &error),
        };
        let header = |kind, size| header(kind, found.mode(), found.mtime(), size);
        match opened {
            Opened::Folder(below) => {
                self.tar.append_data(&mut header(EntryType::Directory, 0), &path, io::empty())?;
                return self.folder(&below, &path);
            }
            Opened::Link(kind, target) => return self.link(header(kind, 0), &path, &target),
            Opened::Sparse(mut copy) => self.tar.append_file(&path, &mut copy)?,
            Opened::File(file) => {
                // It may shrink or grow, and the header has promised a length.
                let bytes = file.chain(io::repeat(0)).take(found.len());
                self.tar.append_data(&mut header(EntryType::Regular, found.len()), &path, bytes)?;
            }
        }
        self.summary.files += 1;
        if found.nlink() > 1 {
            self.linked.insert(found.ino(), path);
        }
        Ok(())
    }

    /// The library's own method would tidy the target, dropping a `./` or a doubled slash.
    fn link(&mut self, mut link: Header, path: &Path, target: &Path) -> io::Result<()> {
        let target = target.as_os_str().as_bytes();
        if link.set_link_name_literal(target).is_err() {
            let mut long = header(EntryType::GNULongLink, 0o600, 0, target.len() as u64);
            self.tar.append_data(&mut long, "@LongLink", target)?;
        }
        self.tar.append_data(&mut link, path, io::empty())
    }

    /// `None` for a pipe or a socket, which means nothing without its process.
    fn open(
        &self,
        folder: &Dir,
        name: &OsStr,
        path: &Path,
    ) -> io::Result<Option<(cap_std::fs::Metadata, Opened)>> {
        if path.iter().count() > MAX_DEPTH || path.as_os_str().len() > MAX_PATH_BYTES {
            return Err(io::Error::other("it is nested too deeply"));
        }
        let mut found = folder.symlink_metadata(name)?;
        let opened = if found.is_dir() {
            Opened::Folder(folder.open_dir(name)?)
        } else if found.is_symlink() {
            Opened::Link(EntryType::Symlink, folder.read_link_contents(name)?)
        } else if !found.is_file() {
            return Ok(None);
        } else if let Some(first) = self.linked.get(&found.ino()).filter(|_| found.nlink() > 1) {
            Opened::Link(EntryType::Link, first.clone())
        } else {
            let file = Workspace::open_file_in(folder, name.as_ref())?;
            found = cap_std::fs::Metadata::from_file(&file)?;
            if found.len().saturating_sub(found.blocks() * 512) < MIN_HOLE_BYTES {
                Opened::File(file)
            } else {
                Opened::Sparse(copy_sparsely(&file, self.scratch)?)
            }
        };
        Ok(Some((found, opened)))
    }
}

fn copy_sparsely(mut file: &File, scratch: &Path) -> io::Result<File> {
    use rustix::fs::{SeekFrom::Data, SeekFrom::Hole, seek};

    let (found, mut copy, mut offset) = (file.metadata()?, tempfile::tempfile_in(scratch)?, 0);
    while offset < found.len() {
        let start = match seek(file, Data(offset)) {
            Err(Errno::NXIO) => break,
            start => start?,
        };
        offset = seek(file, Hole(start))?.max(start + 1);
        file.seek(SeekFrom::Start(start))?;
        copy.seek(SeekFrom::Start(start))?;
        io::copy(&mut file.take(offset - start), &mut copy)?;
    }
    copy.set_len(found.len())?;
    copy.rewind()?;
    rustix::fs::fchmod(&copy, (found.mode() & PERMISSIONS).into())?;
    copy.set_modified(found.modified()?)?;
    Ok(copy)
}

//! A file that the node writes into a workspace. It has no name until it is complete.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

use cap_std::fs::Dir;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, openat};

use super::{Area, Workspace};

/// Dropping it before [`Self::commit`] leaves nothing behind, and nor does a crash.
pub struct NewFile {
    file: File,
    folder: Dir,
    name: OsString,
    workspace: Workspace,
}

impl NewFile {
    pub(super) fn create(workspace: &Workspace, area: Area, path: &Path) -> io::Result<Self> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(io::Error::new(ErrorKind::InvalidInput, "the path names no file"));
        };
        workspace.reserve(0)?;
        let mut folder = workspace.dir(area)?;
        if !parent.as_os_str().is_empty() {
            folder.create_dir_all(parent)?;
            folder = folder.open_dir(parent)?;
        }
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = openat(&folder, ".", flags, Mode::from_raw_mode(0o644))?.into();
        Ok(Self { file, folder, name: name.into(), workspace: workspace.clone() })
    }

    /// For setting its mode or times, or syncing it.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Puts it in place, replacing a file or link of that name in one step.
    pub fn commit(self) -> io::Result<()> {
        let unnamed = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let link = |name: &Path| linkat(CWD, &unnamed, &self.folder, name, AtFlags::SYMLINK_FOLLOW);
        match link(self.name.as_ref()) {
            Err(rustix::io::Errno::EXIST) => {}
            linked => return Ok(linked?),
        }
        let temporary = format!(".tollgate-{:016x}", rand::random::<u64>());
        link(temporary.as_ref())?;
        self.folder.rename(&temporary, &self.folder, &self.name).inspect_err(|_| {
            let _ = self.folder.remove_file(&temporary);
        })
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.workspace.reserve(bytes.len() as u64)?;
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

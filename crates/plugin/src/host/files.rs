//! The folders of the caller's workspace that a guest is granted. Both here and in the guest's own
//! calls, a path is resolved beneath an open folder, so no link and no `..` leads out of it.

use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;

use cap_std::fs::Dir;
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

use crate::FolderGrant;
use crate::upload::Area;

/// The caller's workspace.
#[derive(Debug)]
pub struct Folders {
    pub home: Dir,
    pub outputs: Dir,
    pub uploads: Dir,
}

pub(crate) struct Mount {
    area: Dir,
    grant: FolderGrant,
}

pub(crate) fn mounts(grants: &[FolderGrant], folders: Option<&Folders>) -> io::Result<Vec<Mount>> {
    let mount = |grant: &FolderGrant| {
        let folders = folders.ok_or_else(|| io::Error::other("the caller has no workspace"))?;
        let area = match grant.area {
            Area::Home => &folders.home,
            Area::Outputs => &folders.outputs,
            Area::Uploads => &folders.uploads,
        };
        Ok(Mount { area: area.try_clone()?, grant: grant.clone() })
    };
    grants.iter().map(mount).collect()
}

impl Mount {
    /// A missing folder is made if the guest may write to it, and otherwise left out. Blocks.
    pub(super) fn open(self, wasi: &mut WasiCtxBuilder) -> wasmtime::Result<()> {
        let FolderGrant { path, writable, within, .. } = &self.grant;
        let opened = if within.as_os_str().is_empty() {
            Ok(self.area)
        } else {
            let made = if *writable { self.area.create_dir_all(within) } else { Ok(()) };
            made.and_then(|()| self.area.open_dir(within))
        };
        let folder = match opened {
            Ok(folder) => folder,
            Err(error) if error.kind() == ErrorKind::NotFound && !writable => return Ok(()),
            Err(error) => wasmtime::bail!("{path}: {error}"),
        };
        // The builder takes only a path. This one names the open folder itself, wherever it is now.
        let itself = format!("/proc/self/fd/{}", folder.as_raw_fd());
        let access = if *writable { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
        wasi.preopened_dir(itself, path, access).map(drop)
    }
}

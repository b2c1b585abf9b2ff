//! Making a data folder from a backup. It is built aside, and moved in only when it is whole.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use tar::Entry;
use tokio::runtime::Handle;
use tollgate_sandbox::{Area, Config, Sandboxes, Spec, Workspace};
use tollgate_store::Store;

use crate::archive::{LABEL, Label, NODE, STORE, WORKSPACES, read_record};
use crate::unpack::Unpacker;
use crate::{BackupError, Summary, inspect};

/// The root of a new file system has it, and is empty all the same.
const LOST_AND_FOUND: &str = "lost+found";
/// An image has an inode for each 16 KiB, and a file may take 4. The spare room costs no disk,
/// and the gateway's own limit applies from the workspace's first use.
const ROOM: u64 = 4;

/// Reads `archive` twice: to check it, then to unpack it. It blocks, and needs a runtime's context.
pub fn restore(mut archive: impl Read + Seek, data_dir: &Path) -> Result<Summary, BackupError> {
    let is_used =
        |entry: io::Result<fs::DirEntry>| entry.is_ok_and(|it| it.file_name() != LOST_AND_FOUND);
    if fs::read_dir(data_dir).is_ok_and(|mut entries| entries.any(is_used)) {
        return Err(BackupError::NotEmpty(data_dir.into()));
    }
    let summary = inspect(&mut archive)?;
    archive.rewind()?;

    DirBuilder::new().recursive(true).mode(0o700).create(data_dir)?;
    fs::set_permissions(data_dir, Permissions::from_mode(0o700))?;
    let aside = tempfile::Builder::new().prefix("restoring-").tempdir_in(data_dir)?;
    let runtime = Handle::current();
    let start = || runtime.block_on(Sandboxes::start(Config::new(aside.path())));
    let sandboxes = (summary.workspaces > 0).then(start).transpose();
    let sandboxes = sandboxes.map_err(BackupError::NoSandboxes)?;
    let unpacked = unpack(archive, aside.path(), sandboxes.as_ref());
    sandboxes.iter().for_each(|sandboxes| runtime.block_on(sandboxes.shutdown()));
    unpacked?;

    let folder = File::open(data_dir)?;
    rustix::fs::syncfs(&folder).map_err(io::Error::from)?;
    for entry in fs::read_dir(aside.path())?.collect::<io::Result<Vec<_>>>()? {
        fs::rename(entry.path(), data_dir.join(entry.file_name()))?;
    }
    aside.close()?;
    folder.sync_all()?;
    Ok(summary)
}

fn unpack(
    archive: impl Read,
    into: &Path,
    sandboxes: Option<&Sandboxes>,
) -> Result<(), BackupError> {
    let mut archive = tar::Archive::new(BufReader::new(GzDecoder::new(archive)));
    archive.set_preserve_permissions(true);
    archive.set_mask(!crate::pack::PERMISSIONS);
    let mut open: Option<OpenWorkspace> = None;
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if let Some(area) = open.as_mut().and_then(|open| open.area_of(&path)) {
            let failed =
                |error: io::Error| io::Error::other(format!("{}: {error}", path.display()));
            area.entry(&mut entry).map_err(failed)?;
            continue;
        }
        open.take().map(OpenWorkspace::finish).transpose()?;
        let parts: Vec<_> = path.iter().map(|part| part.to_str().unwrap_or_default()).collect();
        match (&parts[..], sandboxes) {
            ([STORE], _) => store(entry, into)?,
            ([NODE, name], _) if path.file_name().is_some() => secret(entry, &into.join(name))?,
            ([WORKSPACES, digest, LABEL], Some(sandboxes)) => {
                let prefix = Path::new(WORKSPACES).join(digest);
                open = Some(OpenWorkspace::create(sandboxes, read_record(entry)?, prefix)?);
            }
            ([_record], _) => {}
            _ => {
                let stray = format!("it has no place for {}", path.display());
                return Err(BackupError::Damaged(io::Error::other(stray)));
            }
        }
    }
    Ok(open.map_or(Ok(()), OpenWorkspace::finish)?)
}

fn store(mut entry: Entry<impl Read>, data_dir: &Path) -> Result<(), BackupError> {
    let mut export = tempfile::tempfile_in(data_dir)?;
    io::copy(&mut entry, &mut export)?;
    export.rewind()?;
    let store = Store::open(&data_dir.join(STORE))?;
    Handle::current().block_on(async {
        let restored = store.restore(tokio::fs::File::from_std(export)).await;
        store.close().await;
        Ok(restored?)
    })
}

fn secret(mut entry: Entry<impl Read>, path: &Path) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    io::copy(&mut entry, &mut file).map(drop)
}

struct OpenWorkspace {
    workspace: Workspace,
    areas: Vec<Unpacker>,
}

impl OpenWorkspace {
    fn create(sandboxes: &Sandboxes, label: Label, prefix: PathBuf) -> Result<Self, BackupError> {
        let disk_mb = ((label.used_bytes >> 20) * ROOM).max(Spec::default().disk_mb);
        let workspace = Handle::current().block_on(sandboxes.workspace(&label.id, disk_mb))?;
        let empty = |area: Area| {
            let folder = workspace.dir(area)?;
            // A new workspace has a README, which its user may have deleted.
            folder.entries()?.try_for_each(|entry| entry?.remove_file())?;
            io::Result::Ok(Unpacker::new(folder, prefix.join(area.folder())))
        };
        let areas = Area::ALL.into_iter().map(empty).collect::<io::Result<_>>()?;
        Ok(Self { workspace, areas })
    }

    fn area_of(&mut self, path: &Path) -> Option<&mut Unpacker> {
        self.areas.iter_mut().find(|area| area.holds(path))
    }

    fn finish(self) -> io::Result<()> {
        self.areas.into_iter().try_for_each(Unpacker::finish)?;
        self.workspace.sync()
    }
}

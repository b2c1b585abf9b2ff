//! Folders that sandboxes read: open to their user whatever our umask, and replaced in one step.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use walkdir::WalkDir;
use walkdir::os::unix::PermissionsExt as _;

pub(crate) struct File {
    pub content: Vec<u8>,
    pub is_executable: bool,
}

/// Files by their relative paths.
pub(crate) type Files = BTreeMap<PathBuf, File>;

/// Makes `target` a folder of exactly `files`.
pub(crate) fn write(files: &Files, staging: &Path, target: &Path) -> io::Result<()> {
    let draft = tempfile::tempdir_in(staging)?;
    for (path, file) in files {
        let path = draft.path().join(path);
        fs::create_dir_all(path.parent().unwrap_or(draft.path()))?;
        fs::write(&path, &file.content)?;
        fs::set_permissions(&path, mode(file.is_executable))?;
    }
    publish(draft.path(), target)
}

/// Puts `draft` at `target`. Whatever was there is left at `draft`.
pub(crate) fn publish(draft: &Path, target: &Path) -> io::Result<()> {
    for entry in WalkDir::new(draft) {
        let entry = entry?;
        if !entry.path_is_symlink() {
            let is_executable = entry.metadata()?.permissions().mode() & 0o100 != 0;
            fs::set_permissions(entry.path(), mode(is_executable))?;
            // Otherwise a loss of power could leave empty files under the final name.
            fs::File::open(entry.path())?.sync_all()?;
        }
    }
    let flags = if target.exists() { RenameFlags::EXCHANGE } else { RenameFlags::empty() };
    Ok(renameat_with(CWD, draft, CWD, target, flags)?)
}

pub(crate) fn create_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::set_permissions(folder, mode(true))
}

/// Says whether there was such a folder.
pub(crate) fn remove(folder: &Path) -> io::Result<bool> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true),
    }
}

/// The names in a folder, in order. One that does not exist has none.
pub(crate) fn names(folder: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

fn mode(is_executable: bool) -> Permissions {
    Permissions::from_mode(if is_executable { 0o755 } else { 0o644 })
}

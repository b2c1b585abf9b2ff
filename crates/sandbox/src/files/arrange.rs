//! Moving and deleting. Both act on a link itself, not on what it points to.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Operation;
use super::path::{Intent, Target};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Move {
    pub from: String,
    /// The new name, whose folders are made as needed.
    pub to: String,
    pub overwrite: bool,
}

impl Operation for Move {
    type Output = ();

    fn perform(self) -> Result<(), String> {
        let from = Target::resolve(&self.from, Intent::Unlink)?;
        let to = Target::resolve(&self.to, Intent::Unlink)?;
        from.attempt(|path| path.symlink_metadata())?;
        if !self.overwrite && to.path.symlink_metadata().is_ok() {
            return Err(to.fail("it already exists. Set overwrite to replace it"));
        }
        if to.path != from.path && to.path.starts_with(&from.path) {
            return Err(to.fail("a folder cannot be moved into itself"));
        }
        to.attempt(|destination| {
            let folder = destination.parent().ok_or(ErrorKind::InvalidInput)?;
            fs::create_dir_all(folder)?;
            match fs::rename(&from.path, destination) {
                // Home, outputs and scratch are separate mounts. The source stays until the copy is whole.
                Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                    let staging =
                        tempfile::Builder::new().prefix(".tollgate-").tempdir_in(folder)?;
                    let copy = staging.path().join("moved");
                    copy_tree(&from.path, &copy)?;
                    fs::rename(copy, destination)?;
                    remove(&from.path, true)
                }
                renamed => renamed,
            }
        })
    }
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    // Contents first, so that a folder is filled before it gets a mode that may forbid that.
    for entry in walkdir::WalkDir::new(from).follow_root_links(false).contents_first(true) {
        let entry = entry?;
        let source = entry.metadata()?;
        let mut copy = to.to_owned();
        copy.extend(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        fs::create_dir_all(if source.is_dir() { &copy } else { copy.parent().unwrap_or(to) })?;
        if source.is_symlink() {
            symlink(fs::read_link(entry.path())?, copy)?;
            continue;
        } else if source.is_file() {
            fs::copy(entry.path(), &copy)?;
        } else if !source.is_dir() {
            return Err(io::Error::other(format!(
                "{} is not a regular file",
                entry.path().display()
            )));
        }
        let copy = fs::File::open(copy)?;
        copy.set_modified(source.modified()?)?;
        copy.set_permissions(fs::metadata(entry.path())?.permissions())?;
    }
    Ok(())
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Delete {
    pub path: String,
    /// Needed for a folder that is not empty.
    pub recursive: bool,
}

impl Operation for Delete {
    type Output = ();

    fn perform(self) -> Result<(), String> {
        Target::resolve(&self.path, Intent::Unlink)?.attempt(|path| remove(path, self.recursive))
    }
}

fn remove(path: &Path, recursive: bool) -> io::Result<()> {
    match (path.symlink_metadata()?.is_dir(), recursive) {
        (false, _) => fs::remove_file(path),
        (true, true) => fs::remove_dir_all(path),
        (true, false) => fs::remove_dir(path).map_err(|error| match error.kind() {
            ErrorKind::DirectoryNotEmpty => io::Error::other(
                "the folder is not empty. Set recursive to delete all that is in it",
            ),
            _ => error,
        }),
    }
}

//! Putting a snapshot back, in two walks. A file that has not changed is left where it is.

use std::io;
use std::time::SystemTime;

use cap_std::fs::{Dir, OpenOptions, Permissions, PermissionsExt};

use super::Snapshots;
use super::manifest::{Node, Tree};

/// Deletes all that differs from `tree`, and leaves its folders writable.
pub(super) fn prune(
    snapshots: &Snapshots,
    folder: &Dir,
    tree: &Tree,
    depth: usize,
) -> io::Result<()> {
    for entry in folder.entries()? {
        snapshots.go_on(depth)?;
        let name = entry?.file_name();
        let (found, saved) = (folder.symlink_metadata(&name)?, tree.get(&name));
        if found.is_dir() {
            folder.set_permissions(&name, Permissions::from_mode(0o700))?;
            if let Some(Node::Folder { tree, .. }) = saved {
                prune(snapshots, &folder.open_dir(&name)?, tree, depth + 1)?;
            } else {
                prune(snapshots, &folder.open_dir(&name)?, &Tree::new(), depth + 1)?;
                folder.remove_dir(&name)?;
            }
        } else if !matches!(saved, Some(Node::File(saved)) if saved.is_still(&found)) {
            folder.remove_file(&name)?;
        }
    }
    Ok(())
}

/// Creates all that is missing from a pruned folder.
pub(super) fn fill(
    snapshots: &Snapshots,
    folder: &Dir,
    tree: &Tree,
    depth: usize,
) -> io::Result<()> {
    for (name, node) in tree {
        snapshots.go_on(depth)?;
        match node {
            Node::Folder { mode, tree } => {
                folder.create_dir_all(name)?;
                fill(snapshots, &folder.open_dir(name)?, tree, depth + 1)?;
                folder.set_permissions(name, Permissions::from_mode(*mode))?;
            }
            _ if folder.symlink_metadata(name).is_ok() => {}
            Node::Link(target) => folder.symlink_contents(target, name)?,
            Node::File(saved) => {
                let file =
                    folder.open_with(name, OpenOptions::new().write(true).create_new(true))?;
                file.set_permissions(Permissions::from_mode(saved.mode))?;
                let (file, content) =
                    (file.into_std(), snapshots.contents.open(&saved.content)?.into_std());
                snapshots.copy(&content, &file, saved.size)?;
                file.set_modified(SystemTime::UNIX_EPOCH + saved.modified)?;
            }
        }
    }
    Ok(())
}

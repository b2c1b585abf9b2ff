//! Saved states of a workspace's files, kept where its sandbox cannot reach them.
//!
//! ```text
//! manifests/NAME   the tree of one snapshot
//! contents/ID      one file's bytes, shared by every snapshot in which it is unchanged
//! ```

mod capture;
mod manifest;
mod restore;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use cap_std::fs::Dir;
use jiff::Timestamp;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use tollgate_sandbox::{Area, Workspace};

use capture::Capture;
use manifest::{Header, Manifest, Tree};

const MAX_SNAPSHOTS: usize = 10;
/// A walk holds a descriptor and a stack frame for each level.
const MAX_DEPTH: usize = 100;
const LOCK_RETRY: std::time::Duration = std::time::Duration::from_millis(10);
const AREAS: [Area; 2] = [Area::Home, Area::Outputs];
const MANIFESTS: &str = "manifests";
const CONTENTS: &str = "contents";

/// One workspace's snapshots, locked. Its methods block, and their errors are for the model.
pub(crate) struct Snapshots {
    workspace: Workspace,
    stop: CancellationToken,
    manifests: Dir,
    contents: Dir,
    _lock: File,
}

#[derive(Serialize)]
pub(crate) struct Summary {
    name: String,
    taken: Timestamp,
    files: u64,
    /// What it added to the workspace's disk use.
    copied_bytes: u64,
}

impl Summary {
    fn new(name: String, Header { taken, files, copied_bytes }: Header) -> Self {
        Self { name, taken, files, copied_bytes }
    }
}

impl Snapshots {
    pub fn open(workspace: Workspace, stop: CancellationToken) -> io::Result<Self> {
        let root = workspace.dir(Area::Snapshots)?;
        let lock = root.open(".")?.into_std();
        while lock.try_lock().is_err() {
            if stop.is_cancelled() {
                return Err(ErrorKind::Interrupted.into());
            }
            std::thread::sleep(LOCK_RETRY);
        }
        let open = |name| root.create_dir_all(name).and_then(|()| root.open_dir(name));
        Ok(Self {
            manifests: open(MANIFESTS)?,
            contents: open(CONTENTS)?,
            workspace,
            stop,
            _lock: lock,
        })
    }

    /// Oldest first.
    pub fn list(&self) -> io::Result<Vec<Summary>> {
        let mut all = Vec::new();
        for entry in self.manifests.entries()? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if !name.starts_with('.') {
                all.push(Summary::new(name, Header::read(entry.open()?)?));
            }
        }
        all.sort_by_key(|summary| summary.taken);
        Ok(all)
    }

    /// `name` if it exists, or else the newest.
    pub fn choose(&self, name: Option<String>) -> io::Result<String> {
        let names: Vec<_> = self.list()?.into_iter().map(|summary| summary.name).collect();
        match (name, names.last()) {
            (_, None) => {
                Err(io::Error::other("There are no snapshots. Make one with sandbox_snapshot"))
            }
            (None, Some(newest)) => Ok(newest.clone()),
            (Some(name), _) if names.contains(&name) => Ok(name),
            (Some(name), _) => Err(io::Error::other(format!(
                "There is no snapshot {name}, only {}",
                names.join(", ")
            ))),
        }
    }

    pub fn take(&self, name: Option<String>) -> io::Result<Summary> {
        let existing = self.list()?;
        let exists = |name: &String| existing.iter().any(|summary| summary.name == *name);
        let unused = || {
            (existing.len() + 1..)
                .map(|number| format!("snapshot-{number}"))
                .find(|name| !exists(name))
        };
        let name =
            name.or_else(unused).filter(|name| !name.starts_with('.') && !name.contains('/'));
        let name =
            name.ok_or_else(|| io::Error::other("A name has no slash, and starts with no dot"))?;
        if !exists(&name) && existing.len() >= MAX_SNAPSHOTS {
            return Err(io::Error::other(format!(
                "This workspace has its limit of {MAX_SNAPSHOTS} snapshots. Delete one, or reuse a name"
            )));
        }

        let earlier = existing.last().map(|summary| self.load(&summary.name)).transpose()?;
        let saved = Capture::run(self, earlier).and_then(|manifest| {
            let mut file =
                self.workspace.create_file(Area::Snapshots, &Path::new(MANIFESTS).join(&name))?;
            file.write_all(&manifest.to_bytes()?)?;
            self.workspace.sync()?;
            file.commit().map(|()| manifest.header)
        });
        if saved.is_err() || exists(&name) {
            self.drop_unused_contents()?;
        }
        Ok(Summary::new(name, saved.map_err(|error| explain("The snapshot was not made", &error))?))
    }

    pub fn delete(&self, name: &str) -> io::Result<()> {
        self.manifests.remove_file(self.choose(Some(name.into()))?)?;
        self.drop_unused_contents()
    }

    pub fn restore(&self, name: &str) -> io::Result<()> {
        self.put_back(&self.load(name)?.trees)
    }

    pub fn erase_files(&self) -> io::Result<()> {
        self.put_back(&Default::default())
    }

    fn put_back(&self, trees: &[Tree; 2]) -> io::Result<()> {
        // What is to go goes first, from both folders, to make room for what comes back.
        let each = |step: fn(&Self, &Dir, &Tree, usize) -> io::Result<()>| {
            AREAS
                .iter()
                .zip(trees)
                .try_for_each(|(area, tree)| step(self, &self.workspace.dir(*area)?, tree, 0))
        };
        each(restore::prune).and_then(|()| each(restore::fill)).map_err(|error| {
            explain("Only some files were put back, and the call can be repeated", &error)
        })
    }

    fn load(&self, name: &str) -> io::Result<Manifest> {
        Manifest::from_bytes(&self.manifests.read(name)?)
    }

    fn drop_unused_contents(&self) -> io::Result<()> {
        let mut used = HashSet::new();
        for summary in self.list()? {
            self.load(&summary.name)?
                .trees
                .iter()
                .for_each(|tree| manifest::collect_contents(tree, &mut used));
        }
        for entry in self.contents.entries()? {
            let entry = entry?;
            if !entry.file_name().to_str().is_some_and(|name| used.contains(name)) {
                entry.remove_file()?;
            }
        }
        Ok(())
    }

    /// Called for each entry of a walk.
    fn go_on(&self, depth: usize) -> io::Result<()> {
        if self.stop.is_cancelled() {
            Err(io::Error::other("the call was stopped"))
        } else if depth > MAX_DEPTH {
            Err(io::Error::other(format!(
                "folders nest more than {MAX_DEPTH} deep; delete them with a command"
            )))
        } else {
            Ok(())
        }
    }

    /// Copies in pieces, so that a stop or a limit is noticed in the middle of a large file.
    fn copy(&self, from: &File, mut to: &File, length: u64) -> io::Result<u64> {
        const PIECE_BYTES: u64 = 8 << 20;
        let mut copied = 0;
        while copied < length {
            let piece = PIECE_BYTES.min(length - copied);
            self.go_on(0)?;
            self.workspace.reserve(piece)?;
            match io::copy(&mut io::Read::take(from, piece), &mut to)? {
                0 => break,
                bytes => copied += bytes,
            }
        }
        Ok(copied)
    }
}

fn explain(outcome: &str, error: &io::Error) -> io::Error {
    let advice = match error.kind() {
        ErrorKind::StorageFull => {
            ". Snapshots count against the disk limit; delete one, or some files"
        }
        _ => "",
    };
    io::Error::other(format!("{outcome}: {error}{advice}"))
}

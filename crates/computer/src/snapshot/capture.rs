//! Taking a snapshot: a walk that copies the files which differ from the one before.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::time::{Duration, UNIX_EPOCH};

use cap_std::fs::{Dir, MetadataExt};
use jiff::Timestamp;
use tollgate_sandbox::Workspace;

use super::manifest::{Header, Manifest, Node, SavedFile, Stamp, Tree};
use super::{AREAS, Snapshots};

/// The tree is held in memory, so its size is limited: about 500,000 files with ordinary names.
const MAX_TREE_BYTES: usize = 96 << 20;
const NODE_BYTES: usize = 170;
/// File times advance by the kernel's tick, which is no longer than this.
const CLOCK_TICK: Duration = Duration::from_millis(10);
/// Set-id bits are not kept.
const PERMISSIONS: u32 = 0o1777;

pub(super) struct Capture<'a> {
    snapshots: &'a Snapshots,
    header: Header,
    tree_bytes: usize,
}

impl<'a> Capture<'a> {
    pub fn run(snapshots: &'a Snapshots, earlier: Option<Manifest>) -> io::Result<Manifest> {
        // Any change from here on will have a later time than any change before.
        let header = Header { taken: Timestamp::now(), files: 0, copied_bytes: 0 };
        std::thread::sleep(CLOCK_TICK);
        let mut capture = Self { snapshots, header, tree_bytes: 0 };
        let mut trees = earlier.map(|manifest| manifest.trees).unwrap_or_default();
        for (area, tree) in AREAS.iter().zip(&mut trees) {
            *tree = capture.folder(&snapshots.workspace.dir(*area)?, std::mem::take(tree), 0)?;
        }
        Ok(Manifest { header: capture.header, trees })
    }

    fn folder(&mut self, folder: &Dir, mut earlier: Tree, depth: usize) -> io::Result<Tree> {
        let mut tree = Tree::new();
        for entry in folder.entries()? {
            self.snapshots.go_on(depth)?;
            let name = entry?.file_name();
            match self.node(folder, &name, earlier.remove(&name), depth) {
                Ok(node) => tree.extend(node.map(|node| (name, node))),
                // A background job has just deleted it.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(tree)
    }

    /// `None` for a pipe or socket.
    fn node(
        &mut self,
        folder: &Dir,
        name: &OsStr,
        earlier: Option<Node>,
        depth: usize,
    ) -> io::Result<Option<Node>> {
        let found = folder.symlink_metadata(name)?;
        self.tree_bytes +=
            NODE_BYTES + name.len() + if found.is_symlink() { found.len() as usize } else { 0 };
        if self.tree_bytes > MAX_TREE_BYTES {
            return Err(io::Error::other("the workspace has too many files"));
        }
        self.header.files += u64::from(found.is_file());
        let node = match earlier {
            Some(Node::File(saved)) if saved.is_still(&found) => Node::File(saved),
            _ if found.is_file() => Node::File(self.file(folder, name)?),
            _ if found.is_symlink() => Node::Link(folder.read_link_contents(name)?.into()),
            earlier if found.is_dir() => {
                let earlier =
                    if let Some(Node::Folder { tree, .. }) = earlier { tree } else { Tree::new() };
                let tree = self.folder(&folder.open_dir(name)?, earlier, depth + 1)?;
                Node::Folder { mode: found.mode() & PERMISSIONS, tree }
            }
            _ => return Ok(None),
        };
        Ok(Some(node))
    }

    fn file(&mut self, folder: &Dir, name: &OsStr) -> io::Result<SavedFile> {
        let file = Workspace::open_file_in(folder, name.as_ref())?;
        let before = cap_std::fs::Metadata::from_file(&file)?;
        let content = format!("{:032x}", rand::random::<u128>());
        let copy = self.snapshots.contents.create(&content)?.into_std();
        let size = self.snapshots.copy(&file, &copy, before.len())?;
        self.header.copied_bytes += size;
        Ok(SavedFile {
            content,
            mode: before.mode() & PERMISSIONS,
            size,
            modified: before.modified()?.into_std().duration_since(UNIX_EPOCH).unwrap_or_default(),
            stamp: Some(Stamp::of(&before)).filter(|stamp| stamp.is_before(self.header.taken)),
        })
    }
}

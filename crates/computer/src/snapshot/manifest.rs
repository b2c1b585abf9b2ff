//! The stored form of a snapshot: a version byte, then postcard.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::io::{self, Read};

use cap_std::fs::{Metadata, MetadataExt};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u8 = 1;
/// More than a header takes.
const HEADER_BYTES: u64 = 128;

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    /// First, so that it can be read alone.
    pub header: Header,
    /// Home, then outputs.
    pub trees: [Tree; 2],
}

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub taken: Timestamp,
    pub files: u64,
    pub copied_bytes: u64,
}

pub(super) type Tree = BTreeMap<OsString, Node>;

#[derive(Serialize, Deserialize)]
pub(super) enum Node {
    File(SavedFile),
    Folder { mode: u32, tree: Tree },
    Link(OsString),
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedFile {
    pub content: String,
    pub mode: u32,
    pub size: u64,
    /// Since 1970.
    pub modified: std::time::Duration,
    /// Missing if the file was so fresh that a further change might not have shown in it.
    pub stamp: Option<Stamp>,
}

/// Differs after any change to a file, since no program can set a change time.
#[derive(Serialize, Deserialize, PartialEq)]
pub(super) struct Stamp {
    inode: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), changed: (file.ctime(), file.ctime_nsec()) }
    }

    pub fn is_before(&self, time: Timestamp) -> bool {
        self.changed < (time.as_second(), time.subsec_nanosecond().into())
    }
}

impl SavedFile {
    pub fn is_still(&self, file: &Metadata) -> bool {
        file.is_file() && file.len() == self.size && self.stamp == Some(Stamp::of(file))
    }
}

impl Header {
    pub fn read(manifest: impl Read) -> io::Result<Self> {
        let mut start = Vec::new();
        manifest.take(HEADER_BYTES).read_to_end(&mut start)?;
        decode(&start)
    }
}

impl Manifest {
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        postcard::to_vec(&(VERSION, self)).map_err(io::Error::other)
    }

    pub fn from_bytes(bytes: &[u8]) -> io::Result<Self> {
        decode(bytes)
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    match bytes.split_first() {
        Some((&VERSION, rest)) => postcard::from_bytes(rest).map_err(io::Error::other),
        _ => Err(io::Error::other(
            "A snapshot here was made by a newer Tollgate, and is left untouched",
        )),
    }
}

pub(super) fn collect_contents(tree: &Tree, contents: &mut HashSet<String>) {
    for node in tree.values() {
        match node {
            Node::File(file) => drop(contents.insert(file.content.clone())),
            Node::Folder { tree, .. } => collect_contents(tree, contents),
            Node::Link(_) => {}
        }
    }
}

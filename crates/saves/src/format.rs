//! What is stored. All of it is postcard, so any change here takes a new [`FORMAT`].

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tollgate_model::Timestamp;
use tollgate_sandbox::Area;

use crate::Error;

/// A head's first byte. It speaks for all that the head names.
const FORMAT: u8 = 1;

/// The halves of a workspace. Each is saved by itself, so that a call never waits for its home.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// Uploads and outputs.
    Exchange,
    /// The home folder and its snapshots.
    Home,
}

impl Part {
    pub const ALL: [Self; 2] = [Self::Exchange, Self::Home];

    pub(crate) fn areas(self) -> [Area; 2] {
        match self {
            Self::Exchange => [Area::Uploads, Area::Outputs],
            Self::Home => [Area::Home, Area::Snapshots],
        }
    }
}

/// One workspace's document.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Head {
    /// Whose disk may have newer files than `trees`.
    pub holder: Option<Holder>,
    /// The saved files have every change that was made before this.
    pub as_of: Timestamp,
    /// The `as_of` that the files went back to, until a caller has been told.
    pub rollback: Option<Timestamp>,
    /// By [`Part`]. One that was never saved is as in a new workspace.
    pub trees: [Option<Tree>; 2],
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub node: String,
    /// The kernel's id for this boot. A disk may have lost writes when its machine went down.
    pub boot: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tree {
    /// Each is a list of `(Name, Entry)`.
    pub pages: Vec<Chunk>,
    /// Every pack that it needs, with its size.
    pub packs: BTreeMap<PackId, u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PackId {
    /// Of the session that wrote it.
    pub epoch: u64,
    pub random: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Chunk {
    /// BLAKE3.
    pub hash: [u8; 32],
    pub pack: PackId,
    pub offset: u32,
    pub length: u32,
}

/// Folders sort before what is in them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Name {
    /// Whether it is in the second of its part's areas.
    pub in_second: bool,
    pub path: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Entry {
    Folder(Attributes),
    /// Each piece has its place in the file. Between them are holes.
    File {
        attributes: Attributes,
        length: u64,
        pieces: Arc<[(u64, Chunk)]>,
    },
    SymbolicLink(Vec<u8>),
    /// Another name for the file at this path of the same area.
    HardLink(Vec<u8>),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attributes {
    pub mode: u32,
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
}

impl Entry {
    pub fn pieces(&self) -> &[(u64, Chunk)] {
        match self {
            Self::File { pieces, .. } => pieces,
            _ => &[],
        }
    }
}

pub(crate) fn path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

impl Head {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_vec(&(FORMAT, self)).expect("a head encodes")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Error> {
        match bytes.split_first() {
            Some((&FORMAT, rest)) => postcard::from_bytes(rest).map_err(|_| Error::Damaged),
            Some(_) => Err(Error::NewerFormat),
            None => Err(Error::Damaged),
        }
    }

    pub fn needs(&self, pack: &PackId) -> bool {
        self.trees.iter().flatten().any(|tree| tree.packs.contains_key(pack))
    }
}

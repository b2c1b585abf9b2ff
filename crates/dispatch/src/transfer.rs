//! Files on their way into or out of a workspace. Content is always a stream, so its size costs no
//! memory on any node.

use std::fs::File;
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use serde::{Deserialize, Serialize};
use tollgate_model::{Timestamp, WorkspaceId};

use crate::{Cause, Stop};

/// Content that was cut short ends with an error, never just early.
pub type Chunks = BoxStream<'static, Result<Bytes, TransferError>>;

pub fn no_chunks() -> Chunks {
    stream::empty().boxed()
}

/// The folders that can be reached from outside a sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Folder {
    Uploads,
    Outputs,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Transfer {
    pub workspace: WorkspaceId,
    pub folder: Folder,
    pub action: Action,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Action {
    /// Stores the content, whole or not at all.
    Put {
        path: FilePath,
    },
    Get {
        path: FilePath,
        span: Option<Span>,
    },
    List {
        with_md5: bool,
    },
    /// Gives every file, as a zip archive.
    Archive,
}

/// What a transfer found or stored, and the content that it gives.
pub struct Transferred {
    pub listing: Listing,
    pub content: Chunks,
    /// Where the content of one file can be read instead, by a gateway in the same process.
    pub on_disk: Option<OnDisk>,
}

/// It may be read while the transfer's `content` is kept, and until `stop` is ordered.
#[derive(Clone)]
pub struct OnDisk {
    pub file: Arc<File>,
    pub stop: Stop,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Listing {
    pub files: Vec<FileInfo>,
    /// The folder has more than a listing holds.
    pub is_partial: bool,
}

impl From<FileInfo> for Listing {
    fn from(file: FileInfo) -> Self {
        Self { files: vec![file], is_partial: false }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileInfo {
    pub path: String,
    pub size: u64,
    pub modified: Timestamp,
    pub md5: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum TransferError {
    #[error("There is no such file in this workspace")]
    NotFound,
    /// The request cannot work as it stands.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Unavailable(String),
}

impl From<Cause> for TransferError {
    fn from(cause: Cause) -> Self {
        Self::Unavailable(match cause {
            Cause::Broke { message, .. } | Cause::Busy { message } => message,
            _ => "The transfer was stopped".into(),
        })
    }
}

/// A relative path of plain names, which every system can unpack from an archive where it belongs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct FilePath(String);

impl FilePath {
    pub const MAX_BYTES: usize = 1024;
    pub const MAX_DEPTH: usize = 32;
    const MAX_NAME_BYTES: usize = 255;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for FilePath {
    type Error = TransferError;

    fn try_from(path: String) -> Result<Self, TransferError> {
        let problem = if path.split('/').any(|name| matches!(name, "" | "." | "..")) {
            "must be relative, with no empty, `.` or `..` part".into()
        } else if path.contains(|c: char| c.is_control() || c == '\\') {
            "cannot hold a backslash or a control character".into()
        } else if path.len() > Self::MAX_BYTES
            || path.split('/').count() > Self::MAX_DEPTH
            || path.split('/').any(|name| name.len() > Self::MAX_NAME_BYTES)
        {
            let (bytes, depth, name) = (Self::MAX_BYTES, Self::MAX_DEPTH, Self::MAX_NAME_BYTES);
            format!("can have {bytes} bytes, in {depth} parts of {name} bytes")
        } else {
            return Ok(Self(path));
        };
        Err(TransferError::Refused(format!("A file's path {problem}")))
    }
}

/// A part of a file, as HTTP's `Range` asks for one.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Span {
    /// Both ends are included.
    Between(u64, u64),
    Last(u64),
}

impl Span {
    /// It is empty if the file has none of it.
    pub fn within(self, size: u64) -> std::ops::Range<u64> {
        match self {
            Self::Between(first, last) => first.min(size)..last.saturating_add(1).min(size),
            Self::Last(length) => size.saturating_sub(length)..size,
        }
    }
}

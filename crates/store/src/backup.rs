//! Moves a whole store: into a backup, out of one, or into another store of either kind.
//!
//! A backup is a line that names its format, then frames of one item each, and last a frame with
//! the hash of them all.

use std::collections::HashMap;
use std::io;

use bytes::Bytes;
use futures::{SinkExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use crate::{Batch, Change, Space, Store, StoreError};

/// The document that marks a store as half restored.
pub(crate) const RESTORING: &str = "restoring";

const SIGNATURE: &str = "tollgate backup ";
const FORMAT: u32 = 1;
/// As much as one PostgreSQL value can hold.
const MAX_FRAME_BYTES: usize = 1 << 30;
const ITEMS_PER_COMMIT: usize = 1024;
const BYTES_PER_COMMIT: usize = 4 << 20;
const PIPE_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("this is not a Tollgate backup")]
    NotABackup,
    #[error("the backup is cut short or damaged")]
    Damaged,
    #[error("the store already has data; restore into an empty one")]
    NotEmpty,
    #[error("the backup cannot be read or written: {0}")]
    Io(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Item {
    Document { space: String, key: String, value: Bytes },
    Row { key: Vec<u8>, value: Bytes },
}

impl Item {
    fn is_portable(&self) -> bool {
        !matches!(self, Self::Document { space, .. } if space == Space::DEPLOYMENT.name)
    }
}

#[derive(Serialize, Deserialize)]
enum Frame {
    Item(Item),
    End([u8; 32]),
}

fn codec() -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_codec()
}

impl Store {
    /// Writes all that the store holds at one moment. Commits go on meanwhile.
    pub async fn backup(&self, mut to: impl AsyncWrite + Unpin) -> Result<(), BackupError> {
        to.write_all(format!("{SIGNATURE}{FORMAT}\n").as_bytes()).await?;
        let (mut frames, mut hash) = (FramedWrite::new(to, codec()), blake3::Hasher::new());
        let encode =
            |frame: Frame| postcard::to_vec(&frame).map(Bytes::from).map_err(io::Error::other);
        let (sender, mut items) = mpsc::channel::<Item>(1);
        let write = async {
            while let Some(item) = items.recv().await {
                if item.is_portable() {
                    let frame = encode(Frame::Item(item))?;
                    hash.update(&frame);
                    frames.feed(frame).await?;
                }
            }
            Ok::<_, BackupError>(())
        };
        tokio::try_join!(async { Ok(self.export(sender).await?) }, write)?;
        Ok(frames.send(encode(Frame::End(hash.finalize().into()))?).await?)
    }

    /// Fills an empty store, on which no node is running. If this fails part of the way, the store
    /// refuses to open again.
    pub async fn restore(&self, from: impl AsyncRead + Unpin) -> Result<(), BackupError> {
        let mut from = BufReader::new(from);
        read_signature(&mut from).await?;
        if !self.is_empty().await? {
            return Err(BackupError::NotEmpty);
        }
        let documents = self.documents();
        documents.commit(vec![Change::put(Space::DEPLOYMENT, RESTORING, "").if_absent()]).await?;

        let (mut frames, mut hash) = (FramedRead::new(from, codec()), blake3::Hasher::new());
        let mut pending = Pending::default();
        loop {
            let frame = frames.try_next().await.ok().flatten().ok_or(BackupError::Damaged)?;
            match postcard::from_bytes(&frame) {
                Ok(Frame::Item(item)) => pending.add(item),
                Ok(Frame::End(expected)) if hash.finalize() == expected => break,
                _ => return Err(BackupError::Damaged),
            }
            hash.update(&frame);
            pending.bytes += frame.len();
            if pending.bytes >= BYTES_PER_COMMIT
                || pending.changes.len() + pending.rows.len() >= ITEMS_PER_COMMIT
            {
                pending.commit(self).await?;
            }
        }
        pending.changes.push(Change::delete(Space::DEPLOYMENT, RESTORING));
        Ok(pending.commit(self).await?)
    }

    /// Backs this store up into `other`, which must be empty.
    pub async fn copy_to(&self, other: &Self) -> Result<(), BackupError> {
        let (mut writer, mut reader) = tokio::io::duplex(PIPE_BYTES);
        // The pipe's ends outlive both halves, so the first error is the cause and not a broken pipe.
        tokio::try_join!(self.backup(&mut writer), other.restore(&mut reader)).map(drop)
    }

    async fn is_empty(&self) -> Result<bool, StoreError> {
        let (sender, mut items) = mpsc::channel::<Item>(1);
        let look = async move {
            while let Some(item) = items.recv().await {
                if item.is_portable() {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        Ok(tokio::try_join!(self.export(sender), look)?.1)
    }
}

async fn read_signature(from: &mut BufReader<impl AsyncRead + Unpin>) -> Result<(), BackupError> {
    let mut line = Vec::new();
    from.take(SIGNATURE.len() as u64 + 12).read_until(b'\n', &mut line).await?;
    match String::from_utf8_lossy(&line)
        .strip_prefix(SIGNATURE)
        .and_then(|format| format.trim().parse().ok())
    {
        Some(found) if found > FORMAT => {
            Err(StoreError::NewerFormat { found, known: FORMAT }.into())
        }
        Some(_) => Ok(()),
        None => Err(BackupError::NotABackup),
    }
}

#[derive(Default)]
struct Pending {
    spaces: HashMap<String, Space>,
    changes: Vec<Change>,
    rows: Batch,
    bytes: usize,
}

impl Pending {
    fn add(&mut self, item: Item) {
        match item {
            Item::Document { space, key, value } => {
                // Spaces are constants everywhere else, and a store has a handful.
                let space = self
                    .spaces
                    .entry(space)
                    .or_insert_with_key(|name| Space::new(name.clone().leak()));
                self.changes.push(Change::put(*space, key, value));
            }
            Item::Row { key, value } => self.rows.push((key, Some(value))),
        }
    }

    async fn commit(&mut self, store: &Store) -> Result<(), StoreError> {
        self.bytes = 0;
        store.journal().commit(None, std::mem::take(&mut self.rows)).await?;
        store.documents().commit(std::mem::take(&mut self.changes)).await.map(drop)
    }
}

//! Transfers into and out of a workspace's uploads and outputs.
//!
//! A sandbox can put any link or special file there, so every access goes through the workspace's
//! own folder handles. The disk is touched a chunk at a time: a slow client holds no thread.

mod archive;
mod listing;

use std::fs::File;
use std::io::{self, ErrorKind, IoSliceMut, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use md5::{Digest, Md5};
use rustix::io::{ReadWriteFlags, preadv2};
use tokio::sync::{Semaphore, SemaphorePermit};
use tollgate_dispatch::{
    Action, Chunks, FileInfo, FilePath, Folder, Listing, OnDisk, Transfer, TransferError,
    Transferred, no_chunks,
};
use tollgate_sandbox::{Area, Workspace};
use tollgate_telemetry::metrics;

use crate::session::Place;
use crate::worker::Inner;

const CHUNK_BYTES: usize = 256 << 10;
const MAX_TRANSFERS: usize = 1024;
/// How long an upload may send nothing.
const MAX_STALL: Duration = Duration::from_secs(60);

static ROOM: Semaphore = Semaphore::const_new(MAX_TRANSFERS);

type Result<T> = std::result::Result<T, TransferError>;

/// Keeps the session on this node, and awake, until the transfer's last byte.
struct Stay {
    place: Place,
    _room: SemaphorePermit<'static>,
}

impl Stay {
    async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            cause = self.place.stop.ordered() => Err(cause.into()),
            done = work => done,
        }
    }
}

pub(crate) async fn run(
    worker: &Inner,
    transfer: Transfer,
    content: Chunks,
) -> Result<Transferred> {
    let Transfer { workspace: id, folder, action } = transfer;
    let _room = ROOM.try_acquire().map_err(|_| {
        metrics::queue_refused("transfers");
        TransferError::Unavailable("This node has as many transfers as it takes".into())
    })?;
    let gateway = worker.tools.gateway_of(&id).await?;
    let settings = &gateway.settings.sandbox;
    let stay = Stay { place: worker.sessions.enter(&id, None).await?, _room };
    let area = if folder == Folder::Uploads { Area::Uploads } else { Area::Outputs };
    let max_bytes = settings.disk_mb.saturating_mul(1 << 20);
    // Only storing a file brings a workspace into being.
    let existing = || worker.tools.sandboxes.existing_files(&id);
    let (listing, content) = match action {
        Action::Put { path } => {
            let workspace = worker.tools.sandboxes.files(&id, settings).await?;
            let file = stay.unless_stopped(put(workspace, area, path, content)).await?;
            stay.place.save().await?;
            (file.into(), no_chunks())
        }
        Action::Get { path, span } => {
            let workspace = existing().await?.ok_or(TransferError::NotFound)?;
            let (info, file) = blocking(move || open(&workspace, area, &path)).await?;
            let range = span.map_or(0..info.size, |span| span.within(info.size));
            let on_disk = OnDisk { file: Arc::new(file), stop: stay.place.stop.clone() };
            let content = read(stay, on_disk.file.clone(), range);
            return Ok(Transferred { listing: info.into(), content, on_disk: Some(on_disk) });
        }
        Action::List { with_md5 } => {
            let (workspace, id) = (existing().await?, id.clone());
            let list = move |workspace: Workspace| -> io::Result<Listing> {
                let mut listing = listing::list(&workspace.dir(area)?)?;
                if with_md5 {
                    check_whole(&listing, max_bytes)?;
                    listing::add_md5(&mut listing, &workspace.dir(area)?, &id)?;
                }
                Ok(listing)
            };
            (
                blocking(move || workspace.map(list).transpose()).await?.unwrap_or_default(),
                no_chunks(),
            )
        }
        Action::Archive => {
            let workspace = existing().await?;
            let mut archive =
                blocking(move || archive::Archive::of(workspace, area, max_bytes)).await?;
            (Listing::default(), chunks(stay, move || archive.next_chunk()))
        }
    };
    Ok(Transferred { listing, content, on_disk: None })
}

async fn put(
    workspace: Workspace,
    area: Area,
    path: FilePath,
    content: Chunks,
) -> Result<FileInfo> {
    let (target, folder) = (path.clone(), workspace.clone());
    let file = blocking(move || folder.create_file(area, Path::new(target.as_str()))).await?;
    let (mut written, mut content) = ((file, Md5::new()), content.ready_chunks(16));
    let stalled = |_| TransferError::Refused(format!("The upload sent nothing for {MAX_STALL:?}"));
    while let Some(batch) =
        tokio::time::timeout(MAX_STALL, content.next()).await.map_err(stalled)?
    {
        let batch: Arc<[Bytes]> = batch.into_iter().collect::<Result<_>>()?;
        let (same, (mut file, md5)) = (batch.clone(), written);
        written = tokio::try_join!(
            blocking(move || batch
                .iter()
                .try_for_each(|chunk| file.write_all(chunk))
                .map(|()| file)),
            blocking(move || Ok(same.iter().fold(md5, Md5::chain_update))),
        )?;
    }
    let (file, md5) = written;
    blocking(move || {
        file.file().sync_all()?;
        let info = listing::describe(path.as_str().into(), file.file())?;
        file.commit()?;
        let parent = path.as_str().rsplit_once('/').map_or(".", |(parent, _)| parent);
        workspace.dir(area)?.open(parent)?.sync_all()?;
        Ok(FileInfo { md5: Some(hex::encode(md5.finalize())), ..info })
    })
    .await
}

fn open(workspace: &Workspace, area: Area, path: &FilePath) -> io::Result<(FileInfo, File)> {
    // A folder, a pipe and a link that leads out are all alike: not a file of this workspace.
    let file =
        workspace.open_file(area, Path::new(path.as_str())).map_err(|_| ErrorKind::NotFound)?;
    Ok((listing::describe(path.as_str().into(), &file)?, file))
}

/// A sparse file can claim terabytes at no cost to its sandbox, and all would be read.
fn check_whole(listing: &Listing, max_bytes: u64) -> io::Result<()> {
    let bytes = listing.files.iter().fold(0, |sum: u64, file| sum.saturating_add(file.size));
    let problem = match (listing.is_partial, bytes > max_bytes) {
        (true, _) => format!("The folder has more than {} files and folders", listing::MAX_ENTRIES),
        (_, true) => "The files' sizes add up to more than the workspace's disk".into(),
        _ => return Ok(()),
    };
    Err(io::Error::new(ErrorKind::FileTooLarge, problem))
}

fn read(stay: Stay, file: Arc<File>, range: Range<u64>) -> Chunks {
    stream::try_unfold((stay, file, range), |(stay, file, range)| async move {
        if range.is_empty() {
            return Ok(None);
        }
        let length = (range.end - range.start).min(CHUNK_BYTES as u64);
        let chunk =
            stay.unless_stopped(read_at(file.clone(), range.start, length as usize)).await?;
        Ok(Some((chunk, (stay, file, range.start + length..range.end))))
    })
    .boxed()
}

/// What is in the page cache is read on this thread, and is then in its processor's cache for sending.
async fn read_at(file: Arc<File>, offset: u64, length: usize) -> Result<Bytes> {
    let mut chunk = vec![0; length];
    let cached = preadv2(&file, &mut [IoSliceMut::new(&mut chunk)], offset, ReadWriteFlags::NOWAIT);
    if cached == Ok(length) {
        return Ok(chunk.into());
    }
    blocking(move || file.read_exact_at(&mut chunk, offset).map(|()| chunk.into())).await
}

/// What `next` gives, until it gives nothing.
fn chunks(stay: Stay, next: impl FnMut() -> io::Result<Option<Bytes>> + Send + 'static) -> Chunks {
    stream::try_unfold((stay, next), |(stay, mut next)| async move {
        let (chunk, next) = stay.unless_stopped(blocking(move || Ok((next()?, next)))).await?;
        Ok(chunk.map(|chunk| (chunk, (stay, next))))
    })
    .boxed()
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
    done.map_err(|error| match error.kind() {
        ErrorKind::NotFound => TransferError::NotFound,
        ErrorKind::FileTooLarge => TransferError::TooLarge(error.to_string()),
        ErrorKind::StorageFull => {
            TransferError::TooLarge(format!("The workspace has no room for this file: {error}"))
        }
        ErrorKind::IsADirectory
        | ErrorKind::NotADirectory
        | ErrorKind::AlreadyExists
        | ErrorKind::PermissionDenied => {
            TransferError::Refused(format!("Something else is in the way of that path: {error}"))
        }
        _ => TransferError::Unavailable(format!("The workspace cannot be used: {error}")),
    })
}

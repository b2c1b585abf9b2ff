//! Taking a backup. The store is from one moment; each workspace file is as it was when read.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::stream::{self, BoxStream, StreamExt};
use tar::Builder;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tollgate_model::{Timestamp, WorkspaceId};
use tollgate_sandbox::{Area, Sandboxes, Workspace};
use tollgate_store::Store;

use crate::archive::{FORMAT, LABEL, Label, NODE, PREFACE, Preface, STORE, SUMMARY, WORKSPACES};
use crate::pack::{Packer, append, append_record};
use crate::{BackupError, Summary};

const CHUNK_BYTES: usize = 256 << 10;
/// Chunks that wait for a slow client. The archive is written no faster than it is read.
const MAX_QUEUED_CHUNKS: usize = 4;

/// The node to back up.
#[derive(Clone)]
pub struct Source {
    pub store: Store,
    /// `None` where isolation is unavailable.
    pub sandboxes: Option<Sandboxes>,
    pub data_dir: PathBuf,
    /// Files of the data folder to include where they exist.
    pub secret_files: &'static [&'static str],
}

/// A failure after the first bytes is the stream's last item. Dropping the stream stops the work.
pub async fn take(source: Source) -> Result<BoxStream<'static, io::Result<Bytes>>, BackupError> {
    // Through a file, since tar wants the length first, and the store must not wait for a client.
    let (export, taken_at) = (tempfile::tempfile_in(&source.data_dir)?, Timestamp::now());
    source.store.backup(tokio::fs::File::from_std(export.try_clone()?)).await?;

    let (chunks, mut queue) = mpsc::channel(MAX_QUEUED_CHUNKS);
    tokio::task::spawn_blocking(move || {
        let sink = BufWriter::with_capacity(CHUNK_BYTES, Chunks(chunks.clone()));
        let mut tar = Builder::new(GzEncoder::new(sink, Compression::fast()));
        let written = source.write(&mut tar, export, Summary { taken_at, ..Summary::default() });
        if let Err(error) = written.and_then(|()| Ok(tar.into_inner()?.finish()?.flush()?)) {
            tracing::warn!(%error, "a backup was not finished");
            let _ = chunks.blocking_send(Err(io::Error::other(error)));
        }
    });
    Ok(stream::poll_fn(move |context| queue.poll_recv(context)).boxed())
}

struct Chunks(mpsc::Sender<io::Result<Bytes>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes)));
        sent.map(|()| bytes.len()).map_err(|_| ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Source {
    fn write(
        &self,
        tar: &mut Builder<impl Write>,
        mut export: File,
        mut summary: Summary,
    ) -> Result<(), BackupError> {
        append_record(tar, PREFACE.as_ref(), &Preface { format: FORMAT })?;
        for name in self.secret_files {
            let secret = match std::fs::read(self.data_dir.join(name)) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                read => read?,
            };
            append(tar, &Path::new(NODE).join(name), secret.len() as u64, &*secret)?;
            summary.secrets.push(name.to_string());
        }
        export.rewind()?;
        append(tar, STORE.as_ref(), export.metadata()?.len(), export)?;
        self.workspaces(tar, &mut summary)?;
        Ok(append_record(tar, SUMMARY.as_ref(), &summary)?)
    }

    fn workspaces(
        &self,
        tar: &mut Builder<impl Write>,
        summary: &mut Summary,
    ) -> Result<(), BackupError> {
        let Some(sandboxes) = &self.sandboxes else {
            if self.data_dir.join(WORKSPACES).join("accounts").exists() {
                summary.omit(WORKSPACES.as_ref(), "this node cannot open them without sandboxes");
            }
            return Ok(());
        };
        let runtime = Handle::current();
        for id in runtime.block_on(sandboxes.workspaces())? {
            let path = Path::new(WORKSPACES).join(id.digest());
            match runtime.block_on(sandboxes.existing_workspace(&id)) {
                Ok(Some(workspace)) => self.workspace(tar, summary, (id, &workspace), &path)?,
                // It has just been deleted.
                Ok(None) => {}
                Err(error) => summary.omit(&path, error),
            }
        }
        Ok(())
    }

    fn workspace(
        &self,
        tar: &mut Builder<impl Write>,
        summary: &mut Summary,
        (id, workspace): (WorkspaceId, &Workspace),
        path: &Path,
    ) -> io::Result<()> {
        append_record(tar, &path.join(LABEL), &Label { id, used_bytes: workspace.used_bytes()? })?;
        summary.workspaces += 1;
        for area in Area::ALL {
            let path = path.join(area.folder());
            match workspace.dir(area) {
                Ok(folder) => Packer::new(tar, summary, &self.data_dir).folder(&folder, &path)?,
                Err(error) => summary.omit(&path, error),
            }
        }
        Ok(())
    }
}

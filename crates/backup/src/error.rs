//! Why a backup cannot be taken, read or restored.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("this is not a Tollgate backup")]
    Foreign,
    #[error("this backup has format {0}, so it needs a newer Tollgate")]
    NewerFormat(u32),
    #[error("this backup is damaged or cut short: {0}")]
    Damaged(io::Error),
    #[error("{} is not empty; restore into a new folder with --data-dir", .0.display())]
    NotEmpty(PathBuf),
    #[error("its workspaces can be restored only where sandboxes work: {0}")]
    NoSandboxes(tollgate_sandbox::Unavailable),
    #[error(transparent)]
    Store(#[from] tollgate_store::StoreError),
    #[error(transparent)]
    Export(#[from] tollgate_store::BackupError),
    #[error(transparent)]
    Workspace(#[from] tollgate_sandbox::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

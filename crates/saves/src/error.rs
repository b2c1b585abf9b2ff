//! Why a workspace was not saved or restored.

use tollgate_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("give s3://BUCKET/PREFIX or file:///FOLDER")]
    Address,
    #[error(
        "the workspace is saved in an object store; give this worker the cluster's --object-store"
    )]
    NoBucket,
    #[error("the workspace was saved by a newer Tollgate; upgrade this worker")]
    NewerFormat,
    #[error("the workspace's saved files are damaged; restore the object store from a backup")]
    Damaged,
    #[error("the object store failed: {0}")]
    Bucket(#[from] object_store::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Sandbox(#[from] tollgate_sandbox::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Io(error.into())
    }
}

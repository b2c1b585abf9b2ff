//! An open store of either kind.

use std::path::Path;
use std::sync::Arc;

use crate::embedded::Embedded;
use crate::{Documents, Journal, StoreError};

#[derive(Clone)]
pub struct Store(Arc<Embedded>);

impl Store {
    /// Opens or creates a single node's store in `folder`. It blocks while sled recovers.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        Ok(Self(Arc::new(Embedded::open(folder)?)))
    }

    pub fn documents(&self) -> Arc<dyn Documents> {
        self.0.clone()
    }

    pub fn journal(&self) -> Arc<dyn Journal> {
        self.0.clone()
    }

    /// Resolves when a write to the local disk has failed. What that disk holds is then unknown,
    /// so the process must exit and recover from it.
    pub async fn failed(&self) -> StoreError {
        self.0.failed().await
    }

    /// Finishes the writes in hand and lets go of the folder. Later requests are unavailable.
    pub async fn close(&self) {
        self.0.close().await;
    }
}

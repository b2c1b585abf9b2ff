//! An open store of either kind.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::mpsc;

use crate::backup::{Item, RESTORING};
use crate::embedded::Embedded;
use crate::postgres::Postgres;
use crate::{Documents, Journal, Leases, Space, StoreError};

#[derive(Clone)]
pub struct Store(Kind);

#[derive(Clone)]
enum Kind {
    Embedded(Arc<Embedded>),
    Postgres(Arc<Postgres>),
}

impl Store {
    /// Opens or creates a single node's store in `folder`. It blocks while sled recovers.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        Ok(Self(Kind::Embedded(Arc::new(Embedded::open(folder)?))))
    }

    /// Connects to a cluster's database, and creates or upgrades its tables. `sslmode` and
    /// `sslrootcert` in the URL mean what they do to libpq.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let store = Self(Kind::Postgres(Arc::new(Postgres::connect(url).await?)));
        match store.documents().get(Space::DEPLOYMENT, RESTORING).await? {
            Some(_) => Err(StoreError::Unfinished),
            None => Ok(store),
        }
    }

    pub fn documents(&self) -> Arc<dyn Documents> {
        match &self.0 {
            Kind::Embedded(store) => store.clone(),
            Kind::Postgres(store) => store.clone(),
        }
    }

    pub fn journal(&self) -> Arc<dyn Journal> {
        match &self.0 {
            Kind::Embedded(store) => store.clone(),
            Kind::Postgres(store) => store.clone(),
        }
    }

    /// A single node's store has none.
    pub fn leases(&self) -> Option<Arc<dyn Leases>> {
        match &self.0 {
            Kind::Embedded(_) => None,
            Kind::Postgres(store) => Some(store.clone()),
        }
    }

    /// Resolves when a write to the local disk has failed. What that disk holds is then unknown,
    /// so the process must exit and recover from it. A database that is away is no such failure.
    pub async fn failed(&self) -> StoreError {
        match &self.0 {
            Kind::Embedded(store) => store.failed().await,
            Kind::Postgres(_) => std::future::pending().await,
        }
    }

    /// Lets go of the folder or the connections. Later requests are unavailable.
    pub async fn close(&self) {
        match &self.0 {
            Kind::Embedded(store) => store.close().await,
            Kind::Postgres(store) => store.close(),
        }
    }

    /// Sends all that the store holds at one moment, until the receiver is dropped.
    pub(crate) async fn export(&self, items: mpsc::Sender<Item>) -> Result<(), StoreError> {
        match &self.0 {
            Kind::Embedded(store) => store.export(items).await,
            Kind::Postgres(store) => store.export(items).await,
        }
    }
}

//! The handle: it keeps the snapshot level with the store, whichever node writes.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, watch};
use tollgate_model::SecretKey;
use tollgate_store::{Documents, Revision, Space, StoreError};

use crate::revise::Reviser;
use crate::vault::Vault;
use crate::{Builtins, Error, Shelf, Snapshot};

pub(crate) const RECORDS: Space = Space::followed("catalog");
const FOLLOW_EVERY: Duration = Duration::from_millis(200);
const SCAN_PAGE: usize = 2_000;

#[derive(Clone)]
pub struct Catalog(Arc<Inner>);

struct Inner {
    vault: Arc<Vault>,
    snapshot: ArcSwap<Snapshot>,
    /// How far the snapshot has read the store. Whoever makes the next snapshot holds this.
    revision: Mutex<Option<Revision>>,
    changed: watch::Sender<()>,
}

impl Catalog {
    /// Reads the whole catalog, and follows it for as long as a clone of the handle lives.
    pub async fn open(
        documents: Arc<dyn Documents>,
        secret: &SecretKey,
        builtins: Builtins,
    ) -> Result<Self, Error> {
        let empty =
            Snapshot { hash_key: secret.derive("tollgate key hashes 1"), ..Snapshot::default() };
        let catalog = Self(Arc::new(Inner {
            vault: Arc::new(Vault::new(documents, secret)),
            snapshot: ArcSwap::from_pointee(empty),
            revision: Mutex::new(None),
            changed: watch::Sender::new(()),
        }));
        catalog.set_builtins(builtins).await;
        catalog.claim_store().await?;
        tokio::spawn(follow(Arc::downgrade(&catalog.0)));
        Ok(catalog)
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.0.snapshot.load_full()
    }

    /// Fires after each new snapshot.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.changed.subscribe()
    }

    pub async fn set_builtins(&self, builtins: Builtins) {
        let _making_the_next = self.0.revision.lock().await;
        let mut reviser = Reviser::new(&self.snapshot());
        reviser.set_builtins(builtins);
        self.publish(reviser);
    }

    /// Afterwards the snapshot has every change that was committed before the call.
    pub async fn refresh(&self) -> Result<(), Error> {
        let documents = &self.vault().documents;
        let mut revision = self.0.revision.lock().await;
        let (latest, changed) = match *revision {
            Some(revision) => {
                let changes = documents.changes(RECORDS, revision).await?;
                (changes.revision, changes.keys)
            }
            None => (documents.revision(RECORDS).await?, None),
        };
        match changed {
            Some(addresses) if addresses.is_empty() => {}
            Some(addresses) => {
                let mut reviser = Reviser::new(&self.snapshot());
                for address in addresses {
                    reviser.load(
                        &address,
                        documents.get(RECORDS, &address).await?.as_ref(),
                        self.vault(),
                    )?;
                }
                self.publish(reviser);
            }
            None => self.read_everything().await?,
        }
        *revision = Some(latest);
        Ok(())
    }

    /// Encrypted storage in `space`, for records that no call needs.
    pub fn shelf<T: Serialize + DeserializeOwned>(&self, space: Space) -> Shelf<T> {
        Shelf::new(Arc::clone(&self.0.vault), space)
    }

    pub(crate) fn vault(&self) -> &Vault {
        &self.0.vault
    }

    async fn read_everything(&self) -> Result<(), Error> {
        let last = self.snapshot();
        let mut gone: BTreeSet<_> =
            last.owners.keys().flat_map(|owner| last.addresses(owner)).collect();
        let mut reviser = Reviser::new(&last);
        let scan = |after: Option<String>| {
            let documents = Arc::clone(&self.vault().documents);
            let page =
                async move { documents.scan(RECORDS, "", after.as_deref(), SCAN_PAGE).await };
            let unread = |_| Err(StoreError::Unavailable("its reader has stopped".into()));
            tokio::spawn(page).map(move |page| page.unwrap_or_else(unread))
        };
        // Each page is fetched while the one before it is decoded.
        let mut page = scan(None).await?;
        while let Some(last) = page.last() {
            let next = scan(Some(last.key.clone()));
            for document in &page {
                gone.remove(&document.key);
                reviser.load(&document.key, Some(document), self.vault())?;
            }
            page = next.await?;
        }
        gone.iter().try_for_each(|address| reviser.load(address, None, self.vault()))?;
        self.publish(reviser);
        Ok(())
    }

    fn publish(&self, reviser: Reviser) {
        self.0.snapshot.store(Arc::new(reviser.finish()));
        self.0.changed.send_replace(());
    }
}

async fn follow(catalog: Weak<Inner>) {
    let mut last_failure = None;
    loop {
        tokio::time::sleep(FOLLOW_EVERY).await;
        let Some(catalog) = catalog.upgrade() else { return };
        let failure = Catalog(catalog).refresh().await.err();
        if let Some(error) = failure.as_ref().filter(|_| failure != last_failure) {
            tracing::warn!(%error, "the catalog cannot follow changes, and serves what it has");
        }
        last_failure = failure;
    }
}

//! A cluster's store. Every write is one statement that commits by itself, so a node that stalls
//! never holds a lock.

mod address;
mod connections;
mod documents;
mod journal;
mod leases;
mod migrations;

use std::pin::pin;

use futures::TryStreamExt;
use tokio::sync::mpsc;

use self::connections::Connections;
use crate::StoreError;
use crate::backup::Item;

/// Leases and the ledger's commits have a connection each besides, so they never wait for a query.
const SHARED_CONNECTIONS: usize = 6;

pub(crate) struct Postgres {
    shared: Connections,
    leases: Connections,
    ledger: Connections,
    commits: mpsc::Sender<journal::Commit>,
}

impl Postgres {
    pub(crate) async fn connect(url: &str) -> Result<Self, StoreError> {
        let (config, tls) = address::parse(url)?;
        let open = |size| Connections::new(config.clone(), tls.clone(), size);
        let (shared, leases, ledger) = (open(SHARED_CONNECTIONS)?, open(1)?, open(1)?);
        migrations::apply(&shared).await?;
        Ok(Self { shared, leases, commits: journal::start_writer(ledger.clone()), ledger })
    }

    pub(crate) fn close(&self) {
        [&self.shared, &self.leases, &self.ledger].into_iter().for_each(Connections::close);
    }

    /// One statement, and so one snapshot.
    pub(crate) async fn export(&self, items: mpsc::Sender<Item>) -> Result<(), StoreError> {
        const EVERYTHING: &str = "select space, key, value from tollgate_documents union all select null, key, value from tollgate_journal";
        let client = self.shared.take().await?;
        let mut rows = pin!(client.query_raw(EVERYTHING, [0_i32; 0]).await?);
        while let Some(row) = rows.try_next().await? {
            let value = row.try_get::<_, Vec<u8>>(2)?.into();
            let item = match row.try_get(0)? {
                Some(space) => {
                    Item::Document { space, key: documents::text(row.try_get(1)?), value }
                }
                None => Item::Row { key: row.try_get(1)?, value },
            };
            if items.send(item).await.is_err() {
                break;
            }
        }
        Ok(())
    }
}

/// For `limit`, where a count too large for the column means all.
fn most(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}

//! Deletes old records, expired keys and closed accounts. No shard writes these rows again, so
//! this needs neither the shard's actor nor its lease.

use std::sync::Weak;
use std::time::Duration;

use tollgate_model::Timestamp;
use tollgate_store::{Batch, Journal, KeyRange, Order, Row, StoreError};

use crate::Ledger;
use crate::account::Summary;
use crate::account::meter::Meter;
use crate::account::rows::Scope;
use crate::calendar::{DAY_MILLIS, Day};
use crate::handle::Shared;
use crate::layout::{self, Book, Kind, Scan};
use crate::segment::{Position, Segment};

const FIRST_ROUND_AFTER: Duration = Duration::from_secs(600);
const ROUND_EVERY: Duration = Duration::from_secs(3 * 3600);
/// Allows for nodes whose clocks are behind this one's.
const CLOCK_MARGIN_MILLIS: u64 = 3_600_000;
/// Small enough for calls' commits to pass between these.
const DELETES_PER_COMMIT: usize = 256;

pub(crate) async fn expire_regularly(shared: Weak<Shared>) {
    tokio::time::sleep(FIRST_ROUND_AFTER).await;
    while let Some(ledger) = shared.upgrade().map(Ledger) {
        if let Err(error) = ledger.expire(Timestamp::now()).await {
            tracing::warn!(%error, "old ledger rows were not deleted, and will be next time");
        }
        drop(ledger);
        tokio::time::sleep(ROUND_EVERY).await;
    }
}

impl Ledger {
    /// Deletes what has expired by `now` in the accounts that this node serves. It runs by itself
    /// every few hours.
    pub async fn expire(&self, now: Timestamp) -> Result<(), StoreError> {
        let journal = &*self.0.journal;
        let now = now.0.saturating_sub(CLOCK_MARGIN_MILLIS);
        let oldest =
            Timestamp(now.saturating_sub(u64::from(self.0.settings.record_days) * DAY_MILLIS));
        let mut accounts = Scan::new(journal, layout::accounts(), Order::Ascending);
        while let Some(row) = accounts.next().await? {
            let generation = layout::decode::<Summary>(&row.value)?.generation;
            let book = Book { account: super::account_of(&row.key)?, generation };
            if self.0.router.routes().serves(&book.account) {
                delete_closed(journal, &book).await?;
                expire_keys(journal, &book, Day::of(Timestamp(now))).await?;
                expire_records(journal, &book, oldest).await?;
            }
        }
        Ok(())
    }
}

/// Deletes the generations before `book`.
pub(crate) async fn delete_closed(journal: &dyn Journal, book: &Book) -> Result<(), StoreError> {
    for kind in Kind::ALL.into_iter().filter(|_| book.generation.0 > 0) {
        delete_all(journal, book.closed(kind)).await?;
    }
    Ok(())
}

async fn expire_keys(journal: &dyn Journal, book: &Book, today: Day) -> Result<(), StoreError> {
    for kind in [Kind::Claim, Kind::Outcome] {
        let range =
            KeyRange { end: book.key(kind, &layout::dated(today.back(1), &[])), ..book.all(kind) };
        delete_all(journal, range).await?;
    }
    Ok(())
}

async fn expire_records(
    journal: &dyn Journal,
    book: &Book,
    oldest: Timestamp,
) -> Result<(), StoreError> {
    let range = KeyRange {
        end: book.key(Kind::Segment, &Position::at(oldest).key()),
        ..book.all(Kind::Segment)
    };
    delete(journal, range, |row| {
        let segment: Segment = layout::decode(&row.value)?;
        let late = segment.records.iter().filter_map(|record| record.settles_late());
        Ok(late.map(|call| book.key(Kind::Late, call.as_bytes())).chain([row.key]).collect())
    })
    .await?;
    delete(journal, KeyRange::prefixed(book.key(Kind::Meter, &[Scope::RUN])), |row| {
        let last_used = layout::decode::<Meter>(&row.value)?.spent.last_day();
        Ok(Vec::from_iter((last_used < Some(Day::of(oldest))).then_some(row.key)))
    })
    .await
}

async fn delete_all(journal: &dyn Journal, range: KeyRange) -> Result<(), StoreError> {
    journal.delete_unlisted(range.clone()).await?;
    delete(journal, range, |row| Ok(vec![row.key])).await
}

/// Deletes the keys that `doomed` gives for each row of the range.
async fn delete(
    journal: &dyn Journal,
    range: KeyRange,
    doomed: impl Fn(Row) -> Result<Vec<Vec<u8>>, StoreError>,
) -> Result<(), StoreError> {
    let (mut rows, mut batch) = (Scan::new(journal, range, Order::Ascending), Batch::new());
    while let Some(row) = rows.next().await? {
        batch.extend(doomed(row)?.into_iter().map(|key| (key, None)));
        if batch.len() >= DELETES_PER_COMMIT {
            journal.commit(None, std::mem::take(&mut batch)).await?;
        }
    }
    if batch.is_empty() { Ok(()) } else { journal.commit(None, batch).await }
}

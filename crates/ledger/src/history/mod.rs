//! Call records, the feed and usage. A query has the account's owner write the account out, and
//! then reads the store itself, so that no shard actor ever waits for a scan.

mod audit;
mod expiry;
mod reader;
mod shapes;

use jiff::civil::Date;
use tollgate_model::{AccountId, CallId};
use tollgate_store::{Order, StoreError};

pub use self::audit::Audit;
pub(crate) use self::expiry::{delete_closed, expire_regularly};
pub(crate) use self::reader::Reader;
pub use self::shapes::{CallRecord, Cursor, FeedItem, Movement, Page, UsageRow};
use crate::calendar::Day;
use crate::command::Command;
use crate::{Ledger, Unavailable, layout};

impl Ledger {
    /// The account's calls, the last settled first.
    pub async fn calls(
        &self,
        account: &AccountId,
        before: Option<Cursor>,
        limit: usize,
    ) -> Result<Page<CallRecord>, Unavailable> {
        Ok(self.reader(account).await?.calls(before, limit).await?)
    }

    /// The record of a call that has ended.
    pub async fn call(
        &self,
        account: &AccountId,
        call: CallId,
    ) -> Result<Option<CallRecord>, Unavailable> {
        let reader = self.reader(account).await?;
        let found = Vec::from_iter(reader.find(call).await?);
        Ok(reader.with_refunds(found).await?.pop())
    }

    /// Every charge, refund and credit in order, each once. The page always has a cursor to go on from.
    pub async fn feed(
        &self,
        account: &AccountId,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Page<FeedItem>, Unavailable> {
        Ok(self.reader(account).await?.feed(after.unwrap_or_default(), limit).await?)
    }

    /// Usage between two days, both included. Over all days, the costs add up to `spent`.
    pub async fn usage(
        &self,
        account: &AccountId,
        from: Option<Date>,
        to: Option<Date>,
    ) -> Result<Vec<UsageRow>, Unavailable> {
        let days =
            from.map_or(Day(0), Day::from_date)..Day::from_date(to.unwrap_or(Date::MAX)).next();
        Ok(self.reader(account).await?.usage(days).await?)
    }

    /// The accounts that have been credited, by name. One that only uses a credit limit is listed
    /// within a minute of its first call.
    pub async fn accounts(
        &self,
        after: Option<&AccountId>,
        limit: usize,
    ) -> Result<Vec<AccountId>, Unavailable> {
        let range = after.map_or_else(layout::accounts, |after| {
            layout::accounts().after(&layout::account_key(after))
        });
        let rows = self.0.journal.scan(range, Order::Ascending, limit).await?;
        Ok(rows.iter().map(|row| account_of(&row.key)).collect::<Result<_, _>>()?)
    }

    pub(crate) async fn reader(&self, account: &AccountId) -> Result<Reader<'_>, Unavailable> {
        let statement = self.statement(account, Command::Checkpoint).await?;
        Ok(Reader::new(&*self.0.journal, account.clone(), statement))
    }
}

fn account_of(key: &[u8]) -> Result<AccountId, StoreError> {
    String::from_utf8_lossy(&key[1..]).parse().map_err(layout::corrupt)
}

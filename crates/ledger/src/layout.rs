//! The journal's keys and the encoding of its values. Changing either needs a new store format.
//!
//! A key starts with its kind, so that large values and small ones do not share the store's pages.
//! Only the log and the open holds are keyed by shard.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tollgate_model::{AccountId, Timestamp};
use tollgate_store::{Journal, KeyRange, Order, Row, ShardId, StoreError, UNLISTED};

const ACCOUNT: u8 = b'a';
const EVENT: u8 = b'e';
const HOLDS: u8 = b'h';
const LOG: u8 = b'l';
/// A scan starts small, because its rows may be large and the first may be all that is wanted.
const FIRST_SCAN_ROWS: usize = 2;
const MAX_SCAN_ROWS: usize = 256;

/// How many times an account of this name has been closed. Its rows are keyed by it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Generation(pub(crate) u32);

/// The kinds of row that an account has many of.
#[derive(Debug, Clone, Copy)]
#[repr(u8)]
pub(crate) enum Kind {
    /// Idempotency keys, by day and digest.
    Claim = UNLISTED[0],
    /// What has been refunded, by call id.
    Refunded = b'f',
    /// The position of a record that is far from its call id's time, by call id.
    Late = b'i',
    /// What a gateway, key, caller or run has spent.
    Meter = b'm',
    /// Outcomes to replay, by day and call id.
    Outcome = UNLISTED[1],
    /// Records, by the position of the last one.
    Segment = b's',
    /// By day, gateway, caller and tool.
    Usage = b'u',
}

impl Kind {
    pub(crate) const ALL: [Self; 7] = [
        Self::Claim,
        Self::Refunded,
        Self::Late,
        Self::Meter,
        Self::Outcome,
        Self::Segment,
        Self::Usage,
    ];
}

/// The rows of one generation of one account.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Book {
    pub(crate) account: AccountId,
    pub(crate) generation: Generation,
}

impl Book {
    pub(crate) fn key(&self, kind: Kind, rest: &[u8]) -> Vec<u8> {
        let account = self.account.as_str().as_bytes();
        [&[kind as u8], account, &[0], &self.generation.0.to_be_bytes(), rest].concat()
    }

    pub(crate) fn all(&self, kind: Kind) -> KeyRange {
        KeyRange::prefixed(self.key(kind, &[]))
    }

    /// The rows of the account's earlier generations.
    pub(crate) fn closed(&self, kind: Kind) -> KeyRange {
        let first = Self { account: self.account.clone(), generation: Generation(0) };
        KeyRange { start: first.key(kind, &[]), end: self.key(kind, &[]) }
    }
}

/// A key that sorts by `day` first, so that a day's rows can be read or expired together.
pub(crate) fn dated(day: crate::calendar::Day, rest: &[u8]) -> Vec<u8> {
    [&day.0.to_be_bytes(), rest].concat()
}

pub(crate) fn account_key(account: &AccountId) -> Vec<u8> {
    [&[ACCOUNT], account.as_str().as_bytes()].concat()
}

pub(crate) fn accounts() -> KeyRange {
    KeyRange::prefixed(vec![ACCOUNT])
}

pub(crate) fn event_key(at: Timestamp, id: &str) -> Vec<u8> {
    [&[EVENT][..], &at.0.to_be_bytes(), id.as_bytes()].concat()
}

pub(crate) fn events() -> KeyRange {
    KeyRange::prefixed(vec![EVENT])
}

pub(crate) fn holds_key(shard: ShardId, account: &str) -> Vec<u8> {
    [&[HOLDS][..], &shard.0.to_be_bytes(), account.as_bytes()].concat()
}

pub(crate) fn log_prefix(shard: ShardId) -> Vec<u8> {
    [&[LOG][..], &shard.0.to_be_bytes()].concat()
}

pub(crate) fn log_key(shard: ShardId, number: u64) -> Vec<u8> {
    [&log_prefix(shard)[..], &number.to_be_bytes()].concat()
}

pub(crate) fn encode(value: &impl Serialize) -> Bytes {
    postcard::to_vec(value).expect("rows have a known length").into()
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    postcard::from_bytes(bytes).map_err(corrupt)
}

/// A row that is not in the store has its default value.
pub(crate) fn decode_or_default<T: DeserializeOwned + Default>(
    row: Option<Bytes>,
) -> Result<T, StoreError> {
    row.map_or_else(|| Ok(T::default()), |bytes| decode(&bytes))
}

pub(crate) fn corrupt(cause: impl std::fmt::Display) -> StoreError {
    StoreError::Corrupt(format!("a ledger row cannot be read: {cause}"))
}

/// The rows of a range, read a page at a time.
pub(crate) struct Scan<'a> {
    journal: &'a dyn Journal,
    /// What has not been read yet.
    range: Option<KeyRange>,
    order: Order,
    limit: usize,
    page: std::vec::IntoIter<Row>,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(journal: &'a dyn Journal, range: KeyRange, order: Order) -> Self {
        Self {
            journal,
            range: Some(range),
            order,
            limit: FIRST_SCAN_ROWS,
            page: Vec::new().into_iter(),
        }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Row>, StoreError> {
        if self.page.len() == 0
            && let Some(range) = self.range.take()
        {
            let rows = self.journal.scan(range.clone(), self.order, self.limit).await?;
            self.range = rows.get(self.limit - 1).map(|last| match self.order {
                Order::Ascending => range.after(&last.key),
                Order::Descending => KeyRange { end: last.key.clone(), ..range },
            });
            self.limit = MAX_SCAN_ROWS.min(self.limit * 4);
            self.page = rows.into_iter();
        }
        Ok(self.page.next())
    }
}

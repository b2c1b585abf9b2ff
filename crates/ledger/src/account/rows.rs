//! The rows of an account that are in memory. The rest stay in the store until a command needs
//! them, so memory follows what is in use and not history.

use std::hash::Hash;

use bytes::Bytes;
use foldhash::HashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use tollgate_model::{CallId, Caller, Credits, GatewayId, KeyId, Timestamp};
use tollgate_store::{Batch, StoreError};

use super::meter::Meter;
use crate::calendar::Day;
use crate::layout::{self, Book, Kind};
use crate::request::Digest;
use crate::{Call, RunScope};

/// What a meter counts for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    Gateway(GatewayId),
    Key(KeyId),
    Caller(GatewayId, Caller),
    Run(RunScope),
}

impl Scope {
    pub(crate) const RUN: u8 = b'r';

    pub(crate) fn all_of(call: &Call, run: Option<RunScope>) -> impl Iterator<Item = Self> + use<> {
        let (gateway, key) = (Self::Gateway(call.gateway.clone()), call.key.clone().map(Self::Key));
        [Some(gateway), key, Some(Self::caller_of(call)), run.map(Self::Run)].into_iter().flatten()
    }

    pub(crate) fn caller_of(call: &Call) -> Self {
        Self::Caller(call.gateway.clone(), call.caller.clone())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct UsageKey {
    pub(crate) day: Day,
    pub(crate) gateway: GatewayId,
    pub(crate) caller: Caller,
    pub(crate) tool: SmolStr,
}

impl UsageKey {
    pub(crate) fn of(call: &Call, day: Day) -> Self {
        Self {
            day,
            gateway: call.gateway.clone(),
            caller: call.caller.clone(),
            tool: call.tool.clone(),
        }
    }

    /// From the part of a stored key that follows its book's prefix.
    pub(crate) fn parse(rest: &[u8]) -> Option<Self> {
        let (day, names) = rest.split_first_chunk()?;
        let mut names = str::from_utf8(names).ok()?.splitn(3, '\0');
        let (gateway, caller) = (names.next()?.parse().ok()?, names.next()?.parse().ok()?);
        Some(Self {
            day: Day(u32::from_be_bytes(*day)),
            gateway,
            caller,
            tool: names.next()?.into(),
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DailyUsage {
    pub(crate) calls: u64,
    pub(crate) errors: u64,
    /// Less refunds.
    pub(crate) cost: Credits,
    pub(crate) refunded: Credits,
}

/// An idempotency key, under the day that it was claimed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ClaimKey(pub(crate) Day, pub(crate) Digest);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claimed {
    pub(crate) fingerprint: [u8; 32],
    pub(crate) at: Timestamp,
    pub(crate) by: Claimant,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Claimant {
    Running(CallId),
    /// Its outcome is stored.
    Settled(CallId, Credits),
    InDoubt(CallId),
    Adjustment,
}

pub(crate) trait Key: Clone + Eq + Hash {
    type Value: Default + PartialEq + Serialize + DeserializeOwned;

    fn stored(&self, book: &Book) -> Vec<u8>;
}

impl Key for Scope {
    type Value = Meter;

    fn stored(&self, book: &Book) -> Vec<u8> {
        let rest = match self {
            Self::Gateway(gateway) => format!("g{gateway}").into_bytes(),
            Self::Key(key) => format!("k{key}").into_bytes(),
            Self::Caller(gateway, caller) => format!("c{gateway}\0{caller}").into_bytes(),
            Self::Run(run) => [&[Self::RUN][..], &run.0].concat(),
        };
        book.key(Kind::Meter, &rest)
    }
}

impl Key for UsageKey {
    type Value = DailyUsage;

    fn stored(&self, book: &Book) -> Vec<u8> {
        let names = [self.gateway.as_str(), self.caller.as_str(), &self.tool].join("\0");
        book.key(Kind::Usage, &layout::dated(self.day, names.as_bytes()))
    }
}

impl Key for ClaimKey {
    type Value = Option<Claimed>;

    fn stored(&self, book: &Book) -> Vec<u8> {
        book.key(Kind::Claim, &layout::dated(self.0, &self.1))
    }
}

/// How much of the call has been refunded.
impl Key for CallId {
    type Value = Credits;

    fn stored(&self, book: &Book) -> Vec<u8> {
        book.key(Kind::Refunded, self.as_bytes())
    }
}

pub(crate) struct Cached<V> {
    pub(crate) value: V,
    /// The open holds that will need this row when they end.
    pub(crate) pins: u32,
    dirty: bool,
    /// Since the last eviction.
    used: bool,
}

pub(crate) struct Table<K: Key> {
    rows: HashMap<K, Cached<K::Value>>,
    dirty: Vec<K>,
}

impl<K: Key> Default for Table<K> {
    fn default() -> Self {
        Self { rows: HashMap::default(), dirty: Vec::new() }
    }
}

const LOADED: &str = "a command's rows are loaded before it is applied";

impl<K: Key> Table<K> {
    /// Gives the key back when its row has to be loaded.
    pub(crate) fn lacks(&mut self, key: K) -> Option<K> {
        self.rows.get_mut(&key).map(|row| row.used = true).is_none().then_some(key)
    }

    pub(crate) fn get(&self, key: &K) -> &Cached<K::Value> {
        self.rows.get(key).expect(LOADED)
    }

    /// For what is not stored: pins and held amounts.
    pub(crate) fn transient(&mut self, key: &K) -> &mut Cached<K::Value> {
        self.rows.get_mut(key).expect(LOADED)
    }

    pub(crate) fn edit(&mut self, key: &K) -> &mut Cached<K::Value> {
        let row = self.rows.get_mut(key).expect(LOADED);
        if !std::mem::replace(&mut row.dirty, true) {
            self.dirty.push(key.clone());
        }
        row
    }

    fn load(&mut self, key: K, stored: Option<Bytes>) -> Result<(), StoreError> {
        let value = layout::decode_or_default(stored)?;
        self.rows.entry(key).or_insert(Cached { value, pins: 0, dirty: false, used: true });
        Ok(())
    }

    fn write(&mut self, book: &Book, batch: &mut Batch) {
        for key in self.dirty.drain(..) {
            let row = self.rows.get_mut(&key).expect(LOADED);
            row.dirty = false;
            let value = (row.value != K::Value::default()).then(|| layout::encode(&row.value));
            batch.push((key.stored(book), value));
        }
    }

    /// Drops the rows that have not been used since the last time.
    pub(crate) fn evict(&mut self) {
        self.rows.retain(|_, row| std::mem::take(&mut row.used) || row.dirty || row.pins > 0);
        self.rows.shrink_to(self.rows.len() * 4);
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum RowKey {
    Meter(Scope),
    Usage(UsageKey),
    Claim(ClaimKey),
    Refunded(CallId),
}

impl RowKey {
    pub(crate) fn stored(&self, book: &Book) -> Vec<u8> {
        match self {
            Self::Meter(key) => key.stored(book),
            Self::Usage(key) => key.stored(book),
            Self::Claim(key) => key.stored(book),
            Self::Refunded(key) => key.stored(book),
        }
    }
}

#[derive(Default)]
pub(crate) struct Rows {
    pub(crate) meters: Table<Scope>,
    pub(crate) usage: Table<UsageKey>,
    pub(crate) claims: Table<ClaimKey>,
    pub(crate) refunded: Table<CallId>,
}

impl Rows {
    pub(crate) fn load(&mut self, key: RowKey, stored: Option<Bytes>) -> Result<(), StoreError> {
        match key {
            RowKey::Meter(key) => self.meters.load(key, stored),
            RowKey::Usage(key) => self.usage.load(key, stored),
            RowKey::Claim(key) => self.claims.load(key, stored),
            RowKey::Refunded(key) => self.refunded.load(key, stored),
        }
    }

    pub(crate) fn dirty(&self) -> usize {
        self.meters.dirty.len() + self.usage.dirty.len() + self.claims.dirty.len()
    }

    pub(crate) fn write(&mut self, book: &Book, batch: &mut Batch) {
        self.meters.write(book, batch);
        self.usage.write(book, batch);
        self.claims.write(book, batch);
        self.refunded.write(book, batch);
    }

    pub(crate) fn evict(&mut self) {
        self.meters.evict();
        self.usage.evict();
        self.claims.evict();
        self.refunded.evict();
    }
}

//! Small rows with random keys, stored many to a value in the order that they came. As rows of
//! their own, each would have sled read and rewrite a page, and keep an entry for it in memory.
//!
//! Rows whose keys differ only in their ids form a group. A group's packs are numbered, and an
//! index in memory, made when the group is first read, gives the packs that may have an id. A row
//! of its own hides a packed one, and a later pack hides an earlier.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::journal::stored;
use super::values::{Value, Values};
use super::wal::Rows;
use super::writer::Transaction;
use crate::{KeyRange, Order, StoreError, UNLISTED};

/// Sorts before the journal's rows, so that an export gives the row that hides another later.
pub(super) const PACK: u8 = b'g';
/// A pack ends with the row that passes this, and a larger row is not packed.
const PACK_BYTES: usize = 2 << 10;
const PACKS_PER_READ: usize = 256;

type Id = [u8; 16];
type Pack = Vec<(Id, Bytes)>;
/// Hashes of ids, with the numbers of their packs. `None` until it is needed.
type Index = Mutex<Option<BTreeSet<(u32, u32)>>>;

#[derive(Default)]
pub(super) struct Packs {
    indexes: Mutex<BTreeMap<Vec<u8>, Arc<Index>>>,
    hasher: RandomState,
}

/// The group and id of a key that can be packed.
fn split(key: &[u8]) -> Option<(&[u8], &Id)> {
    key.split_last_chunk()
        .filter(|(group, _)| group.first().is_some_and(|kind| UNLISTED.contains(kind)))
}

/// The length keeps one group's packs apart from those of a group that it is a prefix of.
fn pack_key(group: &[u8], number: u32) -> Vec<u8> {
    [&[PACK], group, &(group.len() as u32).to_be_bytes(), &number.to_be_bytes()].concat()
}

fn packs_of(group: &[u8]) -> KeyRange {
    KeyRange { start: pack_key(group, 0), end: pack_key(group, u32::MAX) }
}

fn number_in(pack_key: &[u8]) -> u32 {
    pack_key.last_chunk().map_or(0, |number| u32::from_be_bytes(*number))
}

fn decode(pack: &[u8]) -> Result<Pack, StoreError> {
    postcard::from_bytes(pack).map_err(|_| StoreError::Corrupt("a pack cannot be read".into()))
}

fn read(values: &Values, group: &[u8], number: u32) -> Result<Pack, StoreError> {
    values.get(&pack_key(group, number))?.map_or(Ok(Pack::new()), |pack| decode(&pack.bytes))
}

fn write(to: &mut Transaction, group: &[u8], number: u32, pack: &Pack) -> Result<(), StoreError> {
    let bytes = postcard::to_vec(pack).expect("rows have a known length");
    to.set(pack_key(group, number), 0, (!pack.is_empty()).then(|| Value::Whole(bytes.into())))
}

/// The journal's rows in a stored pack.
pub(super) fn unpack(pack_key: &[u8], pack: &[u8]) -> Result<Vec<(Vec<u8>, Bytes)>, StoreError> {
    let group = &pack_key[1..pack_key.len() - 8];
    Ok(decode(pack)?.into_iter().map(|(id, value)| ([group, &id].concat(), value)).collect())
}

impl Packs {
    /// Whether `get` can answer without first reading the whole of a group.
    pub(super) fn is_ready_for(&self, key: &[u8]) -> bool {
        split(key).is_none_or(|(group, _)| {
            self.index(group).try_lock().is_some_and(|index| index.is_some())
        })
    }

    pub(super) fn get(&self, values: &Values, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        let Some((group, id)) = split(key) else { return Ok(None) };
        for number in self.places(values, group, id)?.into_iter().rev() {
            if let Some((_, value)) =
                read(values, group, number)?.into_iter().find(|it| it.0 == *id)
            {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// Packs those of `rows` that can be, takes deleted ones out of their packs, and gives what is
    /// left to do. No key may come twice.
    pub(super) fn take(
        self: &Arc<Self>,
        transaction: &mut Transaction,
        rows: Rows,
    ) -> Result<Rows, StoreError> {
        let values = transaction.values;
        let (mut rest, mut added) = (Rows::new(), BTreeMap::<_, Pack>::new());
        let mut thinned = BTreeMap::<_, Vec<Id>>::new();
        for (key, value) in rows {
            match (split(&key), &value) {
                (Some((group, id)), Some(value))
                    if value.len() <= PACK_BYTES && !values.db.contains_key(stored(&key))? =>
                {
                    added.entry(key.slice_ref(group)).or_default().push((*id, value.clone()));
                    continue;
                }
                (Some((group, id)), None) => {
                    for number in self.places(values, group, id)? {
                        thinned.entry((key.slice_ref(group), number)).or_default().push(*id);
                    }
                }
                _ => {}
            }
            rest.push((key, value));
        }
        for ((group, number), doomed) in thinned {
            let mut pack = read(values, &group, number)?;
            pack.retain(|(id, _)| !doomed.contains(id));
            write(transaction, &group, number, &pack)?;
        }
        let mut entries = Vec::new();
        for (group, rows) in added {
            entries.push((self.append(transaction, &group, rows)?, group));
        }
        let packs = self.clone();
        transaction.when_applied(move || {
            for (entries, group) in entries {
                packs.index(&group).lock().iter_mut().for_each(|index| index.extend(&entries));
            }
        });
        Ok(rest)
    }

    /// Deletes some of the packs of the groups in `range`.
    pub(super) fn discard(
        transaction: &mut Transaction,
        range: &KeyRange,
    ) -> Result<(), StoreError> {
        let packs = transaction.values.scan(range.under(PACK), Order::Ascending, PACKS_PER_READ)?;
        packs.iter().try_for_each(|(key, _)| transaction.set(key.to_vec(), 0, None))
    }

    /// Frees the indexes of the groups in `range`.
    pub(super) fn forget(&self, range: KeyRange) {
        self.indexes.lock().extract_if(range.start..range.end, |_, _| true).for_each(drop);
    }

    /// Gives the new entries of the group's index.
    fn append(
        &self,
        transaction: &mut Transaction,
        group: &[u8],
        rows: Pack,
    ) -> Result<Vec<(u32, u32)>, StoreError> {
        let last = transaction.values.scan(packs_of(group), Order::Descending, 1)?.pop();
        let mut number = last.map_or(0, |(key, _)| number_in(&key) + 1);
        let (mut entries, mut pack, mut bytes) = (Vec::new(), Pack::new(), 0);
        let mut rows = rows.into_iter().peekable();
        while let Some((id, value)) = rows.next() {
            entries.push((self.hash(&id), number));
            bytes += id.len() + value.len();
            pack.push((id, value));
            if bytes >= PACK_BYTES || rows.peek().is_none() {
                write(transaction, group, number, &std::mem::take(&mut pack))?;
                (number, bytes) = (number + 1, 0);
            }
        }
        Ok(entries)
    }

    /// The packs that may have the id, oldest first.
    fn places(&self, values: &Values, group: &[u8], id: &Id) -> Result<Vec<u32>, StoreError> {
        let index = self.index(group);
        let mut index = index.lock();
        let index = match &mut *index {
            Some(index) => index,
            absent => absent.insert(self.load(values, group)?),
        };
        let hash = self.hash(id);
        Ok(index.range((hash, 0)..=(hash, u32::MAX)).map(|(_, number)| *number).collect())
    }

    fn load(&self, values: &Values, group: &[u8]) -> Result<BTreeSet<(u32, u32)>, StoreError> {
        let (mut entries, mut unread) = (Vec::new(), packs_of(group));
        loop {
            let packs = values.scan(unread.clone(), Order::Ascending, PACKS_PER_READ)?;
            let Some((last, _)) = packs.last() else { return Ok(entries.into_iter().collect()) };
            unread = unread.after(last);
            for (key, pack) in packs {
                let ids = decode(&pack.bytes)?.into_iter().map(|(id, _)| self.hash(&id));
                entries.extend(ids.map(|hash| (hash, number_in(&key))));
            }
        }
    }

    fn index(&self, group: &[u8]) -> Arc<Index> {
        let mut indexes = self.indexes.lock();
        let known = indexes.get(group).cloned();
        known.unwrap_or_else(|| indexes.entry(group.into()).or_default().clone())
    }

    fn hash(&self, id: &Id) -> u32 {
        self.hasher.hash_one(id) as u32
    }
}

//! Values of any size on top of sled, which is safe only with small ones.
//!
//! A key's head holds the value itself, or names a blob: a run of chunks that never change. A
//! blob that no head names is marked as loose, so that a crash cannot leak it.

use std::ops::Range;

use bytes::Bytes;

use crate::{KeyRange, Order, StoreError};

/// A larger value is a blob.
pub(super) const INLINE_BYTES: usize = 16 << 10;
/// sled keeps a thousand or so pages in memory whatever its cache's size, so pages must be small.
pub(super) const CHUNK_BYTES: usize = 4 << 10;

const CHUNK: u8 = b'c';
const LOOSE: u8 = b'l';
const INLINE: u8 = 0;
const BLOB: u8 = 1;

/// A value on its way in.
pub(super) enum Value {
    Whole(Bytes),
    /// Already written as a loose blob.
    Staged {
        blob: u64,
        length: usize,
    },
}

/// What a key holds in sled.
pub(super) struct Head<'a> {
    pub(super) version: u64,
    pub(super) body: Body<'a>,
}

pub(super) enum Body<'a> {
    Inline(&'a [u8]),
    Blob { blob: u64, length: u64 },
}

impl<'a> Head<'a> {
    pub(super) fn encode(&self) -> Vec<u8> {
        let version = &self.version.to_be_bytes()[..];
        match self.body {
            Body::Inline(bytes) => [version, &[INLINE], bytes].concat(),
            Body::Blob { blob, length } => {
                [version, &[BLOB], &blob.to_be_bytes(), &length.to_be_bytes()].concat()
            }
        }
    }

    pub(super) fn decode(bytes: &'a [u8]) -> Result<Self, StoreError> {
        let number = |bytes: &'a [u8]| {
            bytes.split_first_chunk().map(|(number, rest)| (u64::from_be_bytes(*number), rest))
        };
        let head = || {
            let (version, rest) = number(bytes)?;
            let body = match rest.split_first()? {
                (&INLINE, rest) => Body::Inline(rest),
                (&BLOB, rest) => {
                    let (blob, rest) = number(rest)?;
                    Body::Blob { blob, length: number(rest)?.0 }
                }
                _ => return None,
            };
            Some(Self { version, body })
        };
        head().ok_or_else(|| StoreError::Corrupt("a value has no head".into()))
    }
}

pub(super) fn chunk_key(blob: u64, offset: u64) -> Vec<u8> {
    [&[CHUNK][..], &blob.to_be_bytes(), &offset.to_be_bytes()].concat()
}

pub(super) fn loose_key(blob: u64) -> Vec<u8> {
    [&[LOOSE][..], &blob.to_be_bytes()].concat()
}

fn chunks_of(blob: u64) -> Range<Vec<u8>> {
    chunk_key(blob, 0)..chunk_key(blob + 1, 0)
}

/// A value as it was read.
pub(super) struct Stored {
    pub(super) version: u64,
    pub(super) bytes: Bytes,
}

#[derive(Clone)]
pub(super) struct Values {
    pub(super) db: sled::Db,
}

impl Values {
    pub(super) fn open(db: sled::Db) -> Result<Self, StoreError> {
        let values = Self { db };
        for key in values.db.scan_prefix([LOOSE]).keys() {
            if let Ok(blob) = key?[1..].try_into() {
                values.free(u64::from_be_bytes(blob))?;
            }
        }
        Ok(values)
    }

    /// Grows, also across restarts.
    pub(super) fn next_id(&self) -> Result<u64, StoreError> {
        Ok(self.db.generate_id()? + 1)
    }

    /// Removes a loose blob.
    pub(super) fn free(&self, blob: u64) -> Result<(), StoreError> {
        for key in self.db.range(chunks_of(blob)).keys() {
            self.db.remove(key?)?;
        }
        self.db.remove(loose_key(blob))?;
        Ok(())
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Stored>, StoreError> {
        self.resolve(key, self.db.get(key)?)
    }

    pub(super) fn scan(
        &self,
        range: KeyRange,
        order: Order,
        limit: usize,
    ) -> Result<Vec<(sled::IVec, Stored)>, StoreError> {
        self.scan_where(range, order, limit, |_| true)
    }

    pub(super) fn scan_where(
        &self,
        range: KeyRange,
        order: Order,
        limit: usize,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<Vec<(sled::IVec, Stored)>, StoreError> {
        let mut found = Vec::new();
        if range.start >= range.end {
            return Ok(found);
        }
        let mut heads = self.db.range(range.start..range.end);
        while found.len() < limit {
            let Some((key, head)) = order.next(&mut heads).transpose()? else { break };
            if is_wanted(&key) {
                found.extend(self.resolve(&key, Some(head))?.map(|stored| (key, stored)));
            }
        }
        Ok(found)
    }

    fn resolve(
        &self,
        key: &[u8],
        mut head: Option<sled::IVec>,
    ) -> Result<Option<Stored>, StoreError> {
        while let Some(encoded) = head {
            let Head { version, body } = Head::decode(&encoded)?;
            let (blob, length) = match body {
                Body::Inline(bytes) => {
                    return Ok(Some(Stored { version, bytes: Bytes::copy_from_slice(bytes) }));
                }
                Body::Blob { blob, length } => (blob, length as usize),
            };
            let mut bytes = Vec::with_capacity(length);
            for chunk in self.db.range(chunks_of(blob)).values() {
                bytes.extend_from_slice(&chunk?);
            }
            if bytes.len() == length {
                return Ok(Some(Stored { version, bytes: bytes.into() }));
            }
            // The value was replaced while it was being read.
            head = self.db.get(key)?;
            if head.as_ref() == Some(&encoded) {
                return Err(StoreError::Corrupt("a value has lost some of its chunks".into()));
            }
        }
        Ok(None)
    }
}

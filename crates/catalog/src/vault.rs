//! The store, as the catalog uses it: every value is versioned, encrypted and bound to its key.

use std::marker::PhantomData;
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tollgate_model::SecretKey;
use tollgate_store::{Change, Document, Documents, Space, StoreError, Version};

use crate::Error;

/// The first byte of every value. The nonce and the ciphertext follow.
const FORMAT: u8 = 1;

pub(crate) struct Vault {
    pub(crate) documents: Arc<dyn Documents>,
    key: LessSafeKey,
}

impl Vault {
    pub(crate) fn new(documents: Arc<dyn Documents>, secret: &SecretKey) -> Self {
        let key = UnboundKey::new(&AES_256_GCM, &secret.derive("tollgate catalog encryption 1"));
        Self { documents, key: LessSafeKey::new(key.expect("a 256-bit key")) }
    }

    pub(crate) fn seal(&self, key: &str, plain: &[u8]) -> Bytes {
        let nonce: [u8; NONCE_LEN] = rand::random();
        let mut sealed = Vec::with_capacity(1 + NONCE_LEN + plain.len() + AES_256_GCM.tag_len());
        sealed.push(FORMAT);
        sealed.extend_from_slice(&nonce);
        sealed.extend_from_slice(plain);
        let nonce = Nonce::assume_unique_for_key(nonce);
        let tag = self.key.seal_in_place_separate_tag(
            nonce,
            Aad::from(key),
            &mut sealed[1 + NONCE_LEN..],
        );
        sealed.extend_from_slice(tag.expect("far below the cipher's limit").as_ref());
        sealed.into()
    }

    pub(crate) fn open(&self, key: &str, value: &[u8]) -> Result<Vec<u8>, Error> {
        let damaged = || StoreError::Corrupt(format!("{key} is cut short"));
        let (&format, rest) = value.split_first().ok_or_else(damaged)?;
        if format > FORMAT {
            return Err(
                StoreError::NewerFormat { found: format.into(), known: FORMAT.into() }.into()
            );
        }
        let (nonce, sealed) = rest.split_first_chunk().ok_or_else(damaged)?;
        let mut plain = sealed.to_vec();
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let opened = self.key.open_in_place(nonce, Aad::from(key), &mut plain);
        let length = opened.map_err(|_| Error::WrongSecretKey)?.len();
        plain.truncate(length);
        Ok(plain)
    }

    pub(crate) fn encode<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        value: &T,
    ) -> Result<Bytes, Error> {
        let json = serde_json::to_vec(value).expect("records serialise");
        // JSON can be written that nests too deep to be read, and one such record would stop
        // every node from starting.
        serde_json::from_slice::<T>(&json).map_err(|error| {
            Error::invalid("body", format_args!("it cannot be stored: {error}"))
        })?;
        Ok(self.seal(key, &json))
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self, document: &Document) -> Result<T, Error> {
        serde_json::from_slice(&self.open(&document.key, &document.value)?).map_err(|error| {
            // The parser's own message could quote a secret.
            StoreError::Corrupt(format!("{}, at byte {}", document.key, error.column())).into()
        })
    }
}

/// Encrypted records that are read on demand, and are no part of a snapshot.
pub struct Shelf<T> {
    vault: Arc<Vault>,
    space: Space,
    record: PhantomData<fn(T) -> T>,
}

pub struct Shelved<T> {
    pub key: String,
    pub version: Version,
    pub value: T,
}

impl<T: Serialize + DeserializeOwned> Shelf<T> {
    pub(crate) fn new(vault: Arc<Vault>, space: Space) -> Self {
        Self { vault, space, record: PhantomData }
    }

    pub async fn get(&self, key: &str) -> Result<Option<Shelved<T>>, Error> {
        self.vault
            .documents
            .get(self.space, key)
            .await?
            .map(|document| self.decode(document))
            .transpose()
    }

    /// In key order, from the key that follows `after`.
    pub async fn scan(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Shelved<T>>, Error> {
        let documents = self.vault.documents.scan(self.space, prefix, after, limit).await?;
        documents.into_iter().map(|document| self.decode(document)).collect()
    }

    /// A part of a [`Self::commit`].
    pub fn put(&self, key: &str, value: &T) -> Result<Change, Error> {
        Ok(Change::put(self.space, key, self.vault.encode(key, value)?))
    }

    /// A part of a [`Self::commit`].
    pub fn delete(&self, key: &str) -> Change {
        Change::delete(self.space, key)
    }

    /// The new version, or `None` when a condition did not hold and nothing was written.
    pub async fn commit(&self, changes: Vec<Change>) -> Result<Option<Version>, Error> {
        match self.vault.documents.commit(changes).await {
            Err(StoreError::Conflict { .. }) => Ok(None),
            committed => Ok(Some(committed?)),
        }
    }

    fn decode(&self, document: Document) -> Result<Shelved<T>, Error> {
        Ok(Shelved {
            value: self.vault.decode(&document)?,
            key: document.key,
            version: document.version,
        })
    }
}

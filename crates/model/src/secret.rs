//! The deployment's one secret, from which every signing and encryption key is derived.

use std::fmt;
use std::str::FromStr;

const MIN_CHARS: usize = 32;

#[derive(Debug, thiserror::Error)]
#[error("a secret must have {MIN_CHARS} characters or more")]
pub struct SecretTooShort;

/// `TOLLGATE_SECRET_KEY`.
#[derive(Clone)]
pub struct SecretKey([u8; 32]);

impl SecretKey {
    /// An independent key for one `purpose`. Stored data depends on the purpose's exact text.
    pub fn derive(&self, purpose: &'static str) -> [u8; 32] {
        blake3::derive_key(purpose, &self.0)
    }
}

impl FromStr for SecretKey {
    type Err = SecretTooShort;

    fn from_str(text: &str) -> Result<Self, SecretTooShort> {
        if text.chars().count() < MIN_CHARS {
            return Err(SecretTooShort);
        }
        Ok(Self(blake3::hash(text.as_bytes()).into()))
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecretKey(hidden)")
    }
}

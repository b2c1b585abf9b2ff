//! Signed links to one workspace's outputs.
//!
//! A gateway derives the key from the deployment's secret and from the claims, so whoever holds a
//! [`Links`] can sign for that workspace, until that time, and for nothing else.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

/// Models copy links by hand, so a signature is no longer than it must be.
const SIGNATURE_BYTES: usize = 16;

const NOT_IN_A_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// One segment of a URL's path. Brackets are escaped too, for the sake of Markdown.
pub fn escape_name(name: &str) -> String {
    utf8_percent_encode(name, NOT_IN_A_NAME).to_string()
}

pub fn escape_path(path: &str) -> String {
    path.split('/').map(escape_name).collect::<Vec<_>>().join("/")
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Links {
    /// The deployment's public URL, with no slash at the end.
    pub site: String,
    pub chat: String,
    /// Whose workspace it is and until when, in the gateway's own encoding.
    pub claims: String,
    pub key: [u8; 32],
}

impl Links {
    /// Opens this one output.
    pub fn file(&self, path: &str) -> String {
        self.url("files", &format!("/{}", escape_path(path)), path)
    }

    /// `/{endpoint}/{chat}{rest}`, with a token that opens all of the outputs.
    pub fn workspace(&self, endpoint: &str, rest: &str) -> String {
        self.url(endpoint, rest, "")
    }

    /// Whether `signature` is for this one output, or for all of them if `path` is empty.
    pub fn has_signed(&self, path: &str, signature: &str) -> bool {
        // Comparing hashes takes the same time wherever the two differ.
        blake3::hash(self.signature(path).as_bytes()) == blake3::hash(signature.as_bytes())
    }

    fn url(&self, endpoint: &str, rest: &str, path: &str) -> String {
        let (Self { site, claims, .. }, chat) = (self, escape_name(&self.chat));
        format!("{site}/{endpoint}/{chat}{rest}?token={claims}.{}", self.signature(path))
    }

    fn signature(&self, path: &str) -> String {
        let hash = blake3::keyed_hash(&self.key, path.as_bytes());
        BASE64_URL_SAFE_NO_PAD.encode(&hash.as_bytes()[..SIGNATURE_BYTES])
    }
}

impl std::fmt::Debug for Links {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Links(hidden)")
    }
}

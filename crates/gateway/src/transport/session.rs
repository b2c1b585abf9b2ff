//! `Mcp-Session-Id`: a signed token that holds all a handshake agreed, so any node accepts it, also
//! after a restart.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Map, Value};
use tollgate_model::SecretKey;

use crate::identity::Identity;

const VERSION: u8 = 1;
const CLAIM_BYTES: usize = 10;

/// The client capabilities that an upstream can make use of, one bit each.
const CAPABILITIES: [(&str, Option<&str>); 7] = [
    ("elicitation", None),
    ("elicitation", Some("form")),
    ("elicitation", Some("url")),
    ("sampling", None),
    ("sampling", Some("context")),
    ("sampling", Some("tools")),
    ("roots", None),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct McpSession {
    /// Tells this handshake from the same caller's others.
    pub number: u64,
    capabilities: u8,
}

impl McpSession {
    pub fn begin(capabilities: &Value) -> Self {
        let has = |(name, part): (&str, Option<&str>)| {
            part.map_or(&capabilities[name], |part| &capabilities[name][part]).is_object()
        };
        let bits = CAPABILITIES
            .into_iter()
            .enumerate()
            .map(|(bit, capability)| u8::from(has(capability)) << bit);
        Self { number: rand::random(), capabilities: bits.sum() }
    }

    pub fn capabilities(self) -> Map<String, Value> {
        let mut all = Map::new();
        for (bit, (name, part)) in CAPABILITIES.into_iter().enumerate() {
            if self.capabilities & (1 << bit) != 0 {
                let capability = all.entry(name).or_insert(Value::Object(Map::new()));
                if let Some(part) = part {
                    capability[part] = Value::Object(Map::new());
                }
            }
        }
        all
    }
}

pub(crate) struct SessionSigner([u8; 32]);

impl SessionSigner {
    pub fn new(secret: &SecretKey) -> Self {
        Self(secret.derive("tollgate mcp session v1"))
    }

    pub fn sign(&self, session: McpSession, identity: &Identity) -> String {
        let claims = [&[VERSION, session.capabilities][..], &session.number.to_be_bytes()].concat();
        BASE64_URL_SAFE_NO_PAD
            .encode([&claims[..], identity.sign(&self.0, &claims).as_bytes()].concat())
    }

    /// `None` for a token that is false, or another caller's.
    pub fn verify(&self, token: &[u8], identity: &Identity) -> Option<McpSession> {
        let mut bytes = [0; CLAIM_BYTES + blake3::OUT_LEN];
        let length = BASE64_URL_SAFE_NO_PAD.decode_slice(token, &mut bytes).ok()?;
        let (claims, signature) = bytes[..length].split_first_chunk::<CLAIM_BYTES>()?;
        let [VERSION, capabilities, number @ ..] = *claims else { return None };
        // Comparing with a `Hash` takes constant time.
        (identity.sign(&self.0, claims) == *signature)
            .then(|| McpSession { number: u64::from_be_bytes(number), capabilities })
    }
}

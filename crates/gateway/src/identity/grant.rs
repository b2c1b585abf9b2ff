//! The tokens through which a sub-agent calls its caller's connectors.
//!
//! One is signed for each connector when `sub_agent` is dispatched. It stands for the same caller
//! and key, opens that connector alone, and stays on the executor: the sandbox never sees it.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tollgate_catalog::{Incarnation, Snapshot};
use tollgate_dispatch::{McpServer, Origin};
use tollgate_model::{CapabilityName, Timestamp};

use super::Identity;

pub(super) const PREFIX: &str = "tollgate-grant-1.";
/// Beyond the agent's own timeout, for starting its sandbox and for clocks that differ.
const MARGIN_SECONDS: u64 = 120;

#[derive(Serialize, Deserialize)]
struct Grant {
    origin: Origin,
    incarnation: Incarnation,
    /// So that the policy decides as it would for the caller.
    claims: Option<Arc<Value>>,
    connector: CapabilityName,
    expires_at: Timestamp,
}

impl Grant {
    fn seal(&self, secret: &[u8; 32]) -> String {
        let text = URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).expect("a grant serialises"));
        format!("{PREFIX}{text}.{}", blake3::keyed_hash(secret, text.as_bytes()))
    }

    fn open(secret: &[u8; 32], token: &[u8], now: Timestamp) -> Option<Self> {
        let (text, signature) =
            str::from_utf8(token).ok()?.strip_prefix(PREFIX)?.split_once('.')?;
        // Comparing two hashes takes constant time.
        if blake3::keyed_hash(secret, text.as_bytes()) != blake3::Hash::from_hex(signature).ok()? {
            return None;
        }
        let grant: Self = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
        (now.0 < grant.expires_at.0).then_some(grant)
    }
}

impl Identity {
    /// A token for each connector in `names`, the text of `X-MCP-Servers`.
    pub fn grant(&self, secret: &[u8; 32], names: &str) -> Result<Vec<McpServer>, String> {
        let seconds =
            self.gateway.settings.sub_agent.as_ref().map_or(0, |agent| agent.timeout_seconds);
        let expires_at = Timestamp(Timestamp::now().0 + (seconds + MARGIN_SECONDS) * 1000);
        let offered = || self.gateway.connectors().map(|connector| &connector.name);
        let mut servers: Vec<McpServer> = Vec::new();
        for name in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let Some(connector) = offered().find(|connector| connector.as_str() == name) else {
                let known = offered().map(CapabilityName::as_str).collect::<Vec<_>>().join(", ");
                let known = if known.is_empty() { "none" } else { &known };
                return Err(format!(
                    "X-MCP-Servers names {name:?}, which is not a connector of this gateway. It has: {known}"
                ));
            };
            if servers.iter().all(|server| server.name != name) {
                let grant = Grant {
                    origin: self.origin.clone(),
                    incarnation: self.account.incarnation,
                    claims: self.claims.clone(),
                    connector: connector.clone(),
                    expires_at,
                };
                servers.push(McpServer { name: name.into(), token: grant.seal(secret).into() });
            }
        }
        Ok(servers)
    }

    /// The caller that a token stands for, unless that caller has since been shut out.
    pub(super) fn granted(secret: &[u8; 32], snapshot: &Snapshot, token: &[u8]) -> Option<Self> {
        let now = Timestamp::now();
        let Grant { origin, incarnation, claims, connector, .. } = Grant::open(secret, token, now)?;
        let account = snapshot
            .account(origin.account.as_str())
            .filter(|account| account.incarnation == incarnation)?;
        let gateway = snapshot.gateway(origin.account.as_str(), origin.gateway.as_str())?;
        let key = match &origin.key {
            Some(id) => {
                Some(snapshot.key_by_id(id.as_str()).filter(|key| !key.is_expired(now))?.clone())
            }
            None if gateway.settings.oauth.is_some() => None,
            None => return None,
        };
        Some(Self {
            account: account.clone(),
            gateway: gateway.clone(),
            key,
            claims,
            origin,
            only: Some(connector),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_holds_only_unchanged_under_its_own_secret_and_until_it_expires() {
        let grant = |connector: &str| Grant {
            origin: Origin {
                account: "a".parse().unwrap(),
                gateway: "g".parse().unwrap(),
                caller: "c".parse().unwrap(),
                key: None,
                workspace: None,
            },
            incarnation: Incarnation(1),
            claims: None,
            connector: connector.parse().unwrap(),
            expires_at: Timestamp(10),
        };
        let opens = |secret: u8, token: &str, now| {
            Grant::open(&[secret; 32], token.as_bytes(), Timestamp(now)).is_some()
        };
        let (token, other) = (grant("one").seal(&[1; 32]), grant("two").seal(&[1; 32]));
        assert!(opens(1, &token, 9) && !opens(1, &token, 10) && !opens(2, &token, 9));
        let spliced =
            format!("{}.{}", other.rsplit_once('.').unwrap().0, token.rsplit_once('.').unwrap().1);
        assert!(!opens(1, &spliced, 9));
    }
}

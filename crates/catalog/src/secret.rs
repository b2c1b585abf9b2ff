//! Making secrets, and keeping those that a request leaves as a reply showed them.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;
use tollgate_connector::Secret;

/// 256 random bits after `prefix`, which tells people and secret scanners what it is.
pub fn mint_secret(prefix: &str) -> Secret {
    format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())).into()
}

/// Wherever `given` repeats what a reply `shown` had in a secret's place, puts back what is `stored`.
pub(crate) fn restore_secrets(given: &mut Value, shown: &Value, stored: &Value) {
    match given {
        Value::Object(members) => {
            for (key, member) in members {
                restore_secrets(member, &shown[key], &stored[key]);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                restore_secrets(item, &shown[index], &stored[index]);
            }
        }
        Value::String(_) if given == shown => *given = stored.clone(),
        _ => {}
    }
}

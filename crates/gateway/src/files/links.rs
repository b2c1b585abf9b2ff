//! What a signed link claims, and the key that signs for those claims.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use tollgate_catalog::{Account, Entry, Source};
use tollgate_dispatch::{Links, Origin};
use tollgate_model::{AccountId, Caller, Chat, ChatId, GatewayId, KeyId, Timestamp, WorkspaceId};

use crate::identity::Identity;
use crate::role::Shared;
use crate::visit::Visit;

/// A link ends at the midnight, UTC, after this many days. A whole day's links are then the same,
/// so a system prompt that holds one stays in the model's cache.
const LIFETIME_DAYS: u64 = 7;
const DAY_MILLISECONDS: u64 = 86_400_000;

/// All of a workspace's name but its chat, which is in the link's path.
#[derive(Serialize, Deserialize)]
pub(super) struct Claims {
    pub account: AccountId,
    pub gateway: GatewayId,
    pub subject: Caller,
    /// Whose `default` it is, behind a delegating key.
    user: Option<Caller>,
    /// Revoking it ends the link.
    pub key: Option<KeyId>,
    last_day: u64,
}

/// `file_share` is the one tool that makes links.
pub(crate) fn for_tool(visit: &Visit, entry: &Entry) -> Option<Box<Links>> {
    let shares = matches!(entry.source, Source::Builtin(_)) && entry.tool.spec.name == "share";
    shares.then(|| of(&visit.shared, &visit.identity).map(Box::new))?
}

/// Signs links to the caller's workspace, if there is one.
pub(super) fn of(shared: &Shared, identity: &Identity) -> Option<Links> {
    let Origin { workspace, key, .. } = &identity.origin;
    let WorkspaceId { account, gateway, subject, chat } = workspace.clone()?;
    let user = if let Chat::DefaultOf(user) = &chat { Some(user.clone()) } else { None };
    let last_day = today() + LIFETIME_DAYS;
    let claims = Claims { account, gateway, subject, user, key: key.clone(), last_day };
    Some(claims.links(shared, &identity.account, chat.name()))
}

fn today() -> u64 {
    Timestamp::now().0 / DAY_MILLISECONDS
}

impl Claims {
    /// A token's claims, as yet unproven, and its signature.
    pub fn read(token: &str) -> Option<(Self, &str)> {
        let (claims, signature) = token.split_once('.')?;
        Some((postcard::from_bytes(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?, signature))
    }

    pub fn has_expired(&self) -> bool {
        self.last_day < today()
    }

    pub fn workspace(&self, chat: ChatId) -> WorkspaceId {
        WorkspaceId {
            account: self.account.clone(),
            gateway: self.gateway.clone(),
            subject: self.subject.clone(),
            chat: Chat::new(Some(chat), self.user.as_ref()),
        }
    }

    /// An account that is deleted and made again does not inherit the old one's links.
    pub fn links(&self, shared: &Shared, account: &Account, chat: &str) -> Links {
        let encoded = postcard::to_vec(self).expect("names and numbers encode");
        let claims = BASE64_URL_SAFE_NO_PAD.encode(encoded);
        let mut key = blake3::Hasher::new_keyed(&shared.link_secret);
        key.update(&account.incarnation.0.to_be_bytes());
        key.update(claims.as_bytes()).update(b".").update(chat.as_bytes());
        Links { site: shared.site.link(""), chat: chat.into(), claims, key: key.finalize().into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_works_through_its_last_day_and_no_longer() {
        let until = |last_day| Claims {
            account: "a".parse().unwrap(),
            gateway: "g".parse().unwrap(),
            subject: "s".parse().unwrap(),
            user: None,
            key: None,
            last_day,
        };
        assert!(!until(today() + 1).has_expired());
        assert!(until(today() - 1).has_expired());
    }
}

//! Keys, which let a caller use a gateway, and tokens, which let a tenant manage its account.

use serde::{Deserialize, Serialize};
use tollgate_model::{AccountId, Caller, Cap, GatewayId, KeyId, Timestamp};
use utoipa::ToSchema;

use super::GatewayDefinition;
use crate::edit::Edit;
use crate::holdings::Record;
use crate::settings::check_cap;
use crate::snapshot::SecretHash;
use crate::update::to_json;
use crate::{Catalog, Error, Secret, Update, mint_secret, parse};

const MAX_LABEL_BYTES: usize = 256;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KeySettings {
    /// Who calls with it. The key's own id when omitted.
    pub subject: Option<Caller>,
    pub cap: Option<Cap>,
    /// Makes `X-User-Email` the caller.
    pub delegates: bool,
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Key {
    pub id: KeyId,
    pub account: AccountId,
    pub gateway: GatewayId,
    pub subject: Caller,
    pub cap: Option<Cap>,
    pub delegates: bool,
    pub expires_at: Option<Timestamp>,
    pub created_at: Timestamp,
    pub(crate) hash: SecretHash,
}

impl Key {
    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    pub fn settings(&self) -> KeySettings {
        let Self { cap, delegates, expires_at, .. } = *self;
        KeySettings { subject: Some(self.subject.clone()), cap, delegates, expires_at }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TokenSettings {
    /// Says what it is for.
    pub label: String,
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Token {
    pub id: KeyId,
    pub account: AccountId,
    pub settings: TokenSettings,
    pub created_at: Timestamp,
    pub(crate) hash: SecretHash,
}

impl Token {
    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.settings.expires_at.is_some_and(|end| end <= now)
    }
}

/// Ids sort by the time that they were minted, so lists do too.
pub(super) fn mint_id(prefix: &str) -> KeyId {
    let id = format!("{prefix}_{:011x}{:012x}", Timestamp::now().0, rand::random::<u64>() >> 16);
    id.parse().expect("a valid id")
}

impl<'a> Edit<'a> {
    pub(super) fn put_key(
        &mut self,
        (account, gateway, id): (&AccountId, &GatewayId, KeyId),
        hash: SecretHash,
        settings: &KeySettings,
    ) -> Result<Key, Error> {
        check_cap("cap", settings.cap)?;
        let old = self.read::<Key>(account.as_str(), id.as_str());
        let key = Key {
            account: account.clone(),
            gateway: gateway.clone(),
            subject: settings
                .subject
                .clone()
                .unwrap_or_else(|| id.as_str().parse().expect("an id is a valid subject")),
            cap: settings.cap,
            delegates: settings.delegates,
            expires_at: settings.expires_at,
            created_at: old.map_or_else(Timestamp::now, |old| old.created_at),
            hash,
            id,
        };
        self.put(account.as_str(), key.id.as_str(), &key)?;
        Ok(key)
    }

    pub(super) fn mint_key(
        &mut self,
        account: &AccountId,
        gateway: &GatewayId,
        settings: &KeySettings,
    ) -> Result<(Key, Secret), Error> {
        let secret = mint_secret("tgk_");
        let hash = self.snapshot.hash(secret.expose());
        Ok((self.put_key((account, gateway, mint_id("key")), hash, settings)?, secret))
    }

    fn key_of(
        &mut self,
        account: &AccountId,
        gateway: &GatewayId,
        id: &KeyId,
    ) -> Result<&'a Key, Error> {
        self.account(account.as_str())?;
        let key =
            self.read::<Key>(account.as_str(), id.as_str()).filter(|key| key.gateway == *gateway);
        key.map(|key| &**key).ok_or_else(|| Error::not_found(Key::KIND, id))
    }
}

impl Catalog {
    /// The secret is not stored, so this is the only time that it can be had.
    pub async fn create_key(
        &self,
        account: &AccountId,
        gateway: &GatewayId,
        settings: &KeySettings,
    ) -> Result<(Key, Secret), Error> {
        self.edit(|edit| {
            edit.account(account.as_str())?;
            edit.require::<GatewayDefinition>(account.as_str(), gateway.as_str())?;
            edit.mint_key(account, gateway, settings)
        })
        .await
    }

    /// The secret stays the same.
    pub async fn update_key(
        &self,
        account: &AccountId,
        gateway: &GatewayId,
        id: &KeyId,
        update: &Update,
    ) -> Result<Key, Error> {
        self.edit(|edit| {
            let old = edit.key_of(account, gateway, id)?;
            let settings =
                parse(&update.apply(Some(to_json(&old.settings()))).unwrap_or_default())?;
            edit.put_key((account, gateway, id.clone()), old.hash, &settings)
        })
        .await
    }

    pub async fn revoke_key(
        &self,
        account: &AccountId,
        gateway: &GatewayId,
        id: &KeyId,
    ) -> Result<(), Error> {
        self.edit(|edit| {
            edit.key_of(account, gateway, id)?;
            edit.delete::<Key>(account.as_str(), id.as_str());
            Ok(())
        })
        .await
    }

    /// The secret is not stored, so this is the only time that it can be had.
    pub async fn create_token(
        &self,
        account: &AccountId,
        settings: &TokenSettings,
    ) -> Result<(Token, Secret), Error> {
        if settings.label.len() > MAX_LABEL_BYTES {
            return Err(Error::invalid(
                "label",
                format_args!("may have {MAX_LABEL_BYTES} bytes at most"),
            ));
        }
        self.edit(|edit| {
            edit.account(account.as_str())?;
            let secret = mint_secret("tgt_");
            let token = Token {
                id: mint_id("tok"),
                account: account.clone(),
                settings: settings.clone(),
                created_at: Timestamp::now(),
                hash: edit.snapshot.hash(secret.expose()),
            };
            edit.put(account.as_str(), token.id.as_str(), &token)?;
            Ok((token, secret))
        })
        .await
    }

    pub async fn revoke_token(&self, account: &AccountId, id: &KeyId) -> Result<(), Error> {
        self.edit(|edit| {
            edit.account(account.as_str())?;
            edit.require::<Token>(account.as_str(), id.as_str())?;
            edit.delete::<Token>(account.as_str(), id.as_str());
            Ok(())
        })
        .await
    }
}

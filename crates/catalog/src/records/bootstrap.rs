//! A deployment's first start. Each step is one commit, and the next start carries on after a crash.

use serde::{Deserialize, Serialize};
use serde_json::{Map, json};
use tollgate_model::{AccountId, GatewayId, KeyId};

use super::GatewayDefinition;
use crate::holdings::{ONLY, SHARED};
use crate::{Account, BUILTIN_CAPABILITIES, Catalog, Error, Key, KeySettings, Secret, Update};

/// The name of the first account, of its gateway, and of its keys' subject.
const DEFAULT: &str = "default";
/// The id of the key that `MCP_API_KEY` sets.
const ENVIRONMENT_KEY: &str = "mcp-api-key";

/// How far the first start got. It is always there, so a wrong secret key always fails on it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Deployment {
    Empty,
    Unfunded,
    Ready,
}

fn defaults() -> (AccountId, GatewayId) {
    (DEFAULT.parse().expect("a valid name"), DEFAULT.parse().expect("a valid name"))
}

fn default_key(delegates: bool) -> KeySettings {
    KeySettings { subject: DEFAULT.parse().ok(), delegates, ..KeySettings::default() }
}

impl Catalog {
    pub(crate) async fn claim_store(&self) -> Result<(), Error> {
        self.edit(|edit| match edit.read::<Deployment>(SHARED, ONLY) {
            Some(_) => Ok(()),
            None => edit.put(SHARED, ONLY, &Deployment::Empty),
        })
        .await
    }

    /// Creates the account `default` and its gateway in an empty catalog. Until
    /// [`Self::finish_bootstrap`], it gives that account, for the caller to fund.
    pub async fn begin_bootstrap(&self) -> Result<Option<AccountId>, Error> {
        let (account, gateway) = defaults();
        self.edit(|edit| {
            match **edit.require::<Deployment>(SHARED, ONLY)? {
                Deployment::Empty if edit.snapshot.owners.len() == 1 => {}
                Deployment::Unfunded => return Ok(Some(account.clone())),
                Deployment::Empty | Deployment::Ready => return Ok(None),
            }
            let settings = Map::from_iter([
                ("capabilities".into(), json!(BUILTIN_CAPABILITIES)),
                ("sandbox".into(), json!({"network": ["*"]})),
            ]);
            edit.put(DEFAULT, ONLY, &Account::new(account.clone()))?;
            edit.put_gateway(&account, &gateway, &Update::Replace(settings))?;
            edit.put(SHARED, ONLY, &Deployment::Unfunded)?;
            Ok(Some(account.clone()))
        })
        .await
    }

    /// Mints the first key.
    pub async fn finish_bootstrap(&self) -> Result<Secret, Error> {
        let (account, gateway) = defaults();
        self.edit(|edit| {
            edit.account(DEFAULT)?;
            edit.put(SHARED, ONLY, &Deployment::Ready)?;
            Ok(edit.mint_key(&account, &gateway, &default_key(false))?.1)
        })
        .await
    }

    /// Makes `secret` a delegating key of the default gateway, and revokes the one before it.
    pub async fn set_environment_key(&self, secret: Option<&str>) -> Result<(), Error> {
        let (account, gateway) = defaults();
        let id: KeyId = ENVIRONMENT_KEY.parse().expect("a valid id");
        self.edit(|edit| {
            let old = edit.read::<Key>(DEFAULT, ENVIRONMENT_KEY);
            let Some(secret) = secret.map(str::trim).filter(|secret| !secret.is_empty()) else {
                if old.is_some() {
                    edit.delete::<Key>(DEFAULT, ENVIRONMENT_KEY);
                }
                return Ok(());
            };
            let hash = edit.snapshot.hash(secret);
            if old.is_some_and(|old| old.hash == hash) {
                return Ok(());
            }
            edit.account(DEFAULT)?;
            edit.require::<GatewayDefinition>(DEFAULT, DEFAULT)?;
            // One secret names one key, and people do set the variable to a key that they were given.
            if let Some(same) = edit.snapshot.keys.get(&hash) {
                edit.delete::<Key>(same.account.as_str(), same.id.as_str());
            }
            let settings = KeySettings { cap: old.and_then(|old| old.cap), ..default_key(true) };
            edit.put_key((&account, &gateway, id.clone()), hash, &settings).map(drop)
        })
        .await
    }
}

//! What one owner has, as a table for each kind of record. The tables are persistent maps, so a
//! new snapshot shares all that did not change with the one before it.

use std::sync::Arc;

use imbl::OrdMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tollgate_model::AccountId;
use tollgate_store::{Document, StoreError, Version};

use crate::records::{Deployment, GatewayDefinition};
use crate::vault::Vault;
use crate::{
    Account, Connector, Credential, Error, Gateway, Key, Plan, Plugin, Skill, Token, Webhook,
};

/// No account can have this name.
pub(crate) const SHARED: &str = "*";

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Owner {
    Account(AccountId),
    /// The operator's, for any gateway to name.
    Shared,
}

impl Owner {
    pub fn as_str(&self) -> &str {
        self.account().map_or(SHARED, AccountId::as_str)
    }

    pub fn account(&self) -> Option<&AccountId> {
        match self {
            Self::Account(account) => Some(account),
            Self::Shared => None,
        }
    }
}

pub struct Row<T> {
    pub(crate) version: Version,
    pub(crate) record: Arc<T>,
    pub(crate) stored_bytes: usize,
}

impl<T> Clone for Row<T> {
    fn clone(&self) -> Self {
        Self { record: Arc::clone(&self.record), ..*self }
    }
}

pub type Table<T> = OrdMap<Box<str>, Row<T>>;

/// A kind of thing in the catalog. Each is stored at `{owner}/{KIND}/{name}`.
pub trait Record: Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: &str;
    /// How many one owner may have.
    const LIMIT: usize;

    #[doc(hidden)]
    fn table(holdings: &Holdings) -> &Table<Self>;
}

/// The name of a record that an owner has only one of.
pub(crate) const ONLY: &str = "";

pub(crate) fn address(owner: &str, kind: &str, name: &str) -> String {
    format!("{owner}/{kind}/{name}")
}

macro_rules! tables {
    ($($table:ident: $record:ty = $kind:literal, at most $limit:literal;)*) => {
        #[derive(Clone, Default)]
        pub struct Holdings {
            $(pub(crate) $table: Table<$record>,)*
            /// Made from `definitions`, plans and capabilities.
            pub(crate) gateways: OrdMap<Box<str>, Arc<Gateway>>,
        }

        $(impl Record for $record {
            const KIND: &str = $kind;
            const LIMIT: usize = $limit;

            fn table(holdings: &Holdings) -> &Table<Self> {
                &holdings.$table
            }
        })*

        impl Holdings {
            /// Takes in a stored record, or its deletion.
            pub(crate) fn load(&mut self, kind: &str, name: &str, document: Option<&Document>, vault: &Vault) -> Result<(), Error> {
                match kind {
                    $($kind => load(&mut self.$table, name, document, vault),)*
                    _ => Err(StoreError::Corrupt(format!("a record of the unknown kind {kind}")).into()),
                }
            }

            /// The kind and name of every record.
            pub(crate) fn contents(&self) -> impl Iterator<Item = (&'static str, &str)> {
                std::iter::empty()$(.chain(self.$table.keys().map(|name| ($kind, &**name))))*
            }
        }
    };
}

tables! {
    account: Account = "account", at most 1;
    connectors: Connector = "connector", at most 1_000;
    credentials: Credential = "credential", at most 100_000;
    definitions: GatewayDefinition = "gateway", at most 10_000;
    deployment: Deployment = "deployment", at most 1;
    keys: Key = "key", at most 100_000;
    plans: Plan = "plan", at most 10_000;
    plugins: Plugin = "plugin", at most 1_000;
    skills: Skill = "skill", at most 100;
    tokens: Token = "token", at most 1_000;
    webhooks: Webhook = "webhook", at most 20;
}

fn load<T: Record>(
    table: &mut Table<T>,
    name: &str,
    document: Option<&Document>,
    vault: &Vault,
) -> Result<(), Error> {
    match document {
        None => drop(table.remove(name)),
        Some(document) if table.get(name).is_some_and(|row| row.version == document.version) => {}
        Some(document) => {
            let (record, stored_bytes) = (Arc::new(vault.decode(document)?), document.value.len());
            let row = Row { version: document.version, record, stored_bytes };
            table.insert(name.into(), row);
        }
    }
    Ok(())
}

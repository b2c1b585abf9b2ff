//! Accounts. Deleting one takes two commits, and between them its owner's other stores are
//! cleared; the account stays marked as closing, so that work cut short by a crash is found again.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tollgate_model::{AccountId, Timestamp};
use tollgate_store::Change;

use crate::catalog::RECORDS;
use crate::edit::BLOBS;
use crate::holdings::{ONLY, Record};
use crate::update::to_json;
use crate::{AccountSettings, Catalog, Error, Update, parse};

/// Tells an account from an earlier one of the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Incarnation(pub u64);

impl fmt::Display for Incarnation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Account {
    pub name: AccountId,
    pub incarnation: Incarnation,
    pub settings: AccountSettings,
    pub created_at: Timestamp,
    pub(crate) closing: bool,
}

impl Account {
    pub(super) fn new(name: AccountId) -> Self {
        Self {
            name,
            incarnation: Incarnation(rand::random()),
            settings: AccountSettings::default(),
            created_at: Timestamp::now(),
            closing: false,
        }
    }
}

impl Catalog {
    pub async fn write_account(&self, name: &AccountId, update: &Update) -> Result<Account, Error> {
        self.edit(|edit| {
            let old = edit.read::<Account>(name.as_str(), ONLY);
            if old.is_some_and(|old| old.closing) {
                return Err(Error::Conflict(format!(
                    "the account {name} is being deleted; try again shortly"
                )));
            }
            let fields = update.apply(old.map(|old| to_json(&old.settings)));
            let settings: AccountSettings =
                parse(&fields.ok_or_else(|| Error::not_found(Account::KIND, name))?)?;
            settings.check()?;
            let base = old.map_or_else(|| Account::new(name.clone()), |old| Account::clone(old));
            let account = Account { settings, ..base };
            edit.put(name.as_str(), ONLY, &account)?;
            Ok(account)
        })
        .await
    }

    /// Hides the account and all that it has, for good. It may be repeated.
    pub async fn close_account(&self, name: &AccountId) -> Result<Arc<Account>, Error> {
        self.edit(|edit| {
            let old = edit
                .read::<Account>(name.as_str(), ONLY)
                .ok_or_else(|| Error::not_found(Account::KIND, name))?;
            if !old.closing {
                edit.put(name.as_str(), ONLY, &Account { closing: true, ..Account::clone(old) })?;
            }
            Ok(Arc::clone(old))
        })
        .await
    }

    /// Deletes a closed account's records and uploads, which frees its name.
    pub async fn erase_account(&self, account: &Account) -> Result<(), Error> {
        let name = account.name.as_str();
        self.edit(|edit| {
            let stored = edit.read::<Account>(name, ONLY);
            if !stored
                .is_some_and(|stored| stored.closing && stored.incarnation == account.incarnation)
            {
                return Ok(());
            }
            let snapshot = edit.snapshot;
            let holdings = &snapshot.owners[name];
            let plugins = holdings.plugins.values().flat_map(|row| &row.record.versions);
            let skills = holdings.skills.values().map(|row| row.record.blob_key());
            for key in plugins.map(|version| version.blob_key()).chain(skills) {
                edit.also(Change::delete(BLOBS, key));
            }
            snapshot
                .addresses(name)
                .for_each(|address| edit.also(Change::delete(RECORDS, address)));
            Ok(())
        })
        .await
    }
}

//! One caller's own credential for a connector.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use tollgate_model::{AccountId, Caller, CapabilityName, GatewayId, Timestamp};

use super::GatewayDefinition;
use crate::edit::Edit;
use crate::holdings::Record;
use crate::settings::check_headers;
use crate::{Catalog, Connector, Error, Owner, Secret, Snapshot};

/// Whose credential is meant. The gateway is a part of it, because two gateways can take their
/// callers' names from different issuers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub account: AccountId,
    pub gateway: GatewayId,
    pub connector: CapabilityName,
    pub caller: Caller,
}

impl Holder {
    pub(crate) fn name(&self) -> String {
        format!("{}/{}/{}", self.gateway, self.connector, self.caller)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Credential {
    pub holder: Holder,
    pub headers: BTreeMap<String, Secret>,
    pub expires_at: Option<Timestamp>,
    pub updated_at: Timestamp,
    /// It is sent nowhere but where the connector went when it was given.
    pub(crate) binding: (Owner, u64),
    pub(crate) renewal: Option<Renewal>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Renewal {
    pub(crate) refresh_token: Secret,
    /// When the next node may try. The one that tries moves this on first, so only one does.
    pub(crate) due: Timestamp,
}

impl Credential {
    pub(crate) fn new(
        holder: Holder,
        connector: &Connector,
        headers: BTreeMap<String, Secret>,
    ) -> Self {
        Self {
            holder,
            headers,
            expires_at: None,
            updated_at: Timestamp::now(),
            binding: connector.binding(),
            renewal: None,
        }
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    pub(crate) fn header_map(&self) -> HeaderMap {
        let header = |(name, value): (&String, &Secret)| {
            let mut value = HeaderValue::try_from(value.expose()).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        self.headers.iter().filter_map(header).collect()
    }
}

impl Snapshot {
    pub fn credential(&self, holder: &Holder) -> Option<&Arc<Credential>> {
        self.find(holder.account.as_str(), &holder.name())
    }
}

impl<'a> Edit<'a> {
    /// The connector that `holder` would have a credential for.
    pub(crate) fn connector_of(&mut self, holder: &Holder) -> Result<&'a Connector, Error> {
        let (account, name) = (holder.account.as_str(), holder.connector.as_str());
        self.account(account)?;
        self.require::<GatewayDefinition>(account, holder.gateway.as_str())?;
        let owner =
            self.snapshot.connector(account, name).map_or(account, |found| found.owner.as_str());
        let connector = self.require::<Connector>(owner, name)?;
        if !connector.is_per_caller() {
            return Err(Error::Conflict(format!(
                r#"the connector {name} needs "auth": {{"type": "per_caller"}} first"#
            )));
        }
        Ok(connector)
    }

    pub(crate) fn put_credential(&mut self, credential: &Credential) -> Result<(), Error> {
        check_headers("headers", &credential.headers)?;
        self.put(credential.holder.account.as_str(), &credential.holder.name(), credential)
    }

    pub(super) fn delete_credentials(
        &mut self,
        owner: &Owner,
        doomed: impl Fn(&Credential) -> bool,
    ) {
        let snapshot = self.snapshot;
        let accounts: Vec<&str> = match owner {
            Owner::Account(account) => vec![account.as_str()],
            Owner::Shared => snapshot.owners.keys().map(|name| &**name).collect(),
        };
        for account in accounts {
            for (name, _) in
                snapshot.rows::<Credential>(account, None).filter(|(_, held)| doomed(held))
            {
                self.delete::<Credential>(account, name);
            }
        }
    }
}

impl Catalog {
    pub async fn put_credential(
        &self,
        holder: &Holder,
        headers: &BTreeMap<String, Secret>,
        expires_at: Option<Timestamp>,
    ) -> Result<Credential, Error> {
        if headers.is_empty() {
            return Err(Error::invalid("headers", "must have a header, such as Authorization"));
        }
        self.edit(|edit| {
            let connector = edit.connector_of(holder)?;
            let credential = Credential {
                expires_at,
                ..Credential::new(holder.clone(), connector, headers.clone())
            };
            edit.put_credential(&credential)?;
            Ok(credential)
        })
        .await
    }

    pub async fn delete_credential(&self, holder: &Holder) -> Result<(), Error> {
        let (account, name) = (holder.account.as_str(), holder.name());
        self.edit(|edit| {
            edit.read::<Credential>(account, &name)
                .ok_or_else(|| Error::not_found(Credential::KIND, &holder.caller))?;
            edit.delete::<Credential>(account, &name);
            Ok(())
        })
        .await
    }
}

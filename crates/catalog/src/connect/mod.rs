//! Callers' own credentials on the way of a call: finding one, renewing it, and sending a caller
//! who has none to get one.

mod renewal;
mod sign_in;
mod token;

use std::sync::Arc;

use http::HeaderMap;
use tollgate_egress::Egress;
use tollgate_model::{AccountId, Caller, GatewayId, Timestamp};
use url::Url;

pub use self::sign_in::Invitation;
use crate::{Catalog, Connector, Credential, Error, Holder};

pub enum CallerCredential {
    /// To add to this caller's requests.
    Headers(HeaderMap),
    /// The caller has none, and a person can give one at this address.
    Connect(Url),
}

#[derive(Clone)]
pub struct Connections {
    catalog: Catalog,
    egress: Egress,
    public_url: Arc<Url>,
}

impl Connections {
    pub fn new(catalog: Catalog, egress: Egress, public_url: Url) -> Self {
        Self { catalog, egress, public_url: Arc::new(public_url) }
    }

    /// For a connector that [`Connector::is_per_caller`], and a caller who is not anonymous.
    pub async fn credential_for(
        &self,
        connector: &Connector,
        account: &AccountId,
        gateway: &GatewayId,
        caller: &Caller,
    ) -> Result<CallerCredential, Error> {
        let holder = Holder {
            account: account.clone(),
            gateway: gateway.clone(),
            connector: connector.name.clone(),
            caller: caller.clone(),
        };
        let mut changes = self.catalog.changes();
        let mut caught_up = false;
        loop {
            let now = Timestamp::now();
            let Some(credential) = self.usable(&holder, connector) else {
                // The caller may have connected through another node a moment ago.
                if std::mem::replace(&mut caught_up, true) {
                    return Ok(CallerCredential::Connect(self.invite(holder, connector)));
                }
                self.catalog.refresh().await?;
                continue;
            };
            let due = credential.renewal.as_ref().map(|renewal| renewal.due);
            let renewing = due.is_some_and(|due| due <= now).then(|| self.renew(&holder));
            match (credential.is_expired(now), renewing) {
                (false, _) => return Ok(CallerCredential::Headers(credential.header_map())),
                (true, Some(renewing)) => {
                    renewing.await.map_err(|error| Error::SignIn(error.to_string()))??
                }
                // Another call is renewing it, here or on another node.
                (true, None) => drop(
                    tokio::time::timeout(due.unwrap_or(now).since(now), changes.changed()).await,
                ),
            }
        }
    }

    /// The holder's credential, if it serves now or can be renewed.
    fn usable(&self, holder: &Holder, connector: &Connector) -> Option<Arc<Credential>> {
        let credential = self.catalog.snapshot().credential(holder).cloned()?;
        let alive = credential.renewal.is_some() || !credential.is_expired(Timestamp::now());
        (alive && credential.binding == connector.binding()).then_some(credential)
    }
}

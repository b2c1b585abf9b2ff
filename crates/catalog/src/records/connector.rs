//! Connectors. Writing one takes three steps, since its upstream is inspected in between:
//! draft, inspect, store. Until the last step the connector before it keeps serving.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use tollgate_connector::{Auth, AuthorizationCode, Definition, Inspection};
use tollgate_model::{CapabilityName, Timestamp};
use url::Url;

use crate::edit::Edit;
use crate::holdings::Record;
use crate::secret::restore_secrets;
use crate::toolbox::{Arrivals, Offer, Offers};
use crate::update::to_json;
use crate::{Author, Catalog, Error, Owner, Update, parse};

#[derive(Clone, Serialize, Deserialize)]
pub struct Connector {
    pub owner: Owner,
    pub name: CapabilityName,
    /// Who chose where it sends requests, which decides what it may reach.
    pub author: Author,
    /// Who wrote it last.
    pub manager: Author,
    /// Grows with each change of the definition, also across deleting and creating it again.
    pub revision: u64,
    pub definition: Arc<Definition>,
    pub inspection: Arc<Inspection>,
    pub created_at: Timestamp,
    /// The revision that last changed where requests go. Callers' credentials are bound to it.
    destination: u64,
    arrivals: Arrivals,
    #[serde(skip)]
    offers: OnceLock<Offers>,
}

impl Connector {
    /// Whether each caller needs a credential of their own.
    pub fn is_per_caller(&self) -> bool {
        matches!(self.definition.auth(), Some(Auth::PerCaller { .. }))
    }

    /// The definition with no secrets, and without the text of an API's description.
    pub fn abridged(&self) -> Definition {
        let mut shown = self.definition.redacted();
        if let Definition::Openapi(api) = &mut shown {
            api.spec = "[omitted]".into();
        }
        shown
    }

    pub(crate) fn oauth(&self) -> Option<&AuthorizationCode> {
        match self.definition.auth()? {
            Auth::PerCaller { oauth } => oauth.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn binding(&self) -> (Owner, u64) {
        (self.owner.clone(), self.destination)
    }

    pub(crate) fn prefix(&self) -> &str {
        self.definition.prefix().unwrap_or(self.name.as_str())
    }

    pub(crate) fn offers(&self) -> &Offers {
        self.offers.get_or_init(|| Offer::all(&self.inspection.tools, &self.arrivals))
    }

    fn inspected(&self, inspection: &Arc<Inspection>) -> Self {
        let arrivals =
            self.arrivals.updated(inspection.tools.iter().map(|tool| tool.spec.name.as_str()));
        Self {
            inspection: Arc::clone(inspection),
            arrivals,
            offers: OnceLock::new(),
            ..self.clone()
        }
    }
}

/// A connector that is checked, and waits for its inspection.
pub struct Draft {
    pub connector: Connector,
    /// The revision that it was merged with or took secrets from.
    built_on: Option<u64>,
}

/// What says where a definition's calls go.
fn upstream(definition: &Definition) -> impl PartialEq {
    let address = match definition {
        Definition::Mcp(mcp) => vec![mcp.url.as_str().to_owned()],
        Definition::Stdio(stdio) => [stdio.argv(), stdio.network.clone()].concat(),
        Definition::Openapi(api) => {
            vec![api.base_url.as_ref().map_or(api.spec.as_str(), |url| url.as_str()).to_owned()]
        }
    };
    (definition.kind(), address)
}

/// Where it gets access tokens.
fn issuer(definition: &Definition) -> Option<&Url> {
    match definition.auth() {
        Some(Auth::OauthClientCredentials { token_url, .. }) => Some(token_url),
        Some(Auth::PerCaller { oauth }) => oauth.as_ref().map(|oauth| &oauth.token_url),
        Some(Auth::Basic { .. }) | None => None,
    }
}

/// An upstream may list its tools in another order each time, and that is no change.
fn sorted(mut inspection: Inspection) -> Arc<Inspection> {
    inspection.tools.sort_by(|one, other| one.spec.name.cmp(&other.spec.name));
    Arc::new(inspection)
}

impl Edit<'_> {
    fn forget_callers(&mut self, connector: &Connector) {
        let Connector { owner, name, .. } = connector;
        self.delete_credentials(owner, |held| {
            held.holder.connector == *name && held.binding.0 == *owner
        });
    }
}

impl Catalog {
    pub async fn draft_connector(
        &self,
        (owner, name): (&Owner, &CapabilityName),
        writer: Author,
        update: &Update,
    ) -> Result<Draft, Error> {
        self.edit(|edit| {
            let old = edit.claim_capability::<Connector>(owner, name, writer)?;
            let stored = old.map(|old| to_json(&old.definition));
            let mut given = update
                .apply(stored.clone())
                .ok_or_else(|| Error::not_found(Connector::KIND, name))?;
            if let (Some(old), Some(stored)) = (old, &stored) {
                restore_secrets(&mut given, &to_json(&old.abridged()), stored);
            }
            let definition: Definition = parse(&given)?;
            definition.validate().map_err(|error| Error::invalid(&error.field, error.rule))?;

            let now = Timestamp::now();
            let revision = match old {
                Some(old) if *old.definition == definition => old.revision,
                _ => old.map_or(0, |old| old.revision + 1).max(now.0),
            };
            let same_upstream =
                old.is_some_and(|old| upstream(&old.definition) == upstream(&definition));
            let same_issuer = old.is_some_and(|old| issuer(&old.definition) == issuer(&definition));
            let unmoved = old.filter(|_| same_upstream && same_issuer);
            // An operator who adjusts a tenant's connector does not vouch for the tenant's addresses.
            let inherited =
                old.filter(|_| same_upstream || same_issuer && issuer(&definition).is_some());
            let connector = Connector {
                owner: owner.clone(),
                name: name.clone(),
                author: inherited.map_or(writer, |old| old.author),
                manager: writer,
                revision,
                definition: Arc::new(definition),
                inspection: Arc::default(),
                created_at: old.map_or(now, |old| old.created_at),
                destination: unmoved.map_or(revision, |old| old.destination),
                arrivals: old.map(|old| old.arrivals.clone()).unwrap_or_default(),
                offers: OnceLock::new(),
            };
            Ok(Draft { connector, built_on: old.map(|old| old.revision) })
        })
        .await
    }

    /// Refused if someone else gave the connector another definition since the draft was made.
    pub async fn store_connector(
        &self,
        draft: Draft,
        inspection: Inspection,
    ) -> Result<Connector, Error> {
        let new = draft.connector.inspected(&sorted(inspection));
        let Connector { owner, name, .. } = &new;
        self.edit(|edit| {
            let old = edit.claim_capability::<Connector>(owner, name, new.manager)?;
            if old.map(|old| old.revision) != draft.built_on && old.is_none_or(|old| old.definition != new.definition) {
                return Err(Error::Conflict(format!("the connector {name} changed while it was being inspected; send the request again")));
            }
            if let Some(old) = old.filter(|old| old.destination != new.destination) {
                edit.forget_callers(old);
            }
            edit.put(owner.as_str(), name.as_str(), &new)
        })
        .await?;
        Ok(new)
    }

    /// Records what `connector`'s upstream offers now. Nothing is written if that is no news, or
    /// if the connector has been replaced.
    pub async fn store_inspection(
        &self,
        connector: &Connector,
        inspection: Inspection,
    ) -> Result<(), Error> {
        let inspection = sorted(inspection);
        let (owner, name) = (connector.owner.as_str(), connector.name.as_str());
        self.edit(|edit| match edit.read::<Connector>(owner, name) {
            Some(old) if old.revision == connector.revision && old.inspection != inspection => {
                edit.put(owner, name, &old.inspected(&inspection))
            }
            _ => Ok(()),
        })
        .await
    }

    pub async fn delete_connector(
        &self,
        (owner, name): (&Owner, &CapabilityName),
        writer: Author,
    ) -> Result<(), Error> {
        self.edit(|edit| {
            let old = edit.managed::<Connector>(owner, name, writer)?;
            edit.forget_callers(old);
            edit.delete::<Connector>(owner.as_str(), name.as_str());
            Ok(())
        })
        .await
    }
}

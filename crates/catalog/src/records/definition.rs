//! Gateways and plans as they were written. Only the top-level fields that were given are stored:
//! each of them replaces the plan's whole field, so a plan can never make a follower invalid.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tollgate_model::{AccountId, CapabilityName, GatewayId, Timestamp};

use crate::edit::Edit;
use crate::holdings::{Record, SHARED};
use crate::secret::restore_secrets;
use crate::toolbox::Arrivals;
use crate::update::to_json;
use crate::{Catalog, Error, Gateway, GatewaySettings, Key, Owner, Update, parse};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Written {
    pub(crate) fields: Map<String, Value>,
    pub(crate) arrivals: Arrivals,
}

impl Written {
    /// `update` applied to `old`, which gave the settings `before`.
    fn new(
        update: &Update,
        old: Option<&Self>,
        before: Option<&GatewaySettings>,
    ) -> Result<Self, Error> {
        let (shown, before) = (to_json(&before.map(GatewaySettings::redacted)), to_json(&before));
        let mut base = old.map(|old| old.fields.clone()).unwrap_or_default();
        if let Update::Merge(patch) = update {
            // A patch of part of a field starts from the field that was in force.
            for field in patch.keys().filter(|field| before[field].is_object()) {
                base.entry(field).or_insert_with(|| before[field].clone());
            }
        }
        let mut given = update.apply(Some(base.into())).unwrap_or_default();
        restore_secrets(&mut given, &shown, &before);
        let settings: GatewaySettings = parse(&given)?;
        settings.check()?;

        let Value::Object(mut fields) = to_json(&settings) else {
            unreachable!("settings are an object")
        };
        fields.retain(|field, _| given.get(field).is_some());
        let names = settings.capabilities.iter().map(CapabilityName::as_str);
        Ok(Self {
            fields,
            arrivals: old.map_or(&Arrivals::default(), |old| &old.arrivals).updated(names),
        })
    }

    pub(crate) fn over(&self, plan: Option<&Plan>) -> Result<Arc<GatewaySettings>, Error> {
        match plan {
            Some(plan) if self.fields.is_empty() => plan.settings(),
            _ => {
                let inherited = plan.iter().flat_map(|plan| plan.written.fields.clone());
                parse(&inherited.chain(self.fields.clone()).collect()).map(Arc::new)
            }
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GatewayDefinition {
    pub(crate) account: AccountId,
    pub(crate) name: GatewayId,
    pub(crate) plan: Option<GatewayId>,
    pub(crate) written: Written,
    pub(crate) created_at: Timestamp,
}

/// Settings that many gateways follow.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub name: GatewayId,
    pub created_at: Timestamp,
    pub(crate) written: Written,
    #[serde(skip)]
    settings: OnceLock<Result<Arc<GatewaySettings>, Error>>,
}

impl Plan {
    pub fn settings(&self) -> Result<Arc<GatewaySettings>, Error> {
        self.settings.get_or_init(|| self.written.over(None)).clone()
    }
}

/// Splits off a request's `plan`: the one to follow afterwards, and the rest of the request.
fn take_plan(
    update: &Update,
    followed: Option<&GatewayId>,
) -> Result<(Option<GatewayId>, Update), Error> {
    let mut rest = update.clone();
    let (fields, unchanged) = match &mut rest {
        Update::Replace(fields) => (fields, None),
        Update::Merge(fields) => (fields, followed.cloned()),
    };
    let plan = fields.shift_remove("plan").map_or(Ok(unchanged), serde_json::from_value);
    Ok((plan.map_err(|error| Error::invalid("plan", error))?, rest))
}

impl Edit<'_> {
    pub(super) fn put_gateway(
        &mut self,
        account: &AccountId,
        name: &GatewayId,
        update: &Update,
    ) -> Result<(), Error> {
        let old = self.read::<GatewayDefinition>(account.as_str(), name.as_str());
        if old.is_none() {
            if matches!(update, Update::Merge(_)) {
                return Err(Error::not_found(GatewayDefinition::KIND, name));
            }
            // A key minted while an earlier gateway of this name was being deleted must stay dead.
            self.clear_gateway(account, name);
        }
        let (plan, update) = take_plan(update, old.and_then(|old| old.plan.as_ref()))?;
        if let Some(plan) = &plan {
            self.require::<Plan>(SHARED, plan.as_str())
                .map_err(|error| Error::invalid("plan", error))?;
        }
        let before = self
            .snapshot
            .gateway(account.as_str(), name.as_str())
            .map(|gateway| &*gateway.settings);
        let definition = GatewayDefinition {
            account: account.clone(),
            name: name.clone(),
            plan,
            written: Written::new(&update, old.map(|old| &old.written), before)?,
            created_at: old.map_or_else(Timestamp::now, |old| old.created_at),
        };
        self.put(account.as_str(), name.as_str(), &definition)
    }

    fn clear_gateway(&mut self, account: &AccountId, name: &GatewayId) {
        let snapshot = self.snapshot;
        for (id, _) in
            snapshot.rows::<Key>(account.as_str(), None).filter(|(_, key)| key.gateway == *name)
        {
            self.delete::<Key>(account.as_str(), id);
        }
        self.delete_credentials(&Owner::Account(account.clone()), |held| {
            held.holder.gateway == *name
        });
    }
}

impl Catalog {
    pub async fn write_gateway(
        &self,
        account: &AccountId,
        name: &GatewayId,
        update: &Update,
    ) -> Result<Arc<Gateway>, Error> {
        self.edit(|edit| {
            edit.account(account.as_str())?;
            edit.put_gateway(account, name, update)
        })
        .await?;
        let written = self.snapshot().gateway(account.as_str(), name.as_str()).cloned();
        written.ok_or_else(|| Error::not_found(GatewayDefinition::KIND, name))
    }

    /// Its keys and its callers' credentials go with it.
    pub async fn delete_gateway(&self, account: &AccountId, name: &GatewayId) -> Result<(), Error> {
        self.edit(|edit| {
            edit.account(account.as_str())?;
            edit.require::<GatewayDefinition>(account.as_str(), name.as_str())?;
            edit.delete::<GatewayDefinition>(account.as_str(), name.as_str());
            edit.clear_gateway(account, name);
            Ok(())
        })
        .await
    }

    pub async fn write_plan(&self, name: &GatewayId, update: &Update) -> Result<Plan, Error> {
        self.edit(|edit| {
            let old = match update {
                Update::Replace(_) => edit.read::<Plan>(SHARED, name.as_str()),
                Update::Merge(_) => Some(edit.require(SHARED, name.as_str())?),
            };
            let before = old.map(|old| old.settings()).transpose()?;
            let plan = Plan {
                name: name.clone(),
                created_at: old.map_or_else(Timestamp::now, |old| old.created_at),
                written: Written::new(update, old.map(|old| &old.written), before.as_deref())?,
                settings: OnceLock::new(),
            };
            edit.put(SHARED, name.as_str(), &plan)?;
            Ok(plan)
        })
        .await
    }

    /// Refused while a gateway follows it.
    pub async fn delete_plan(&self, name: &GatewayId) -> Result<(), Error> {
        self.edit(|edit| {
            edit.require::<Plan>(SHARED, name.as_str())?;
            let snapshot = edit.snapshot;
            let mut gateways =
                snapshot.owners.keys().flat_map(|owner| snapshot.gateways(owner, None));
            if let Some(follower) = gateways.find(|gateway| gateway.plan() == Some(name)) {
                let Gateway { account, name: gateway, .. } = &**follower;
                return Err(Error::Conflict(format!(
                    "{account}/{gateway} follows the plan {name}; move it to another first"
                )));
            }
            edit.delete::<Plan>(SHARED, name.as_str());
            Ok(())
        })
        .await
    }
}

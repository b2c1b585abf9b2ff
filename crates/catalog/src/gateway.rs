//! A gateway as calls see it: its definition joined with its plan and its capabilities.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use tollgate_model::{AccountId, CapabilityName, GatewayId, Timestamp};

use crate::holdings::SHARED;
use crate::records::GatewayDefinition;
use crate::toolbox::Exposed;
use crate::{
    BUILTIN_CAPABILITIES, Connector, GatewaySettings, Plan, Plugin, Snapshot, Source, Toolbox,
};

pub struct Gateway {
    pub account: AccountId,
    pub name: GatewayId,
    /// With its plan applied.
    pub settings: Arc<GatewaySettings>,
    definition: Arc<GatewayDefinition>,
    plan: Option<Arc<Plan>>,
    capabilities: Vec<Exposed>,
    toolbox: OnceLock<Arc<Toolbox>>,
}

impl Gateway {
    /// Built on first use, and kept until the gateway or one of its capabilities changes.
    pub fn toolbox(&self) -> &Arc<Toolbox> {
        self.toolbox.get_or_init(|| Arc::new(Toolbox::new(&self.settings, &self.capabilities)))
    }

    pub fn connectors(&self) -> impl Iterator<Item = &Arc<Connector>> {
        self.capabilities.iter().filter_map(|exposed| match &exposed.source {
            Source::Connector(connector) => Some(connector),
            _ => None,
        })
    }

    /// Whether it exposes a capability of this name that exists.
    pub fn has_capability(&self, name: &str) -> bool {
        self.capabilities.iter().any(|exposed| exposed.source.capability().as_str() == name)
    }

    pub fn plan(&self) -> Option<&GatewayId> {
        self.definition.plan.as_ref()
    }

    /// Whether a top-level setting was written for this gateway itself, over its plan's.
    pub fn sets(&self, field: &str) -> bool {
        self.definition.written.fields.contains_key(field)
    }

    pub fn created_at(&self) -> Timestamp {
        self.definition.created_at
    }

    /// Gives back `old`, toolbox and all, if nothing that it was made from has changed. A gateway
    /// whose plan is gone does not serve, since it would do so without the plan's limits.
    pub(crate) fn link(
        definition: &Arc<GatewayDefinition>,
        snapshot: &Snapshot,
        old: Option<&Arc<Self>>,
    ) -> Option<Arc<Self>> {
        let plan = match &definition.plan {
            Some(name) => Some(snapshot.find::<Plan>(SHARED, name.as_str())?),
            None => None,
        };
        let old = old.filter(|old| {
            Arc::ptr_eq(&old.definition, definition)
                && old.plan.as_ref().map(Arc::as_ptr) == plan.map(Arc::as_ptr)
        });
        let settings = match old {
            Some(old) => Arc::clone(&old.settings),
            None => definition
                .written
                .over(plan.map(|plan| &**plan))
                .inspect_err(|_| tracing::error!(account = %definition.account, gateway = %definition.name, "a gateway's settings cannot be read"))
                .ok()?,
        };
        let capabilities = expose(definition, plan, &settings, snapshot);
        if let Some(old) = old.filter(|old| old.capabilities == capabilities) {
            return Some(Arc::clone(old));
        }
        Some(Arc::new(Self {
            account: definition.account.clone(),
            name: definition.name.clone(),
            settings,
            definition: Arc::clone(definition),
            plan: plan.cloned(),
            capabilities,
            toolbox: OnceLock::new(),
        }))
    }
}

fn expose(
    definition: &GatewayDefinition,
    plan: Option<&Arc<Plan>>,
    settings: &GatewaySettings,
    snapshot: &Snapshot,
) -> Vec<Exposed> {
    let account = definition.account.as_str();
    let arrivals = match plan {
        Some(plan) if !definition.written.fields.contains_key("capabilities") => {
            &plan.written.arrivals
        }
        _ => &definition.written.arrivals,
    };
    let mut unlisted = BTreeSet::new();
    if settings.all_own_capabilities {
        unlisted.extend(
            snapshot.rows::<Connector>(account, None).map(|(_, connector)| &connector.name),
        );
        unlisted.extend(snapshot.rows::<Plugin>(account, None).map(|(_, plugin)| &plugin.name));
        unlisted.retain(|name| !settings.capabilities.contains(name));
    }
    let owned_by = |owner: &str, name: &CapabilityName| match snapshot
        .find::<Connector>(owner, name.as_str())
    {
        Some(connector) => Some(Source::Connector(Arc::clone(connector))),
        None => Some(Source::Plugin(Arc::clone(
            snapshot.find::<Plugin>(owner, name.as_str())?.active(),
        ))),
    };
    let expose = |name: &CapabilityName| {
        let builtin = snapshot
            .builtins
            .iter()
            .find(|(builtin, _)| builtin == name)
            .map(|(_, offers)| Arc::clone(offers));
        let source = if builtin.is_some() || BUILTIN_CAPABILITIES.contains(&name.as_str()) {
            Source::Builtin(name.clone())
        } else {
            owned_by(account, name).or_else(|| owned_by(SHARED, name))?
        };
        Some(Exposed { source, builtin, since: arrivals.of(name.as_str()) })
    };
    settings.capabilities.iter().chain(unlisted).filter_map(expose).collect()
}

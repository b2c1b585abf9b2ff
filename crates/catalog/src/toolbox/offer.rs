//! What one capability offers. Every gateway that exposes it shares this, compiled schemas too.

use std::sync::{Arc, OnceLock};

use foldhash::HashSet;
use tollgate_model::CapabilityName;
use tollgate_tool::Tool;

use super::{Arrivals, Schema};
use crate::{Connector, PluginVersion};

/// Always valid in a gateway, and never the name of a connector or a plugin.
pub const BUILTIN_CAPABILITIES: [&str; 6] =
    ["computer", "file", "sandbox", "browser", "web", "http"];

/// The built-in tools that this deployment can run.
pub type Builtins = Vec<(CapabilityName, Vec<Tool>)>;

/// What runs a tool.
#[derive(Clone)]
pub enum Source {
    Builtin(CapabilityName),
    Connector(Arc<Connector>),
    Plugin(Arc<PluginVersion>),
}

impl Source {
    pub fn capability(&self) -> &CapabilityName {
        match self {
            Self::Builtin(name) => name,
            Self::Connector(connector) => &connector.name,
            Self::Plugin(plugin) => &plugin.name,
        }
    }

    pub(super) fn prefix(&self) -> &str {
        match self {
            Self::Builtin(name) if name.as_str() == "computer" => "",
            Self::Connector(connector) => connector.prefix(),
            _ => self.capability().as_str(),
        }
    }
}

pub(crate) struct Offer {
    pub(super) tool: Arc<Tool>,
    pub(super) since: u64,
    schema: OnceLock<Schema>,
}

pub(crate) type Offers = Arc<[Arc<Offer>]>;

impl Offer {
    /// A call names its tool, so only the first of two with the same name can be reached.
    pub(crate) fn all(tools: &[Tool], arrivals: &Arrivals) -> Offers {
        let mut seen = HashSet::default();
        let offer = |tool: &Tool| Self {
            tool: Arc::new(tool.clone()),
            since: arrivals.of(&tool.spec.name),
            schema: OnceLock::new(),
        };
        tools.iter().filter(|tool| seen.insert(&tool.spec.name)).map(offer).map(Arc::new).collect()
    }

    pub(super) fn schema(&self) -> &Schema {
        self.schema.get_or_init(|| Schema::new(self.tool.spec.input_schema.clone()))
    }
}

/// A capability as one gateway has it.
#[derive(Clone)]
pub(crate) struct Exposed {
    pub(crate) source: Source,
    /// The tools of a built-in. Connectors and plugins make theirs on first use.
    pub(crate) builtin: Option<Offers>,
    /// When the gateway took it on.
    pub(crate) since: u64,
}

impl Exposed {
    pub(crate) fn offers(&self) -> &[Arc<Offer>] {
        match &self.source {
            Source::Builtin(_) => self.builtin.as_deref().unwrap_or_default(),
            Source::Connector(connector) => connector.offers(),
            Source::Plugin(plugin) => plugin.offers(),
        }
    }
}

/// Equal when made from the very same records.
impl PartialEq for Exposed {
    fn eq(&self, other: &Self) -> bool {
        match (&self.source, &other.source) {
            (Source::Builtin(one), Source::Builtin(another)) => {
                one == another && std::ptr::eq(self.offers(), other.offers())
            }
            (Source::Connector(one), Source::Connector(another)) => Arc::ptr_eq(one, another),
            (Source::Plugin(one), Source::Plugin(another)) => Arc::ptr_eq(one, another),
            _ => false,
        }
    }
}

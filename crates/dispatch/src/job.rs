//! What a gateway asks an executor to do for a caller.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tollgate_catalog::{Connector, Secret, Source};
use tollgate_model::{
    AccountId, Caller, CapabilityName, GatewayId, KeyId, Price, RunId, WorkspaceId,
};
use tollgate_telemetry::TraceContext;
use tollgate_tool::{Arguments, Client, Tool};

/// Who a request comes from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub account: AccountId,
    pub gateway: GatewayId,
    pub caller: Caller,
    pub key: Option<KeyId>,
    /// Anonymous callers have none.
    pub workspace: Option<WorkspaceId>,
}

/// One definition of one of the account's connectors.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConnectorRef {
    pub name: CapabilityName,
    pub revision: u64,
}

impl From<&Connector> for ConnectorRef {
    fn from(connector: &Connector) -> Self {
        Self { name: connector.name.clone(), revision: connector.revision }
    }
}

/// The capability that a tool belongs to. The executor looks it up in its own catalog, so no
/// credential and no plugin's bytes travel with a call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    Builtin(CapabilityName),
    Connector(ConnectorRef),
    Plugin { name: CapabilityName, version: u32 },
}

impl From<&Source> for Target {
    fn from(source: &Source) -> Self {
        match source {
            Source::Builtin(name) => Self::Builtin(name.clone()),
            Source::Connector(connector) => Self::Connector(ConnectorRef::from(&**connector)),
            Source::Plugin(plugin) => {
                Self::Plugin { name: plugin.name.clone(), version: plugin.version }
            }
        }
    }
}

/// A connector that a sub-agent may use, and the token with which it does.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct McpServer {
    pub name: String,
    pub token: Secret,
}

/// A call that has passed the five checks.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub origin: Origin,
    pub target: Target,
    pub tool: Arc<Tool>,
    pub arguments: Arguments,
    pub price: Price,
    pub run: Option<RunId>,
    /// Set when the caller gave an idempotency key: the outcome is then stored for replay, and
    /// this is the key that an HTTP upstream gets.
    pub retry_key: Option<String>,
    /// The connectors that a sub-agent may use.
    pub mcp_servers: Vec<McpServer>,
    /// For `file_share`.
    pub links: Option<Box<crate::Links>>,
    pub client: Client,
    #[serde(with = "traceparent")]
    pub trace: TraceContext,
}

impl Job {
    /// The workspace whose session this call goes through: for its sandbox, its files or its run.
    pub fn session(&self) -> Option<&WorkspaceId> {
        self.origin.workspace.as_ref().filter(|_| self.tool.needs_workspace || self.run.is_some())
    }
}

/// An unbilled request to an MCP upstream.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Relay {
    pub origin: Origin,
    pub connector: ConnectorRef,
    pub request: RelayRequest,
    pub client: Client,
    #[serde(with = "traceparent")]
    pub trace: TraceContext,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum RelayRequest {
    /// One of the methods for resources, prompts and completions.
    Method { method: String, params: Map<String, Value> },
    /// Passes on the upstream's changes to its lists and to these resources, until it is stopped.
    Watch { resources: Vec<String> },
}

mod traceparent {
    use serde::{Deserialize, Deserializer, Serializer};
    use tollgate_telemetry::TraceContext;

    pub fn serialize<S: Serializer>(
        trace: &TraceContext,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_str(trace)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<TraceContext, D::Error> {
        String::deserialize(deserializer).map(|text| TraceContext::resume(&text))
    }
}

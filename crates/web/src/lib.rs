//! The `web` capability (search, and pages as Markdown) and the `http` capability (any request).
//! A caller chooses these addresses, so each one passes the egress guard with a tenant's reach.
#![forbid(unsafe_code)]

mod exchange;
mod fetch;
mod markdown;
mod provider;
mod request;
mod search;
mod simplify;

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::Semaphore;
use tollgate_egress::Egress;
use tollgate_model::CapabilityName;
use tollgate_tool::{Arguments, Call, Failure, Reply, Tool, ToolSpec};

pub use exchange::MAX_BODY_BYTES;
pub use provider::{InvalidProvider, SearchProvider};

/// For a whole exchange: connecting, redirects and the body.
const TIMEOUT: Duration = Duration::from_secs(30);
/// Pages being turned into Markdown at once. Others wait their turn.
const MAX_CONVERSIONS: usize = 4;

#[derive(Clone)]
pub struct Web {
    egress: Egress,
    provider: Option<SearchProvider>,
    timeout: Duration,
    conversions: Arc<Semaphore>,
}

impl Web {
    pub fn new(egress: Egress, provider: Option<SearchProvider>) -> Self {
        let conversions = Arc::new(Semaphore::new(MAX_CONVERSIONS));
        Self { egress, provider, timeout: TIMEOUT, conversions }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Each capability with its tools. `search` is among them only when there is a provider.
    pub fn tools(&self) -> Vec<(CapabilityName, Vec<Tool>)> {
        let web = self.provider.iter().map(|_| search::tool()).chain([fetch::tool()]).collect();
        let name = |name: &str| name.parse().expect("built-in names are valid");
        vec![(name("web"), web), (name("http"), vec![request::tool()])]
    }

    pub async fn run(
        &self,
        capability: &str,
        tool: &str,
        arguments: &Arguments,
        call: &Call,
    ) -> Result<Reply, Failure> {
        let work = async {
            match (capability, tool, &self.provider) {
                ("web", "search", Some(provider)) => {
                    self.search(provider, read(arguments)?, call).await
                }
                ("web", "fetch", _) => self.fetch(read(arguments)?, call).await,
                ("http", "request", _) => self.request(read(arguments)?, call).await,
                _ => {
                    let message = format!("This node has no tool {capability}_{tool}.");
                    Err(Failure::broke("unknown_tool", message).into())
                }
            }
        };
        // Dropping the work closes its connection, so nothing of it goes on.
        match call.stop.run_until_cancelled(work).await.ok_or(Failure::Stopped)? {
            Ok(reply) => Ok(reply),
            Err(Problem::Reported(text)) => Ok(Reply::error(&text)),
            Err(Problem::Failed(failure)) => Err(failure),
        }
    }
}

/// Why a tool has nothing to show.
enum Problem {
    /// The model can do something about it, so it becomes an error result.
    Reported(String),
    Failed(Failure),
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

fn read<'a, T: Deserialize<'a>>(arguments: &'a Arguments) -> Result<T, Problem> {
    serde_json::from_str(arguments.text().get())
        .map_err(|error| Problem::Reported(format!("The arguments cannot be used: {error}")))
}

/// A tool whose first property is its one required argument.
fn describe(name: &str, description: &str, read_only: bool, properties: Value) -> Tool {
    let first: Vec<_> = properties.as_object().into_iter().flat_map(Map::keys).take(1).collect();
    let hints = json!({"readOnlyHint": read_only, "openWorldHint": true});
    let spec = ToolSpec {
        name: name.into(),
        description: Some(description.into()),
        input_schema: json!({"type": "object", "properties": properties, "required": first}),
        rest: Map::from_iter([("annotations".into(), hints)]),
    };
    Tool { read_only, ..Tool::new(spec) }
}

//! What an account writes to describe a connector.

mod secrets;
mod validate;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use url::Url;
use utoipa::ToSchema;

pub use secrets::Secret;
pub use validate::InvalidDefinition;

/// A connector. Its serialised form holds its secrets: show only [`Self::redacted`].
#[derive(Clone, PartialEq, Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Definition {
    Mcp(McpDefinition),
    Stdio(StdioDefinition),
    Openapi(OpenApiDefinition),
}

/// An MCP server that is reached over HTTP.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct McpDefinition {
    pub url: Url,
    /// Sent with every request. The values are never read back.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    pub auth: Option<Auth>,
    /// Starts each tool's name. The default is the connector's name; `""` keeps upstream names.
    pub prefix: Option<String>,
    /// The longest that a call may take. Without it only the request timeout applies.
    pub timeout_seconds: Option<f64>,
    /// Tools that the server marks with `readOnlyHint` may be retried and are never ambiguous.
    #[serde(default)]
    pub trust_read_only_hint: bool,
    #[serde(default)]
    pub protocol: Protocol,
}

/// An MCP server that runs in a sandbox, once for each caller.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StdioDefinition {
    pub command: Command,
    #[serde(default)]
    pub args: Vec<String>,
    /// The values are never read back.
    #[serde(default)]
    pub env: BTreeMap<String, Secret>,
    /// Globs of the hosts that it may reach. The default, `*`, is every public host.
    #[serde(default = "every_public_host")]
    pub network: Vec<String>,
    #[serde(default = "number::<1024>")]
    pub memory_mb: u64,
    #[serde(default = "one_cpu")]
    pub cpus: f64,
    #[serde(default = "number::<256>")]
    pub processes: u64,
    #[serde(default = "number::<2048>")]
    pub disk_mb: u64,
    /// How many copies may run on a node at once.
    #[serde(default = "number::<16>")]
    pub max_instances: u64,
    /// A copy stops after this long without a call.
    #[serde(default = "number::<600>")]
    pub idle_seconds: u64,
    /// Starts each tool's name. The default is the connector's name; `""` keeps upstream names.
    pub prefix: Option<String>,
    /// The longest that a call may take. Without it only the request timeout applies.
    pub timeout_seconds: Option<f64>,
    /// Tools that the server marks with `readOnlyHint` may be retried and are never ambiguous.
    #[serde(default)]
    pub trust_read_only_hint: bool,
    #[serde(default)]
    pub protocol: Protocol,
}

/// A REST API, with a tool for each operation.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OpenApiDefinition {
    /// The text of an OpenAPI 3 or Swagger 2 document, as JSON or YAML.
    pub spec: String,
    /// Replaces the servers that the document names.
    pub base_url: Option<Url>,
    /// Sent with every request. The values are never read back.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    pub auth: Option<Auth>,
    /// Starts each tool's name. The default is the connector's name; `""` keeps upstream names.
    pub prefix: Option<String>,
    /// The longest that a call may take. Without it only the request timeout applies.
    pub timeout_seconds: Option<f64>,
}

/// A line for the shell, or a program and its arguments. Text with `args` beside it is a program.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a command line or a list of words")]
#[schema(as = ConnectorCommand)]
pub enum Command {
    Line(String),
    Words(Vec<String>),
}

/// Which revisions of MCP to speak to a server.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = ConnectorProtocol)]
pub enum Protocol {
    /// Whichever it answers.
    #[default]
    Auto,
    /// Those that begin with `initialize`: 2025-11-25 and earlier.
    Legacy,
    /// 2026-07-28.
    Modern,
}

/// Credentials that fixed headers cannot express.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[schema(as = ConnectorAuth)]
pub enum Auth {
    Basic {
        username: String,
        password: Secret,
    },
    OauthClientCredentials {
        token_url: Url,
        client_id: String,
        client_secret: Secret,
        scope: Option<String>,
        audience: Option<String>,
    },
    /// Each caller has a credential of their own.
    PerCaller {
        oauth: Option<AuthorizationCode>,
    },
}

/// Where callers sign in to get a credential of their own.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AuthorizationCode {
    pub authorization_url: Url,
    pub token_url: Url,
    pub client_id: String,
    pub client_secret: Option<Secret>,
    pub scope: Option<String>,
}

fn number<const N: u64>() -> u64 {
    N
}

fn one_cpu() -> f64 {
    1.0
}

fn every_public_host() -> Vec<String> {
    vec!["*".into()]
}

impl Definition {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Mcp(_) => "mcp",
            Self::Stdio(_) => "stdio",
            Self::Openapi(_) => "openapi",
        }
    }

    pub fn prefix(&self) -> Option<&str> {
        let (Self::Mcp(McpDefinition { prefix, .. })
        | Self::Stdio(StdioDefinition { prefix, .. })
        | Self::Openapi(OpenApiDefinition { prefix, .. })) = self;
        prefix.as_deref()
    }

    pub fn auth(&self) -> Option<&Auth> {
        match self {
            Self::Mcp(McpDefinition { auth, .. })
            | Self::Openapi(OpenApiDefinition { auth, .. }) => auth.as_ref(),
            Self::Stdio(_) => None,
        }
    }

    pub fn timeout(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.timeout_seconds()?).ok()
    }

    fn timeout_seconds(&self) -> Option<f64> {
        let (Self::Mcp(McpDefinition { timeout_seconds, .. })
        | Self::Stdio(StdioDefinition { timeout_seconds, .. })
        | Self::Openapi(OpenApiDefinition { timeout_seconds, .. })) = self;
        *timeout_seconds
    }
}

impl StdioDefinition {
    /// The program and its arguments.
    pub fn argv(&self) -> Vec<String> {
        let start = match &self.command {
            Command::Line(line) if self.args.is_empty() => {
                &["sh".into(), "-c".into(), line.clone()]
            }
            Command::Line(program) => std::slice::from_ref(program),
            Command::Words(words) => words,
        };
        [start, &self.args].concat()
    }
}

/// Written by hand because a derived tagged enum cannot say which field was wrong.
impl<'de> Deserialize<'de> for Definition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        fn read<T: DeserializeOwned, E: Error>(fields: Map<String, Value>) -> Result<T, E> {
            serde_path_to_error::deserialize(fields).map_err(E::custom)
        }
        let mut fields = Map::deserialize(deserializer)?;
        match fields.remove("kind").as_ref().and_then(Value::as_str) {
            Some("mcp") => read(fields).map(Self::Mcp),
            Some("stdio") => read(fields).map(Self::Stdio),
            Some("openapi") => read(fields).map(Self::Openapi),
            _ => Err(Error::custom(r#"kind: must be "mcp", "stdio" or "openapi""#)),
        }
    }
}

impl fmt::Debug for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Definition").field("kind", &self.kind()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wrong_field_is_named() {
        for (definition, named) in [
            (json!({"kind": "mcp", "url": "http://a/", "hedaers": {}}), "hedaers"),
            (json!({"kind": "mcp", "url": "http://a/", "timeout_seconds": "5"}), "timeout_seconds"),
            (json!({"kind": "stdio", "command": 5}), "command"),
            (json!({"kind": "openapi"}), "spec"),
            (json!({"kind": "grpc"}), "kind"),
        ] {
            let error = serde_json::from_value::<Definition>(definition).unwrap_err();
            assert!(error.to_string().contains(named), "{error}");
        }
    }

    #[test]
    fn only_a_lone_line_goes_to_the_shell() {
        let argv = |fields| serde_json::from_value::<StdioDefinition>(fields).unwrap().argv();
        assert_eq!(argv(json!({"command": "npx -y a"})), ["sh", "-c", "npx -y a"]);
        assert_eq!(argv(json!({"command": "my tool", "args": ["$a"]})), ["my tool", "$a"]);
        assert_eq!(argv(json!({"command": ["npx", "-y"], "args": ["a"]})), ["npx", "-y", "a"]);
    }
}

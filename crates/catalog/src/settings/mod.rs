//! What an operator writes for an account or a gateway, with its defaults and its checks.

mod check;
mod glob;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tollgate_model::{Cap, CapabilityName, Credits, Price};
use url::Url;
use utoipa::ToSchema;

pub(crate) use self::check::{check_cap, check_headers, web_address};
pub(crate) use self::glob::ByGlob;
pub use self::glob::ToolGlob;
use crate::Secret;

/// What a call costs when no glob names a price.
pub(crate) const DEFAULT_PRICE: Price = Price {
    per_call: Credits(1),
    per_second: Credits::ZERO,
    per_million_input_tokens: Credits::ZERO,
    per_million_output_tokens: Credits::ZERO,
};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AccountSettings {
    pub suspended: bool,
    pub cap: Option<Cap>,
    /// How far below zero the balance may go.
    pub credit_limit: Credits,
    /// The day that a month starts on. In a shorter month, its last day.
    #[schema(minimum = 1, maximum = 31)]
    pub cycle_day: u8,
    /// A webhook is sent when a charge takes the balance below this amount.
    pub low_balance: Option<Credits>,
}

impl Default for AccountSettings {
    fn default() -> Self {
        Self {
            suspended: false,
            cap: None,
            credit_limit: Credits::ZERO,
            cycle_day: 1,
            low_balance: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GatewaySettings {
    /// Built-ins, connectors and plugins, in the order that their tools are listed.
    pub capabilities: Vec<CapabilityName>,
    /// Also expose every connector and plugin that the account owns, now or later.
    pub all_own_capabilities: bool,
    pub presentation: Presentation,
    /// Serve callers who bring no key or token.
    pub anonymous: bool,
    pub rate_limit: RateLimit,
    pub cap: Option<Cap>,
    pub caller_cap: Option<Cap>,
    /// By glob over wire names. The most specific wins.
    pub prices: BTreeMap<ToolGlob, Price>,
    pub autonomy: Option<Autonomy>,
    pub loop_breaker: LoopBreaker,
    /// Web origins that may call from a browser, or `*`.
    pub allowed_origins: Vec<String>,
    pub oauth: Option<OAuth>,
    pub sandbox: SandboxSettings,
    pub sub_agent: Option<SubAgent>,
}

impl Default for GatewaySettings {
    fn default() -> Self {
        Self {
            capabilities: vec!["computer".parse().expect("a valid name")],
            all_own_capabilities: false,
            presentation: Presentation::Direct,
            anonymous: false,
            rate_limit: RateLimit::default(),
            cap: None,
            caller_cap: None,
            prices: [(ToolGlob::everything(), DEFAULT_PRICE)].into(),
            autonomy: None,
            loop_breaker: LoopBreaker::default(),
            allowed_origins: Vec::new(),
            oauth: None,
            sandbox: SandboxSettings::default(),
            sub_agent: None,
        }
    }
}

impl GatewaySettings {
    /// The settings as they may be read back.
    pub fn redacted(&self) -> Self {
        let mut shown = self.clone();
        let headers = shown.sandbox.credentials.values_mut().flat_map(BTreeMap::values_mut);
        let model = shown.sub_agent.iter_mut().map(|agent| &mut agent.credential);
        headers.chain(model).for_each(|secret| *secret = Secret::hidden());
        shown
    }

    /// Whether a request with this `Origin` header may be served.
    pub fn allows_origin(&self, origin: &str) -> bool {
        self.allowed_origins.iter().any(|each| each == "*" || each.eq_ignore_ascii_case(origin))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Presentation {
    Direct,
    Discovery,
    Unified,
}

/// For each caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RateLimit {
    #[schema(minimum = 1, maximum = 1_000_000_000)]
    pub per_minute: u32,
    #[schema(minimum = 1, maximum = 1_000_000_000)]
    pub initialize_per_minute: u32,
}

impl Default for RateLimit {
    fn default() -> Self {
        Self { per_minute: 600, initialize_per_minute: 600 }
    }
}

/// The first rule that matches decides, else `default`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Autonomy {
    pub default: Effect,
    pub rules: Vec<Rule>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(default = "ToolGlob::everything")]
    pub tool: ToolGlob,
    /// A CEL expression over `args`, `caller`, `tool` and `claims`. One that fails denies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    pub effect: Effect,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    #[default]
    Allow,
    Deny,
    /// A person would have to approve, and MCP has no way to ask one, so the call is refused.
    Ask,
}

/// Limits that stop an agent which is going round in circles. All are off by default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LoopBreaker {
    /// Calls a minute by one caller to each tool that a glob matches. The most specific wins.
    pub tool_per_minute: BTreeMap<ToolGlob, u32>,
    /// Calls that one caller may have running at once.
    #[schema(minimum = 1)]
    pub max_in_flight: Option<u32>,
    /// The most that one run may spend.
    pub run_cap: Option<Credits>,
}

/// Whose access tokens the gateway takes.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    /// Compared with a token's `iss` exactly as written.
    pub issuer: String,
    pub audience: String,
    /// Found through the issuer's metadata when omitted.
    #[serde(default)]
    pub jwks_url: Option<Url>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    pub memory_mb: u64,
    #[serde(serialize_with = "plain_number")]
    pub cpus: f64,
    pub processes: u32,
    pub disk_mb: u64,
    pub idle_seconds: u64,
    /// Host globs that a sandbox may reach. `*` is every public host.
    pub network: Vec<String>,
    /// By host, the headers that the egress proxy adds. They never enter the sandbox.
    pub credentials: BTreeMap<String, BTreeMap<String, Secret>>,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            memory_mb: 2048,
            cpus: 1.0,
            processes: 512,
            disk_mb: 5120,
            idle_seconds: 600,
            network: Vec::new(),
            credentials: BTreeMap::new(),
        }
    }
}

/// Writes `1`, not `1.0`, so that a reply equals the request that it answers.
fn plain_number<S: serde::Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if number.fract() == 0.0 {
        serializer.serialize_i64(*number as i64)
    } else {
        serializer.serialize_f64(*number)
    }
}

/// The model behind the `sub_agent` tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SubAgent {
    #[serde(default = "SubAgent::default_base_url")]
    pub base_url: Url,
    pub credential: Secret,
    /// For calls that name none.
    #[serde(default)]
    pub model: Option<String>,
    #[serde(default = "SubAgent::default_max_turns")]
    pub max_turns: u32,
    #[serde(default = "SubAgent::default_timeout_seconds")]
    pub timeout_seconds: u64,
    /// Another agent's command line, in place of Claude Code.
    #[serde(default)]
    pub command: Option<Vec<String>>,
}

impl SubAgent {
    fn default_base_url() -> Url {
        "https://api.anthropic.com".parse().expect("a valid URL")
    }

    fn default_max_turns() -> u32 {
        25
    }

    fn default_timeout_seconds() -> u64 {
        3600
    }
}

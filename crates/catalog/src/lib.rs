//! Accounts, gateways, keys, capabilities, prices and policy. Every node keeps all of it in an
//! immutable [`Snapshot`], and the [`Catalog`] replaces that as the store changes.
#![forbid(unsafe_code)]

mod catalog;
mod connect;
mod edit;
mod error;
mod gateway;
mod holdings;
mod policy;
mod records;
mod revise;
mod secret;
mod settings;
mod snapshot;
mod toolbox;
mod update;
mod vault;

pub use catalog::Catalog;
pub use connect::{CallerCredential, Connections, Invitation};
pub use error::Error;
use error::excerpt;
pub use gateway::Gateway;
pub use holdings::{Owner, Record};
pub use policy::{CallerFacts, Outcome, Policy, ToolPolicy, Verdict};
pub use records::{
    Account, Connector, Credential, Draft, EventKind, Holder, Incarnation, Key, KeySettings, Plan,
    Plugin, PluginInspection, PluginVersion, Skill, Token, TokenSettings, Webhook, WebhookSettings,
};
pub use secret::mint_secret;
pub use settings::{
    AccountSettings, Autonomy, Effect, GatewaySettings, LoopBreaker, OAuth, Presentation,
    RateLimit, Rule, SandboxSettings, SubAgent, ToolGlob,
};
pub use snapshot::Snapshot;
pub use tollgate_connector::Secret;
/// Who wrote something: the operator or a tenant. It is also how far their addresses may reach.
pub use tollgate_egress::Reach as Author;
pub use toolbox::{
    BUILTIN_CAPABILITIES, Builtins, Entry, InvalidArguments, META_TOOLS, Schema, Source, Toolbox,
};
pub use update::{Update, parse};
pub use vault::{Shelf, Shelved};

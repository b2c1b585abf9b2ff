//! Each kind of thing that the catalog stores, with the edits that write it.

mod account;
mod bootstrap;
mod capability;
mod connector;
mod credential;
mod definition;
mod key;
mod plugin;
mod skill;
mod webhook;

pub use self::account::{Account, Incarnation};
pub(crate) use self::bootstrap::Deployment;
pub use self::connector::{Connector, Draft};
pub(crate) use self::credential::Renewal;
pub use self::credential::{Credential, Holder};
pub(crate) use self::definition::GatewayDefinition;
pub use self::definition::Plan;
pub use self::key::{Key, KeySettings, Token, TokenSettings};
pub use self::plugin::{Plugin, PluginInspection, PluginVersion};
pub use self::skill::Skill;
pub use self::webhook::{EventKind, Webhook, WebhookSettings};

//! The values that every other crate names: ids, money, time and the deployment's secret.
#![forbid(unsafe_code)]

mod call;
mod money;
mod names;
mod secret;
mod time;
mod workspace;

pub use call::{CallId, CallOutcome};
pub use money::{Cap, Credits, Period, Price, Usage};
pub use names::{
    AccountId, Caller, CapabilityName, GatewayId, IdempotencyKey, InvalidName, KeyId, NodeId, RunId,
};
pub use secret::{SecretKey, SecretTooShort};
pub use time::Timestamp;
pub use workspace::{Chat, ChatId, WorkspaceId};

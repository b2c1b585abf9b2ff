//! What the admin API asks of an executor.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tollgate_catalog::Author;
use tollgate_connector::Definition;
use tollgate_model::{AccountId, Timestamp, WorkspaceId};
use tollgate_tool::Tool;

#[derive(Clone, Serialize, Deserialize)]
pub enum Chore {
    InspectConnector {
        /// `None` for one that the operator shares.
        account: Option<AccountId>,
        author: Author,
        definition: Box<Definition>,
    },
    InspectPlugin {
        account: Option<AccountId>,
        /// Travels beside the JSON, not in it.
        #[serde(skip)]
        upload: Bytes,
    },
    PurgeAccount(AccountId),
    ListSessions(Option<AccountId>),
    /// By its workspace's digest.
    StopSession(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum ChoreError {
    /// What was given cannot work.
    #[error("{0}")]
    Rejected(String),
    #[error("{0}")]
    Unavailable(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PluginReport {
    pub tools: Vec<Tool>,
    /// Its grants, and the exports that could not be tools.
    pub summary: Value,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SessionReport {
    pub workspace: WorkspaceId,
    pub node: tollgate_model::NodeId,
    pub started_at: Timestamp,
    pub last_used_at: Timestamp,
    /// In flight.
    pub calls: u32,
}

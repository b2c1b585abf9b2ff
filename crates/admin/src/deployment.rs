//! What the admin API needs from the executor and the cluster, without depending on either.

use std::io;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use serde::Serialize;
use tollgate_catalog::{Account, Author, Owner, PluginInspection};
use tollgate_connector::{Definition, Inspection};
use tollgate_model::{AccountId, Caller, CapabilityName, GatewayId, NodeId, Timestamp};
use url::Url;
use utoipa::ToSchema;

#[derive(Debug, Clone, thiserror::Error)]
pub enum DeploymentError {
    /// The request is at fault. The text names the cause, and holds no secret.
    #[error("{0}")]
    Rejected(String),
    #[error("there is no such session or node")]
    NotFound,
    #[error("{0}")]
    Unavailable(String),
}

/// A workspace that is live on a worker.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Session {
    pub id: String,
    pub account: AccountId,
    pub gateway: GatewayId,
    pub subject: Caller,
    pub chat: String,
    pub node: NodeId,
    pub started_at: Timestamp,
    pub last_used_at: Timestamp,
    /// How many are running now.
    pub calls: u32,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Node {
    pub id: NodeId,
    pub roles: Vec<String>,
    pub state: String,
    pub shards: u32,
    pub sessions: u32,
}

#[async_trait]
pub trait Deployment: Send + Sync {
    /// Asks the upstream what it offers, within `author`'s reach.
    async fn inspect_connector(
        &self,
        owner: &Owner,
        name: &CapabilityName,
        author: Author,
        definition: &Definition,
    ) -> Result<Inspection, DeploymentError>;

    /// Compiles an upload, and says what it exports.
    async fn inspect_plugin(
        &self,
        owner: &Owner,
        bytes: Bytes,
    ) -> Result<PluginInspection, DeploymentError>;

    /// Checks a skill's archive, and gives its description. It may block.
    fn inspect_skill(
        &self,
        name: &CapabilityName,
        archive: &[u8],
    ) -> Result<String, DeploymentError>;

    /// Stops an account's sessions and removes its workspaces. It may be asked again.
    async fn purge_account(&self, account: &Account) -> Result<(), DeploymentError>;

    async fn sessions(&self, account: Option<&AccountId>) -> Result<Vec<Session>, DeploymentError>;

    async fn stop_session(&self, id: &str) -> Result<(), DeploymentError>;

    async fn nodes(&self) -> Result<Vec<Node>, DeploymentError>;

    async fn drain_node(&self, id: &NodeId) -> Result<(), DeploymentError>;

    /// An archive that a node can be restored from.
    async fn backup(&self) -> Result<BoxStream<'static, io::Result<Bytes>>, DeploymentError>;

    /// The base of the addresses that callers use.
    fn public_url(&self) -> Url;
}

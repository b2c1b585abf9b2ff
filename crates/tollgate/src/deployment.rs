//! What the admin API needs from the rest of the deployment.

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use tokio_util::sync::CancellationToken;
use tollgate_admin::{DeploymentError, Node, Session};
use tollgate_catalog::{Account, Author, Owner, PluginInspection};
use tollgate_cluster::{Cluster, NodeRole, NodeState, NodeStatus, Unavailable};
use tollgate_connector::{Definition, Inspection};
use tollgate_dispatch::{ChoreError, Executor, PluginReport, SessionReport};
use tollgate_model::{AccountId, CapabilityName, NodeId};
use url::Url;

pub struct Deployment {
    pub node: NodeId,
    pub executor: Executor,
    pub public_url: Url,
    pub cluster: Option<Cluster>,
    /// A single node's drain.
    pub drain: CancellationToken,
    /// Only a single node has all that a backup needs.
    pub backup: Option<tollgate_backup::Source>,
}

#[async_trait]
impl tollgate_admin::Deployment for Deployment {
    async fn inspect_connector(
        &self,
        owner: &Owner,
        _: &CapabilityName,
        author: Author,
        definition: &Definition,
    ) -> Result<Inspection, DeploymentError> {
        self.executor
            .inspect_connector(account_of(owner), author, definition.clone())
            .await
            .map_err(failed)
    }

    async fn inspect_plugin(
        &self,
        owner: &Owner,
        bytes: Bytes,
    ) -> Result<PluginInspection, DeploymentError> {
        let PluginReport { tools, summary } =
            self.executor.inspect_plugin(account_of(owner), bytes).await.map_err(failed)?;
        Ok(PluginInspection { tools, summary })
    }

    fn inspect_skill(
        &self,
        name: &CapabilityName,
        archive: &[u8],
    ) -> Result<String, DeploymentError> {
        let checked = tollgate_skills::check(name.as_str(), archive);
        checked
            .map(|skill| skill.description)
            .map_err(|error| DeploymentError::Rejected(error.to_string()))
    }

    async fn backup(&self) -> Result<BoxStream<'static, std::io::Result<Bytes>>, DeploymentError> {
        let why = "A cluster's data is in its database and its object store. Back those up with their own tools";
        let source = self.backup.clone().ok_or_else(|| DeploymentError::Rejected(why.into()))?;
        let archive = tollgate_backup::take(source).await;
        archive
            .map_err(|error| DeploymentError::Unavailable(format!("no backup was made: {error}")))
    }

    async fn purge_account(&self, account: &Account) -> Result<(), DeploymentError> {
        self.executor.purge_account(account.name.clone()).await.map_err(failed)
    }

    async fn sessions(&self, account: Option<&AccountId>) -> Result<Vec<Session>, DeploymentError> {
        let sessions = self.executor.sessions(account.cloned()).await.map_err(failed)?;
        let describe =
            |SessionReport { workspace, node, started_at, last_used_at, calls }| Session {
                id: workspace.digest(),
                chat: workspace.chat.name().into(),
                account: workspace.account,
                gateway: workspace.gateway,
                subject: workspace.subject,
                node,
                started_at,
                last_used_at,
                calls,
            };
        Ok(sessions.into_iter().map(describe).collect())
    }

    async fn stop_session(&self, id: &str) -> Result<(), DeploymentError> {
        self.executor
            .stop_session(id.into())
            .await
            .map_err(failed)?
            .then_some(())
            .ok_or(DeploymentError::NotFound)
    }

    async fn nodes(&self) -> Result<Vec<Node>, DeploymentError> {
        if let Some(cluster) = &self.cluster {
            return Ok(cluster
                .nodes()
                .await
                .map_err(away)?
                .into_iter()
                .filter_map(describe)
                .collect());
        }
        Ok(vec![Node {
            id: self.node.clone(),
            roles: NodeRole::ALL.iter().map(NodeRole::to_string).collect(),
            state: if self.drain.is_cancelled() { "draining" } else { "ready" }.into(),
            shards: 1,
            sessions: self.sessions(None).await?.len() as u32,
        }])
    }

    async fn drain_node(&self, id: &NodeId) -> Result<(), DeploymentError> {
        let found = match &self.cluster {
            Some(cluster) => cluster.request_drain(id).await.map_err(away)?.then_some(()),
            None => (*id == self.node).then(|| self.drain.cancel()),
        };
        found.ok_or(DeploymentError::NotFound)
    }

    fn public_url(&self) -> Url {
        self.public_url.clone()
    }
}

fn describe(NodeStatus { id, roles, state, shards, sessions, .. }: NodeStatus) -> Option<Node> {
    let state = match state {
        NodeState::Serving => "ready",
        NodeState::Draining => "draining",
        NodeState::Unreachable => "unreachable",
    };
    let roles = roles.iter().map(NodeRole::to_string).collect();
    Some(Node { id: id.parse().ok()?, roles, state: state.into(), shards, sessions })
}

fn away(error: Unavailable) -> DeploymentError {
    DeploymentError::Unavailable(error.to_string())
}

fn account_of(owner: &Owner) -> Option<AccountId> {
    match owner {
        Owner::Account(account) => Some(account.clone()),
        Owner::Shared => None,
    }
}

fn failed(error: ChoreError) -> DeploymentError {
    match error {
        ChoreError::Rejected(why) => DeploymentError::Rejected(why),
        ChoreError::Unavailable(why) => DeploymentError::Unavailable(why),
    }
}

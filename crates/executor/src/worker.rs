//! Starts the executor role, and is its local end.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde_json::Value;
use tollgate_catalog::{Catalog, Connections, Source};
use tollgate_cluster::{StartError, Supervisor};
use tollgate_dispatch::{
    Chore, ChoreError, Chunks, Ending, Execute, Host, Job, Line, Pass, Refusal, Relay, Settled,
    Transfer, TransferError, Transferred,
};
use tollgate_ledger::Hold;
use tollgate_model::{AccountId, NodeId, SecretKey, WorkspaceId};
use tollgate_store::Documents;
use url::Url;

use crate::session::{InCluster, Sessions};
use crate::tools::{Toolkit, Tools};
use crate::{call, chores, files};

/// How many sandboxes may be live on one node.
#[derive(Debug, Clone, Copy)]
pub struct SandboxLimits {
    pub in_all: usize,
    pub per_account: usize,
}

/// What an executor is made from.
pub struct Parts {
    pub node: NodeId,
    pub catalog: Catalog,
    /// Each caller's own credentials.
    pub connections: Connections,
    pub documents: Arc<dyn Documents>,
    pub toolkit: Toolkit,
    pub limits: SandboxLimits,
    pub cluster: Option<InCluster>,
    pub secret: SecretKey,
    /// A gateway's `/mcp`, for the calls of sub-agents.
    pub mcp_url: Url,
}

/// This node's executor.
#[derive(Clone)]
pub struct Worker(Arc<Inner>);

pub(crate) struct Inner {
    pub node: NodeId,
    pub sessions: Sessions,
    pub tools: Tools,
}

impl Worker {
    pub async fn start(root: &Supervisor, parts: Parts) -> Result<Self, StartError> {
        let Parts {
            node,
            catalog,
            connections,
            documents,
            toolkit,
            limits,
            cluster,
            secret,
            mcp_url,
        } = parts;
        let cluster = cluster.map(|cluster| (cluster, toolkit.sandboxes.clone()));
        let tools = Tools::new(toolkit, catalog.clone(), connections, limits, &secret, mcp_url);
        let sessions =
            Sessions::start(root, catalog, documents, tools.connectors.clone(), cluster).await?;
        Ok(Self(Arc::new(Inner { node, sessions, tools })))
    }

    /// Waits until a draining node has saved and given up every session.
    pub async fn handed_over(&self) {
        self.0.sessions.handed_over().await;
    }

    /// Stops every sandbox. Call it once the calls have ended.
    pub async fn shutdown(&self) {
        self.0.tools.sandboxes.shutdown().await;
    }
}

#[async_trait]
impl Host for Worker {
    async fn claim(&self, workspace: &WorkspaceId) -> Result<Pass, Refusal> {
        self.0.sessions.claim(workspace).await
    }
}

#[async_trait]
impl Execute for Worker {
    fn call(&self, job: Job, hold: Hold, line: Line) -> BoxFuture<'_, Settled> {
        // Allocated first, so that its kilobytes are not built on the stack and copied.
        Box::into_pin(Box::write(Box::new_uninit(), call::run(&self.0, job, hold, line)))
    }

    fn is_full_for(&self, account: &AccountId, tool: &Source) -> bool {
        matches!(tool, Source::Plugin(_)) && self.0.tools.plugins.runtime.is_full_for(account)
    }

    async fn relay(&self, relay: Relay, line: Line) -> Ending {
        Ending(self.0.tools.connectors.relay(relay, line).await.map_err(Into::into))
    }

    async fn transfer(
        &self,
        transfer: Transfer,
        content: Chunks,
    ) -> Result<Transferred, TransferError> {
        files::run(&self.0, transfer, content).await
    }

    async fn chore(&self, chore: Chore) -> Result<Value, ChoreError> {
        chores::run(&self.0, chore).await
    }
}

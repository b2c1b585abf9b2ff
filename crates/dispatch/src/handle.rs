//! The executor's typed handle.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tollgate_catalog::{Author, Source};
use tollgate_connector::{Definition, Inspection};
use tollgate_ledger::Hold;
use tollgate_model::AccountId;

use crate::{
    Chore, ChoreError, Chunks, Ending, Job, Line, PluginReport, Relay, SessionReport, Settled,
    Transfer, TransferError, Transferred,
};

/// Something that executes: this node, or a choice among the nodes of a cluster.
#[async_trait]
pub trait Execute: Send + Sync + 'static {
    /// Runs the job at most once and ends its hold. Poll it to its end: to stop it, use the line.
    fn call(&self, job: Job, hold: Hold, line: Line) -> BoxFuture<'_, Settled>;

    /// Whether a call would be refused now for want of room, as far as this node can tell at once.
    fn is_full_for(&self, account: &AccountId, tool: &Source) -> bool;

    async fn relay(&self, relay: Relay, line: Line) -> Ending;

    async fn chore(&self, chore: Chore) -> Result<Value, ChoreError>;

    /// `content` is what a [`crate::Action::Put`] stores. Dropping either stream ends the transfer.
    async fn transfer(
        &self,
        transfer: Transfer,
        content: Chunks,
    ) -> Result<Transferred, TransferError>;
}

#[derive(Clone)]
pub struct Executor(Arc<dyn Execute>);

impl Executor {
    pub fn new(execute: impl Execute) -> Self {
        Self(Arc::new(execute))
    }

    pub async fn inspect_connector(
        &self,
        account: Option<AccountId>,
        author: Author,
        definition: Definition,
    ) -> Result<Inspection, ChoreError> {
        self.ask(Chore::InspectConnector { account, author, definition: Box::new(definition) })
            .await
    }

    pub async fn inspect_plugin(
        &self,
        account: Option<AccountId>,
        upload: Bytes,
    ) -> Result<PluginReport, ChoreError> {
        self.ask(Chore::InspectPlugin { account, upload }).await
    }

    /// Stops the account's sessions, and removes its workspaces.
    pub async fn purge_account(&self, account: AccountId) -> Result<(), ChoreError> {
        self.ask(Chore::PurgeAccount(account)).await
    }

    pub async fn sessions(
        &self,
        account: Option<AccountId>,
    ) -> Result<Vec<SessionReport>, ChoreError> {
        self.ask(Chore::ListSessions(account)).await
    }

    /// Says whether there was such a session. Its files stay.
    pub async fn stop_session(&self, digest: String) -> Result<bool, ChoreError> {
        self.ask(Chore::StopSession(digest)).await
    }

    async fn ask<T: DeserializeOwned>(&self, chore: Chore) -> Result<T, ChoreError> {
        serde_json::from_value(self.0.chore(chore).await?).map_err(|error| {
            ChoreError::Unavailable(format!("an executor's answer cannot be read: {error}"))
        })
    }
}

impl std::ops::Deref for Executor {
    type Target = dyn Execute;

    fn deref(&self) -> &dyn Execute {
        &*self.0
    }
}

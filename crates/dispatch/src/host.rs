//! A node's own executor, as a cluster sees it: a session is claimed there before work is sent.

use async_trait::async_trait;
use tollgate_model::WorkspaceId;

use crate::Execute;

/// Keeps a session on its node until it is dropped.
pub type Pass = Box<dyn Send + Sync>;

/// Why a node takes no work. None has been sent to it, so another may be tried.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the worker is full or draining, or another has the session")]
    Elsewhere,
    #[error("{0}")]
    Unavailable(String),
}

#[async_trait]
pub trait Host: Execute {
    async fn claim(&self, workspace: &WorkspaceId) -> Result<Pass, Refusal>;
}

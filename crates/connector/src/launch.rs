//! How a stdio server is started. This crate never starts a process itself.

use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tollgate_model::{AccountId, Caller, GatewayId};
use tollgate_tool::{Call, Failure};

use crate::StdioDefinition;

/// Whose upstream session or process this is. No two owners ever share one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Owner {
    pub account: AccountId,
    pub gateway: GatewayId,
    pub caller: Caller,
}

impl From<&Call> for Owner {
    fn from(call: &Call) -> Self {
        Self {
            account: call.account.clone(),
            gateway: call.gateway.clone(),
            caller: call.caller.clone(),
        }
    }
}

pub trait Launcher: Send + Sync {
    /// Starts the server in a sandbox of its own. It has no owner when it is only being inspected.
    fn launch<'a>(
        &'a self,
        stdio: &'a StdioDefinition,
        owner: Option<&'a Owner>,
    ) -> BoxFuture<'a, Result<Process, Failure>>;
}

/// A running stdio server.
pub struct Process {
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
    /// Dropping it kills the server and all that it started.
    pub guard: Box<dyn Send>,
}

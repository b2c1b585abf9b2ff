//! The ways that a call ends with no result.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A JSON-RPC error that someone else sent: an upstream, or a client that was asked for input.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message} ({code})")]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

/// Why a tool gave no result. A tool that ran and reports an error gives a [`crate::Reply`] instead.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Failure {
    /// It could not run, or broke, and nothing about that is in doubt. `reason` is a stable word
    /// in snake case for programs; `message` is for the model, and holds no secret.
    #[error("{message}")]
    Broke { reason: Cow<'static, str>, message: String },
    /// A request left, and its answer never came or made no sense.
    #[error("{message}")]
    AnswerLost { message: String },
    /// An upstream answered with a JSON-RPC error.
    #[error("the upstream answered with an error: {0}")]
    Upstream(RpcError),
    /// It was told to stop, and has.
    #[error("the call was stopped")]
    Stopped,
}

impl Failure {
    pub fn broke(reason: &'static str, message: impl ToString) -> Self {
        Self::Broke { reason: reason.into(), message: message.to_string() }
    }

    pub fn answer_lost(message: impl ToString) -> Self {
        Self::AnswerLost { message: message.to_string() }
    }
}

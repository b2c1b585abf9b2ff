//! What a running tool can say to its caller.

use futures::future::BoxFuture;
use serde_json::Value;

use crate::RpcError;

/// A message that needs no answer.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Notice {
    /// Text as a command prints it.
    Output(String),
    Progress {
        progress: f64,
        total: Option<f64>,
        message: Option<String>,
    },
    /// The `params` of a `notifications/message`.
    Log(Value),
    /// For a caller who watches an upstream.
    Changed(Change),
}

/// What an upstream announces outside any call.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Change {
    /// The watch has begun, or begun again: changes before it may have been missed.
    Watching,
    Tools,
    Prompts,
    Resources,
    /// The resource with this URI.
    Updated(String),
}

/// An upstream's request for input: elicitation, sampling or roots.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Question {
    pub method: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub params: Option<Value>,
}

/// The caller's end of a running call.
pub trait Listener: Send + Sync {
    /// Never waits: what a slow or absent caller cannot take is dropped.
    fn notify(&self, notice: Notice);

    /// The client's result, or its error. Dropping the future withdraws the question.
    fn ask(&self, question: Question) -> BoxFuture<'_, Result<Value, RpcError>>;
}

/// The listener of work that nobody watches.
pub struct NoListener;

impl Listener for NoListener {
    fn notify(&self, _: Notice) {}

    fn ask(&self, question: Question) -> BoxFuture<'_, Result<Value, RpcError>> {
        let message = format!("No client is there to answer {}", question.method);
        Box::pin(std::future::ready(Err(RpcError { code: -32601, message, data: None })))
    }
}

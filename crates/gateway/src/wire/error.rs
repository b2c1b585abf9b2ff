//! The one mapping from what went wrong to what a client sees.

use std::time::Duration;

use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tollgate_dispatch::{CallError, Cause};
use tollgate_tool::RpcError;

use super::answer::Bill;
use super::revision::Revision;
use crate::transport::problem::Problem;

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;
const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
const INTERNAL_ERROR: i64 = -32603;
/// Before 2026-07-28, which uses [`INVALID_PARAMS`].
const RESOURCE_NOT_FOUND: i64 = -32002;
const HEADER_MISMATCH: i64 = -32020;
const MISSING_CLIENT_CAPABILITY: i64 = -32021;
const UNSUPPORTED_VERSION: i64 = -32022;
const RATE_LIMITED: i64 = -32029;
const URL_ELICITATION_REQUIRED: i64 = -32042;

pub(crate) const NO_BUDGET: &str = "Account has insufficient credits or has been suspended";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Error {
    Parse(String),
    InvalidRequest(String),
    HeaderMismatch(String),
    UnsupportedVersion(String),
    IncompleteMeta,
    UnknownMethod(String),
    InvalidParams(String),
    UnknownResource(String),
    /// Something that a check needs cannot answer. Nothing ran.
    Unavailable(String),
    /// The account may not be served.
    Unpaid(String),
    RateLimited {
        limit: String,
        retry_after: Duration,
    },
    InvalidTool(String),
    WrongType(String),
    NoBudget,
    /// The policy said `deny`, or `ask` where nobody can be asked.
    Denied {
        asks: bool,
        bill: Bill,
    },
    /// A tool gave no result.
    Call {
        error: CallError,
        bill: Bill,
    },
    /// An unbilled request gave no result.
    Unbilled(Cause),
    /// Our own code broke, at a point that is unknown.
    Panicked,
}

/// An error as JSON-RPC, with the HTTP status and `Retry-After` that it travels under.
pub(crate) struct Shape {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    pub error: RpcError,
}

impl Shape {
    fn new(code: i64, message: impl Into<String>) -> Self {
        Self {
            status: StatusCode::OK,
            retry_after: None,
            error: RpcError { code, message: message.into(), data: None },
        }
    }

    fn internal(reason: &str, message: impl Into<String>) -> Self {
        Self::new(INTERNAL_ERROR, message).with("reason", reason)
    }

    fn at(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        match &mut self.error.data {
            Some(Value::Object(data)) => drop(data.insert(key.into(), value.into())),
            data => *data = Some(json!({key: value.into()})),
        }
        self
    }

    fn retry_after(self, wait: Duration) -> Self {
        let millis = wait.as_micros().div_ceil(1000).max(1) as u64;
        Self { retry_after: Some(wait), ..self.with("retry_after_ms", millis) }
    }

    fn billed(self, bill: Bill) -> Self {
        self.with("call_id", bill.id.to_string()).with("cost", bill.cost.0)
    }
}

impl Error {
    pub fn ledger_away(error: impl std::fmt::Display) -> Self {
        Self::Unavailable(format!("The ledger cannot answer: {error}"))
    }

    pub fn shape(self, revision: Revision) -> Shape {
        let malformed =
            |code, message: String| Shape::new(code, message).at(StatusCode::BAD_REQUEST);
        match self {
            Self::Parse(why) => malformed(PARSE_ERROR, format!("Parse error: {why}")),
            Self::InvalidRequest(why) => malformed(INVALID_REQUEST, format!("Invalid request: {why}")),
            Self::HeaderMismatch(why) => malformed(HEADER_MISMATCH, format!("Header mismatch: {why}")),
            Self::UnsupportedVersion(requested) => malformed(UNSUPPORTED_VERSION, "Unsupported protocol version".into())
                .with("supported", Revision::ALL.map(Revision::name).to_vec())
                .with("requested", requested),
            Self::IncompleteMeta => malformed(
                INVALID_PARAMS,
                "_meta must have io.modelcontextprotocol/protocolVersion and io.modelcontextprotocol/clientCapabilities"
                    .into(),
            ),
            Self::UnknownMethod(method) => Shape::new(METHOD_NOT_FOUND, format!("Method not found: {method:.200}"))
                .at(if revision.is_stateless() { StatusCode::NOT_FOUND } else { StatusCode::OK }),
            Self::InvalidParams(why) => Shape::new(INVALID_PARAMS, why),
            Self::UnknownResource(uri) => {
                let code = if revision.is_stateless() { INVALID_PARAMS } else { RESOURCE_NOT_FOUND };
                Shape::new(code, "Resource not found").with("uri", uri)
            }
            Self::Unavailable(why) => Shape::internal("unavailable", why).retry_after(Duration::from_secs(1)),
            Self::RateLimited { limit, retry_after } => {
                Shape::new(RATE_LIMITED, format!("Rate limit exceeded: {limit}")).retry_after(retry_after)
            }
            Self::InvalidTool(name) => Shape::new(INVALID_PARAMS, format!("Invalid tool name: {name:.200}")),
            Self::WrongType(why) => Shape::new(INVALID_REQUEST, why),
            Self::Unpaid(_) | Self::NoBudget => Shape::new(INVALID_REQUEST, NO_BUDGET),
            Self::Denied { asks: false, bill } => {
                Shape::internal("policy_denied", "The gateway's policy does not allow this call").billed(bill)
            }
            Self::Denied { asks: true, bill } => Shape::internal(
                "non_interactive_surface",
                "The gateway's policy needs a person to approve this call, and none can be asked here",
            )
            .billed(bill),
            Self::Call { error: CallError { cause, ambiguous }, bill } => {
                let mut shape = shape_of(cause, revision).billed(bill);
                if ambiguous {
                    shape = shape.with("ambiguous_commit", true);
                    if shape.error.code == INTERNAL_ERROR {
                        shape.error.message += ". Its effect may have happened: check before you try again";
                    }
                }
                shape
            }
            Self::Unbilled(Cause::Upstream(error)) => {
                let code = if error.code == RESOURCE_NOT_FOUND && revision.is_stateless() { INVALID_PARAMS } else { error.code };
                pass_on(RpcError { code, ..*error }, revision)
            }
            Self::Unbilled(cause) => shape_of(cause, revision),
            Self::Panicked => Shape::internal("internal", "Tollgate broke while serving this request")
                .with("ambiguous_commit", true),
        }
    }

    /// The errors that are an HTTP status, so long as no reply has begun.
    pub fn problem(&self) -> Option<Problem> {
        match self {
            Self::Unavailable(why) => Some(Problem::unavailable(why.clone())),
            Self::Unpaid(why) => Some(Problem::new(StatusCode::PAYMENT_REQUIRED, why.clone())),
            Self::Unbilled(Cause::TimedOut)
            | Self::Call { error: CallError { cause: Cause::TimedOut, .. }, .. } => {
                let RpcError { message, data, .. } = self.clone().shape(Revision::March2025).error;
                let members = if let Some(Value::Object(data)) = data { data } else { Map::new() };
                Some(Problem::new(StatusCode::GATEWAY_TIMEOUT, message).with_members(members))
            }
            _ => None,
        }
    }
}

fn shape_of(cause: Cause, revision: Revision) -> Shape {
    match cause {
        Cause::Broke { reason, message } => Shape::internal(&reason, message),
        Cause::Busy { message } => Shape::internal("at_capacity", message)
            .with("retryable", true)
            .retry_after(Duration::from_secs(1)),
        Cause::NotConnected { url } => Shape::internal(
            "not_connected",
            format!("Connect your own account to this service first, at {url}"),
        )
        .with("connect_url", url),
        // These two ask something of the client. Any other code could be taken for one of ours.
        Cause::Upstream(error)
            if matches!(error.code, MISSING_CLIENT_CAPABILITY | URL_ELICITATION_REQUIRED) =>
        {
            pass_on(*error, revision)
        }
        Cause::Upstream(error) => Shape::internal(
            "upstream_error",
            format!("The upstream answered with an error: {}", error.message),
        )
        .with("upstream", json!(error)),
        Cause::Cancelled => Shape::internal("cancelled", "The call was cancelled"),
        Cause::TimedOut => Shape::internal(
            "request_timeout",
            "The request timeout passed, and the call was stopped",
        ),
        Cause::OutOfCredits => Shape::new(INVALID_REQUEST, NO_BUDGET),
        Cause::LedgerAway => {
            Shape::internal("ledger_unavailable", "The ledger could not record the call")
        }
        Cause::Superseded { by } => {
            Shape::internal("run_superseded", format!("The run {by} has replaced this call's run"))
                .with("run_superseded", true)
                .with("superseded_by", by.as_str())
        }
    }
}

fn pass_on(error: RpcError, revision: Revision) -> Shape {
    let is_refusal = error.code == MISSING_CLIENT_CAPABILITY && revision.is_stateless();
    Shape {
        status: if is_refusal { StatusCode::BAD_REQUEST } else { StatusCode::OK },
        retry_after: None,
        error,
    }
}

//! How a dispatched call ends, and the form in which that is stored for replay.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tollgate_ledger::Hold;
use tollgate_model::{CallId, CallOutcome, Credits, RunId};
use tollgate_tool::{Failure, Reply, ReplyKind, RpcError};

/// Why a call has no result. Its JSON form is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Broke {
        reason: String,
        message: String,
    },
    /// There is no room for it now.
    Busy {
        message: String,
    },
    /// The caller must first give this connector a credential of their own.
    NotConnected {
        url: String,
    },
    Upstream(Box<RpcError>),
    Cancelled,
    /// The request timeout passed.
    TimedOut,
    OutOfCredits,
    LedgerAway,
    Superseded {
        by: RunId,
    },
}

impl Cause {
    pub fn broke(reason: &str, message: impl ToString) -> Self {
        Self::Broke { reason: reason.into(), message: message.to_string() }
    }

    pub fn shutting_down() -> Self {
        Self::broke("shutting_down", "The server is shutting down")
    }
}

impl From<Failure> for Cause {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Broke { reason, message } => Self::Broke { reason: reason.into(), message },
            Failure::AnswerLost { message } => {
                Self::Broke { reason: "answer_lost".into(), message }
            }
            Failure::Upstream(error) => Self::Upstream(error.into()),
            Failure::Stopped => Self::Cancelled,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallError {
    pub cause: Cause,
    /// The tool had started, it can have effects, and whether it did is unknown.
    pub ambiguous: bool,
}

impl From<Cause> for CallError {
    fn from(cause: Cause) -> Self {
        Self { cause, ambiguous: false }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Ending(pub Result<Reply, CallError>);

/// The first byte of an encoded ending. A new layout takes a new one.
const REPLY_V1: u8 = 1;
const ERROR_V1: u8 = 2;

impl Ending {
    pub fn failed(cause: Cause, ambiguous: bool) -> Self {
        Self(Err(CallError { cause, ambiguous }))
    }

    /// What the call's record says.
    pub fn outcome(&self) -> CallOutcome {
        match &self.0 {
            Ok(reply) if reply.kind == ReplyKind::Error => CallOutcome::ToolError,
            Ok(_) => CallOutcome::Ok,
            Err(CallError { cause: Cause::Cancelled | Cause::OutOfCredits, .. }) => {
                CallOutcome::Cancelled
            }
            Err(CallError { cause: Cause::Superseded { .. }, .. }) => CallOutcome::Superseded,
            Err(CallError { ambiguous: true, .. }) => CallOutcome::Ambiguous,
            Err(_) => CallOutcome::Failed,
        }
    }

    pub fn encode(&self) -> Bytes {
        match &self.0 {
            Ok(reply) => {
                let mut out = Vec::with_capacity(reply.members.len() + reply.meta.len() + 16);
                out.push(REPLY_V1);
                postcard::to_extend(reply, &mut out).expect("a reply encodes");
                out.into()
            }
            Err(error) => {
                let mut out = vec![ERROR_V1];
                serde_json::to_writer(&mut out, error).expect("an error encodes");
                out.into()
            }
        }
    }

    /// Bytes that this build cannot read tell nothing of what the call did, so it is ambiguous.
    pub fn decode(bytes: &[u8]) -> Self {
        let decoded = match bytes.split_first() {
            Some((&REPLY_V1, rest)) => postcard::from_bytes(rest).ok().map(Ok),
            Some((&ERROR_V1, rest)) => serde_json::from_slice(rest).ok().map(Err),
            _ => None,
        };
        decoded.map_or_else(
            || {
                Self::failed(
                    Cause::broke(
                        "outcome_unreadable",
                        "The call's outcome is in an unknown format",
                    ),
                    true,
                )
            },
            Self,
        )
    }
}

/// A call whose hold has ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Settled {
    pub call: CallId,
    pub cost: Credits,
    pub ending: Ending,
}

impl Settled {
    /// Ends the hold of a call that never reached its tool: it is free, and its idempotency key is unused.
    pub async fn unstarted(hold: Hold, cause: Cause) -> Self {
        let (call, ending) = (hold.call(), Ending::failed(cause, false));
        // If the ledger is away the hold expires, which costs the caller the same nothing.
        let _ = hold.settle(ending.outcome(), Credits::ZERO, None).await;
        Self { call, cost: Credits::ZERO, ending }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_endings_keep_their_bytes() {
        let reply = Ending(Ok(Reply {
            kind: ReplyKind::Error,
            members: "\"a\":1,".into(),
            meta: Bytes::new(),
        }));
        let error = Ending::failed(Cause::Superseded { by: "r2".parse().unwrap() }, true);
        for (ending, stored) in [
            (reply, &b"\x01\x01\x06\"a\":1,\x00"[..]),
            (error, b"\x02{\"cause\":{\"superseded\":{\"by\":\"r2\"}},\"ambiguous\":true}"),
        ] {
            assert_eq!(ending.encode(), stored);
            assert_eq!(Ending::decode(stored), ending);
        }
    }

    #[test]
    fn an_unknown_format_is_ambiguous() {
        assert_eq!(Ending::decode(b"\x7fnew").outcome(), CallOutcome::Ambiguous);
    }
}

//! JSON-RPC messages from an upstream, and our short ones to it.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_tool::{
    Change, Failure, MAX_REPLY_BYTES, MAX_VALUES, Question, Reply, RpcError, check_values,
    with_few_values,
};

/// The largest result, and room for its envelope.
pub(super) const MAX_MESSAGE_BYTES: usize = MAX_REPLY_BYTES + (4 << 10);

pub(super) type Answer = Result<Reply, Failure>;

pub(super) enum Message {
    /// The id is `None` unless it could be one of ours.
    Answer(Option<u64>, Answer),
    Request(Value, Question),
    Notification(Notification),
}

pub(super) struct Notification {
    pub(super) method: String,
    pub(super) params: Value,
}

impl Notification {
    pub(super) fn change(&self) -> Option<Change> {
        Some(match self.method.strip_prefix("notifications/")? {
            "subscriptions/acknowledged" => Change::Watching,
            "tools/list_changed" => Change::Tools,
            "prompts/list_changed" => Change::Prompts,
            "resources/list_changed" => Change::Resources,
            "resources/updated" => Change::Updated(self.params["uri"].as_str()?.into()),
            _ => return None,
        })
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a JSON-RPC message")]
struct Envelope {
    #[serde(default, deserialize_with = "with_few_values")]
    id: Option<Value>,
    method: Option<String>,
    #[serde(default, deserialize_with = "with_few_values")]
    params: Option<Value>,
    result: Option<Outcome>,
    #[serde(default, deserialize_with = "with_few_values")]
    error: Option<RpcError>,
}

#[derive(Deserialize)]
struct Outcome(#[serde(deserialize_with = "Reply::from_result")] Reply);

impl Message {
    /// Anything that is no message reads as a lost answer, to whichever request it names.
    pub(super) fn parse(text: &[u8]) -> Self {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let Envelope { id, method, params, result, error } = match serde_json::from_slice(text) {
            Ok(envelope) => envelope,
            Err(error) => {
                #[derive(Deserialize)]
                struct Addressed {
                    #[serde(deserialize_with = "with_few_values")]
                    id: Value,
                    method: Option<()>,
                }
                let id = serde_json::from_slice::<Addressed>(text).ok();
                let id = id.filter(|to| to.method.is_none()).and_then(|to| our_id(&to.id));
                return Self::Answer(id, Err(nonsense(error)));
            }
        };
        match (method, id) {
            (Some(method), Some(id)) => Self::Request(id, Question { method, params }),
            (Some(method), None) => {
                Self::Notification(Notification { method, params: params.unwrap_or_default() })
            }
            (None, id) => {
                let answer = match (error, result) {
                    (Some(error), _) => Err(Failure::Upstream(error)),
                    (None, Some(Outcome(reply))) => Ok(reply),
                    (None, None) => Err(nonsense("it has neither a result nor an error")),
                };
                Self::Answer(id.as_ref().and_then(our_id), answer)
            }
        }
    }
}

/// Our ids and progress tokens are numbers, which some servers send back as text.
pub(super) fn our_id(id: &Value) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}

pub(super) fn nonsense(why: impl std::fmt::Display) -> Failure {
    Failure::answer_lost(format_args!("the upstream's answer is not valid MCP: {why:.300}"))
}

/// A result that we read ourselves.
pub(super) fn contents(reply: &Reply) -> Result<Value, Failure> {
    for members in [&reply.members, &reply.meta] {
        check_values(members, MAX_VALUES).map_err(nonsense)?;
    }
    reply.to_value().map_err(nonsense)
}

pub(crate) fn method_not_found(method: &str) -> RpcError {
    RpcError { code: -32601, message: format!("Method not found: {method}"), data: None }
}

/// What we say to a request that no client will see.
pub(super) fn own_answer(question: &Question) -> Result<Value, RpcError> {
    match question.method.as_str() {
        "ping" => Ok(json!({})),
        method => Err(method_not_found(method)),
    }
}

pub(super) fn response(id: &Value, answer: Result<Value, RpcError>) -> Bytes {
    let message = match answer {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
    };
    message.to_string().into()
}

pub(super) fn notification(method: &str, params: Value) -> Bytes {
    json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string().into()
}

//! Reads a request body into JSON-RPC messages. Ids and parameters stay as the client's own text.

use std::ops::Range;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use smol_str::SmolStr;
use tollgate_tool::{MAX_VALUES, RpcError, check_values};

use super::error::Error;

/// The most messages in one batch.
const MAX_BATCH: usize = 100;
/// The longest request id or progress token. Each is repeated in what we send.
const MAX_ID_BYTES: usize = 1024;

/// A request id or progress token: a JSON string or number, exactly as it was sent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Id(SmolStr);

impl Id {
    pub fn parse(raw: &RawValue) -> Option<Self> {
        let text = raw.get();
        let is_scalar =
            text.starts_with(|first: char| first == '"' || first == '-' || first.is_ascii_digit());
        (is_scalar && text.len() <= MAX_ID_BYTES).then(|| Self(text.into()))
    }

    pub fn json(&self) -> &str {
        &self.0
    }
}

pub(crate) struct Request {
    pub id: Id,
    pub method: String,
    pub params: Params,
}

/// A message's `params`, still inside the body that they came in.
#[derive(Default)]
pub(crate) struct Params {
    body: bytes::Bytes,
    span: Range<usize>,
}

impl Params {
    /// Absent parameters read as an empty object.
    pub fn read<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        let text = if self.span.is_empty() { b"{}" } else { &self.body[self.span.clone()] };
        if !text.starts_with(b"{") {
            return Err(Error::InvalidParams("params must be an object".into()));
        }
        serde_json::from_slice(text).map_err(|error| Error::InvalidParams(error.to_string()))
    }
}

pub(crate) enum Message {
    Request(Request),
    Notification {
        method: String,
        params: Params,
    },
    /// The client's answer to a question of ours.
    Response {
        id: Id,
        answer: Result<Value, RpcError>,
    },
    Invalid {
        id: Option<Id>,
        error: Error,
    },
}

pub(crate) enum Body {
    One(Message),
    Batch(Vec<Message>),
}

impl Body {
    pub fn parse(body: &bytes::Bytes) -> Result<Self, Error> {
        check_values(body, MAX_VALUES).map_err(|error| Error::InvalidRequest(error.to_string()))?;
        let text = std::str::from_utf8(body)
            .map_err(|error| Error::Parse(format!("it is not UTF-8: {error}")))?;
        let text = text.trim_start_matches('\u{feff}').trim_ascii_start();
        if !text.starts_with('[') {
            return Ok(Self::One(Message::parse(body, text)));
        }
        let members: Vec<&RawValue> =
            serde_json::from_str(text).map_err(|error| Error::Parse(error.to_string()))?;
        if !(1..=MAX_BATCH).contains(&members.len()) {
            return Err(Error::InvalidRequest(format!(
                "a batch must have 1 to {MAX_BATCH} messages"
            )));
        }
        Ok(Self::Batch(members.iter().map(|member| Message::parse(body, member.get())).collect()))
    }

    pub fn messages(&self) -> &[Message] {
        match self {
            Self::One(message) => std::slice::from_ref(message),
            Self::Batch(messages) => messages,
        }
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    id: Option<&'a RawValue>,
    method: Option<Value>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    result: Option<Value>,
    error: Option<RpcError>,
}

/// A null id is a mistake, where an absent one makes a notification.
fn even_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl Message {
    /// `text` is a part of `body`.
    fn parse(body: &bytes::Bytes, text: &str) -> Self {
        let invalid =
            |id, why: &str| Self::Invalid { id, error: Error::InvalidRequest(why.into()) };
        let envelope: Envelope = match serde_json::from_str(text) {
            Ok(envelope) if text.starts_with('{') => envelope,
            Ok(_) => return invalid(None, "a message must be a JSON object"),
            Err(error) => {
                return match serde_json::from_str::<serde::de::IgnoredAny>(text) {
                    Ok(_) => invalid(None, &format!("it is not a JSON-RPC message: {error}")),
                    Err(error) => {
                        Self::Invalid { id: None, error: Error::Parse(error.to_string()) }
                    }
                };
            }
        };
        let id = match envelope.id.map(Id::parse) {
            Some(None) => {
                return invalid(
                    None,
                    &format!("id must be a string or a number of at most {MAX_ID_BYTES} bytes"),
                );
            }
            id => id.flatten(),
        };
        if envelope.jsonrpc.map(RawValue::get) != Some("\"2.0\"") {
            return invalid(id, "jsonrpc must be \"2.0\"");
        }
        let params = envelope.params.map_or_else(Params::default, |params| {
            let start = params.get().as_ptr().addr() - body.as_ptr().addr();
            Params { body: body.clone(), span: start..start + params.get().len() }
        });
        match (id, envelope.method, envelope.result, envelope.error) {
            (Some(id), Some(Value::String(method)), ..) => {
                Self::Request(Request { id, method, params })
            }
            (None, Some(Value::String(method)), ..) => Self::Notification { method, params },
            (Some(id), None, Some(result), None) => Self::Response { id, answer: Ok(result) },
            (Some(id), None, None, Some(error)) => Self::Response { id, answer: Err(error) },
            (id, ..) => invalid(id, "method must be a string"),
        }
    }
}

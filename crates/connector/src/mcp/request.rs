//! A request to an upstream, and its text in either era of the protocol.

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::sync::mpsc;
use tollgate_tool::{Arguments, Call, Change, Tool};

use super::abilities::Abilities;

/// The revision with no handshake, where each request says who is asking.
pub(super) const MODERN: &str = "2026-07-28";
pub(super) const CLIENT_INFO: &str =
    concat!(r#"{"name":"tollgate","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(super) method: &'a str,
    pub(super) params: Params<'a>,
    /// The call that it is made for, if any.
    pub(super) call: Option<&'a Call>,
    /// What continues an `input_required` result.
    pub(super) input_responses: Option<&'a Value>,
    pub(super) request_state: Option<&'a str>,
    /// Where the notifications of a `subscriptions/listen` go.
    pub(super) changes: Option<&'a mpsc::Sender<Change>>,
}

#[derive(Clone, Copy)]
pub(super) enum Params<'a> {
    Tool(&'a Tool, &'a Arguments),
    Other(Option<&'a Map<String, Value>>),
}

impl<'a> Request<'a> {
    pub(crate) fn tool(tool: &'a Tool, arguments: &'a Arguments) -> Self {
        Self::with("tools/call", Params::Tool(tool, arguments))
    }

    pub(crate) fn new(method: &'a str, params: &'a Map<String, Value>) -> Self {
        Self::with(method, Params::Other(Some(params)))
    }

    /// One of our own, for no call.
    pub(super) fn own(method: &'a str, params: &'a Value) -> Self {
        Self::with(method, Params::Other(params.as_object()))
    }

    fn with(method: &'a str, params: Params<'a>) -> Self {
        let (call, input_responses, request_state, changes) = (None, None, None, None);
        Self { method, params, call, input_responses, request_state, changes }
    }

    /// Whether sending it twice can do no harm.
    pub(super) fn is_repeatable(&self) -> bool {
        match self.params {
            Params::Tool(tool, _) => tool.read_only,
            Params::Other(_) => self.method != "tools/call",
        }
    }

    pub(super) fn is_handshake(&self) -> bool {
        matches!(self.method, "initialize" | "server/discover")
    }

    pub(super) fn abilities(&self) -> Abilities {
        self.call.map(|call| Abilities::of(&call.client.capabilities)).unwrap_or_default()
    }

    /// The call's key. Each round of input is a different request, so it gets a key of its own.
    pub(super) fn idempotency_key(&self) -> Option<String> {
        let key = self.call?.upstream_key.as_ref()?;
        if self.input_responses.is_none() && self.request_state.is_none() {
            return Some(key.clone());
        }
        let round = serde_json::to_vec(&(key, self.request_state, self.input_responses)).ok()?;
        Some(blake3::hash(&round).to_hex().to_string())
    }

    pub(super) fn encode(&self, id: u64, modern: bool) -> Bytes {
        let arguments = match self.params {
            Params::Tool(_, arguments) => arguments.text().get().len(),
            Params::Other(_) => 0,
        };
        let mut out = Writer(Vec::with_capacity(arguments + 512));
        out.raw(r#"{"jsonrpc":"2.0","id":"#).json(&id).raw(r#","method":"#).json(self.method);
        out.raw(r#","params":{"#);
        match self.params {
            Params::Tool(tool, arguments) => {
                out.raw(r#""name":"#).json(&tool.spec.name);
                out.raw(r#","arguments":"#).raw(arguments.text().get()).raw(",");
            }
            Params::Other(params) => out.members(params.into_iter().flatten(), |key| {
                matches!(key, "_meta" | "inputResponses" | "requestState")
            }),
        }
        if modern {
            out.optional("inputResponses", self.input_responses);
            out.optional("requestState", self.request_state);
        }
        let before_meta = out.0.len();
        let empty_meta = out.raw(r#""_meta":{"#).0.len();
        self.write_meta(&mut out, id, modern);
        if out.0.len() == empty_meta {
            out.0.truncate(before_meta);
        } else {
            out.close().raw(",");
        }
        out.close().raw("}");
        out.0.into()
    }

    fn write_meta(&self, out: &mut Writer, id: u64, modern: bool) {
        if let Some(Call { client, traceparent, .. }) = self.call {
            out.members(client.meta.iter(), |key| {
                matches!(key, "progressToken" | "traceparent")
                    || key.starts_with("io.modelcontextprotocol/")
            });
            out.optional("progressToken", client.wants_progress.then_some(id));
            let theirs = || client.meta.get("traceparent")?.as_str();
            out.optional("traceparent", traceparent.as_deref().or_else(theirs));
            let log_level = client.log_level.as_ref().filter(|_| modern);
            out.optional("io.modelcontextprotocol/logLevel", log_level);
        }
        if modern {
            out.raw(r#""io.modelcontextprotocol/protocolVersion":""#).raw(MODERN);
            out.raw(r#"","io.modelcontextprotocol/clientInfo":"#).raw(CLIENT_INFO);
            out.raw(r#","io.modelcontextprotocol/clientCapabilities":"#);
            out.json(&self.abilities()).raw(",");
        }
    }
}

/// Writes JSON in which every member is followed by a comma until its object is closed.
struct Writer(Vec<u8>);

impl Writer {
    fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    fn json(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut self.0, value).expect("JSON values serialise");
        self
    }

    fn optional(&mut self, key: &str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.json(key).raw(":").json(&value).raw(",");
        }
    }

    fn members<'a>(
        &mut self,
        members: impl Iterator<Item = (&'a String, &'a Value)>,
        is_ours: impl Fn(&str) -> bool,
    ) {
        for (key, value) in members.filter(|(key, _)| !is_ours(key)) {
            self.optional(key, Some(value));
        }
    }

    fn close(&mut self) -> &mut Self {
        self.0.pop_if(|last| *last == b',');
        self.raw("}")
    }
}

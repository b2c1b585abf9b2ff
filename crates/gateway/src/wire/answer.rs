//! Writes the messages that we send.

use std::io::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tollgate_dispatch::Settled;
use tollgate_model::{CallId, Credits};
use tollgate_tool::{Reply, ReplyKind, RpcError};

use super::error::Error;
use super::message::Id;
use super::revision::Revision;

/// This server, as MCP's `Implementation`.
pub(crate) const SERVER_INFO: &str =
    concat!(r#"{"name":"tollgate","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);

/// What a call was charged.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Bill {
    pub id: CallId,
    pub cost: Credits,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Success {
    pub reply: Reply,
    pub bill: Option<Bill>,
}

/// How a request ends.
pub(crate) type Outcome = Result<Success, Error>;

impl Success {
    pub fn of(value: &Value) -> Self {
        Reply::object(value).into()
    }

    pub fn from_settled(Settled { call, cost, ending }: Settled) -> Outcome {
        let bill = Bill { id: call, cost };
        ending
            .0
            .map(|reply| Self { reply, bill: Some(bill) })
            .map_err(|error| Error::Call { error, bill })
    }

    pub fn write(&self, id: &Id, revision: Revision, out: &mut Vec<u8>) {
        let Reply { kind, members, meta } = &self.reply;
        out.reserve(members.len() + meta.len() + 256);
        extend(
            out,
            [br#"{"jsonrpc":"2.0","id":"#, id.json().as_bytes(), br#","result":{"#, members],
        );
        if revision.is_stateless() {
            let kind =
                if *kind == ReplyKind::InputRequired { "input_required" } else { "complete" };
            extend(out, [br#""resultType":""#, kind.as_bytes(), b"\","]);
        }
        if revision.is_stateless() || self.bill.is_some() || !meta.is_empty() {
            extend(out, [br#""_meta":{"#, meta]);
            if let Some(Bill { id, cost }) = self.bill {
                write!(out, r#""dev.tollgate/call":{{"id":"{id}","cost":{cost}}},"#)
                    .expect("memory takes any write");
            }
            if revision.is_stateless() {
                extend(out, [br#""io.modelcontextprotocol/serverInfo":"#, SERVER_INFO.as_bytes()]);
            }
            close(out);
        }
        close(out);
        out.push(b'}');
    }
}

impl From<Reply> for Success {
    fn from(reply: Reply) -> Self {
        Self { reply, bill: None }
    }
}

/// With no id to repeat, JSON-RPC says null. From 2025-11-25 on, MCP says to leave it out.
pub(crate) fn write_error(
    id: Option<&Id>,
    error: &RpcError,
    revision: Revision,
    out: &mut Vec<u8>,
) {
    out.extend(br#"{"jsonrpc":"2.0","#);
    match (id, revision) {
        (Some(id), _) => extend(out, [br#""id":"#, id.json().as_bytes(), b","]),
        (None, Revision::March2025 | Revision::June2025) => out.extend(br#""id":null,"#),
        (None, _) => {}
    }
    out.extend(br#""error":"#);
    serde_json::to_writer(&mut *out, error).expect("an error serialises");
    out.push(b'}');
}

/// A notification, or with an `id` a request of ours.
#[derive(Serialize)]
pub(crate) struct Outbound<'a, P> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<&'a str>,
    method: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<P>,
}

impl<'a, P: Serialize> Outbound<'a, P> {
    pub fn new(method: &'a str, params: Option<P>) -> Self {
        Self { jsonrpc: "2.0", id: None, method, params }
    }
}

fn extend<const N: usize>(out: &mut Vec<u8>, parts: [&[u8]; N]) {
    parts.into_iter().for_each(|part| out.extend_from_slice(part));
}

/// Ends an object whose members were each written with a comma after them.
fn close(out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(b'}');
}

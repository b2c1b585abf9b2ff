//! The spans of a call, named as OpenTelemetry's conventions for MCP have them. None of them holds
//! an argument, a result or an error's message, any of which can quote a secret.

use opentelemetry::trace::Status;
use tollgate_model::{AccountId, CallId, CallOutcome, Credits, GatewayId};
use tracing::{Span, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::{TraceContext, export};

/// The target of every span that is exported.
pub(crate) const TARGET: &str = module_path!();

/// How much of a text that the caller chose goes into a span.
const MAX_TEXT_BYTES: usize = 128;

/// What the root span says of a request.
#[derive(Debug, Clone, Copy, Default)]
pub struct McpRequest<'a> {
    pub method: &'a str,
    pub tool: Option<&'a str>,
    pub id: Option<&'a str>,
    pub revision: &'a str,
}

impl TraceContext {
    /// The span of a whole request.
    pub fn request_span(self, request: &McpRequest<'_>) -> Span {
        self.adopt(|| mcp_span(&Span::none(), "server", request))
    }

    /// A child of this context, which may have come from another task or another node.
    pub fn span(self, name: &'static str) -> Span {
        self.adopt(|| info_span!(parent: None, "step", otel.name = name))
    }

    fn adopt(self, open: impl FnOnce() -> Span) -> Span {
        if !self.sampled() {
            return Span::none();
        }
        let span = open();
        match self.parent() {
            // It fails only for a span that has been entered, and this one is new.
            Some(parent) => drop(span.set_parent(parent)),
            None => export::begin_trace(self.trace_id(), &span),
        }
        span
    }
}

/// One step of the work that `parent` stands for.
pub fn child_span(parent: &Span, name: &'static str) -> Span {
    if parent.is_none() {
        return Span::none();
    }
    info_span!(parent: parent, "step", otel.name = name)
}

/// The span of a request to an upstream.
pub fn client_span(parent: &Span, method: &str, tool: &str) -> Span {
    if parent.is_none() {
        return Span::none();
    }
    mcp_span(parent, "client", &McpRequest { method, tool: Some(tool), ..McpRequest::default() })
}

fn mcp_span(parent: &Span, kind: &str, request: &McpRequest<'_>) -> Span {
    let (method, tool) = (clip(request.method), request.tool.map(clip));
    info_span!(
        parent: parent,
        "request",
        otel.name = tool.map_or_else(|| method.to_owned(), |tool| format!("{method} {tool}")),
        otel.kind = kind,
        mcp.method.name = method,
        mcp.protocol.version = Some(clip(request.revision)).filter(|text| !text.is_empty()),
        jsonrpc.request.id = request.id.map(clip),
        gen_ai.operation.name = tool.map(|_| "execute_tool"),
        gen_ai.tool.name = tool,
    )
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

pub fn record_tenant(span: &Span, account: &AccountId, gateway: &GatewayId) {
    if !span.is_none() {
        span.set_attribute("tollgate.account", account.to_string());
        span.set_attribute("tollgate.gateway", gateway.to_string());
    }
}

/// Records how an admitted call was settled.
pub fn record_call(span: &Span, id: CallId, outcome: CallOutcome, cost: Credits) {
    if !span.is_none() {
        span.set_attribute("tollgate.call.id", id.to_string());
        span.set_attribute("tollgate.outcome", outcome.as_str());
        span.set_attribute("tollgate.cost", i64::try_from(cost.0).unwrap_or(i64::MAX));
        if outcome == CallOutcome::ToolError {
            record_error(span, "tool_error");
        }
    }
}

/// Records that the answer was a JSON-RPC error.
pub fn record_rpc_error(span: &Span, code: i64) {
    if !span.is_none() {
        span.set_attribute("rpc.response.status_code", code.to_string());
        fail(span, code.to_string());
    }
}

/// Records any other failure, under a name from a small set.
pub fn record_error(span: &Span, kind: &'static str) {
    if !span.is_none() {
        fail(span, kind.to_owned());
    }
}

fn fail(span: &Span, kind: String) {
    span.set_attribute("error.type", kind);
    span.set_status(Status::error(""));
}

//! What each MCP method does.

pub(crate) mod changes;
mod handshake;
mod listing;
mod prompts;
mod relay;
mod resources;

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures::FutureExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tollgate_telemetry::{McpRequest, TraceContext};
use tollgate_tool::RpcError;
use tracing::{Instrument, Span};

use crate::exchange::{Exchange, TRACEPARENT};
use crate::signal::switchboard::Connected;
use crate::signal::{self, Signal, parked};
use crate::transport::mirrored;
use crate::visit::Visit;
use crate::wire::answer::{Outcome, Success};
use crate::wire::error::Error;
use crate::wire::message::{Id, Params, Request};
use crate::wire::params::Common;
use crate::{billing, call};

pub(crate) async fn serve(visit: &Arc<Visit>, request: Request) -> Outcome {
    let params = request.params.read().and_then(|params: Common| {
        mirrored::check_request(visit.revision, &visit.headers, &request.method, &params)?;
        Ok(params)
    });
    if visit.owes_billing_check && !params.as_ref().is_ok_and(|it| it.request_state.is_none()) {
        Box::pin(billing::check_late(visit, &request)).await?;
    }
    let mut params = params?;
    if let Some(state) = &params.request_state
        && let Some(outcome) = parked::resume(visit, state, &params.input_responses).boxed().await
    {
        return outcome;
    }
    let (trace, span) = trace(visit, &request, &params);
    let connected = visit.shared.switchboard.connect(Exchange::new(
        visit.clone(),
        request.id.clone(),
        &mut params,
        trace,
    ));
    let may_park =
        (visit.revision.is_stateless() && connected.0.can_be_asked()).then(|| connected.0.clone());
    let work = || run(connected, request, params, span);
    match may_park {
        Some(exchange) => parked::run(exchange, trace.scope(work())).boxed().await,
        None => trace.scope(pin!(work())).await,
    }
}

fn trace(visit: &Visit, request: &Request, params: &Common) -> (TraceContext, Span) {
    let in_meta = params.meta.as_ref().and_then(|meta| meta.traceparent.as_deref());
    let trace =
        TraceContext::begin(in_meta.or_else(|| visit.headers.get(&TRACEPARENT)?.to_str().ok()));
    let span = trace.request_span(&McpRequest {
        method: &request.method,
        tool: params.name.as_deref().filter(|_| request.method == "tools/call"),
        id: Some(request.id.json().trim_matches('"')),
        revision: visit.revision.name(),
    });
    tollgate_telemetry::record_tenant(
        &span,
        &visit.identity.origin.account,
        &visit.identity.origin.gateway,
    );
    // Neither has a time of its own: one comes before the body, which may name the trace, and the
    // other usually shares the hold's.
    drop([
        tollgate_telemetry::child_span(&span, "authentication"),
        tollgate_telemetry::child_span(&span, "billing state"),
    ]);
    (trace.within(&span), span)
}

async fn run(connected: Connected, request: Request, params: Common, span: Span) -> Outcome {
    let exchange = &connected.0;
    let work = pin!(async {
        match request.method.as_str() {
            "tools/call" => call::serve(exchange, &request, params, &span).await,
            _ => other(exchange, &request, params).boxed().await,
        }
    });
    // A hold that a panic drops ends by itself, and the client must still hear something.
    let outcome = AssertUnwindSafe(work.instrument(span.clone()))
        .catch_unwind()
        .await
        .unwrap_or_else(|_| Err(Error::Panicked));
    if let Err(error) = &outcome
        && !span.is_none()
    {
        tollgate_telemetry::record_rpc_error(
            &span,
            error.clone().shape(exchange.visit.revision).error.code,
        );
    }
    outcome
}

async fn other(exchange: &Arc<Exchange>, request: &Request, params: Common) -> Outcome {
    let visit = &exchange.visit;
    match (request.method.as_str(), visit.revision.is_stateless()) {
        ("tools/list", _) => listing::list(exchange, &params).await,
        ("resources/list", _) => resources::list(exchange, &params).await,
        ("resources/templates/list", _) => resources::list_templates(exchange, &params).await,
        ("resources/read", _) => resources::read(exchange, params).await,
        ("prompts/list", _) => prompts::list(exchange, &params).await,
        ("prompts/get", _) => prompts::get(exchange, params).await,
        ("completion/complete", _) => {
            prompts::complete(exchange, request.params.read()?, params).await
        }
        ("server/discover", true) => handshake::discover(visit).await,
        ("subscriptions/listen", true) => changes::listen(exchange, request.params.read()?).await,
        ("initialize", false) => handshake::initialize(visit, request.params.read()?).await,
        ("ping", false) => Ok(Success::of(&json!({}))),
        ("logging/setLevel", false) => {
            handshake::set_log_level(visit, request.params.read()?).await
        }
        ("resources/subscribe", false) => changes::subscribe(exchange, params, true).await,
        ("resources/unsubscribe", false) => changes::subscribe(exchange, params, false).await,
        (method, _) => Err(Error::UnknownMethod(method.into())),
    }
}

/// A notification gets no answer, so one that makes no sense is ignored.
pub(crate) async fn hear(visit: &Visit, method: &str, params: &Params) {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Cancelled {
        request_id: Box<RawValue>,
    }
    if method == "notifications/cancelled"
        && let Ok(Cancelled { request_id }) = params.read()
    {
        signal::send(visit, Signal::Cancel { request: request_id.get().into() }).await;
    }
}

pub(crate) async fn hear_answer(visit: &Visit, id: &Id, answer: Result<Value, RpcError>) {
    if let Ok(question) = serde_json::from_str(id.json()) {
        signal::send(visit, Signal::Answer { question, answer }).await;
    }
}

/// Our lists come whole, so no cursor is one of ours.
fn refuse_cursor(params: &Common) -> Result<(), Error> {
    match params.cursor.as_deref() {
        None | Some("") => Ok(()),
        Some(_) => Err(Error::InvalidParams("Invalid cursor: this list has one page".into())),
    }
}

/// Under 2026-07-28 a list or a resource says how it may be cached. Ours depend on the caller.
fn cacheable(visit: &Visit, mut result: Value) -> Value {
    if visit.revision.is_stateless() {
        result["ttlMs"] = result.get("ttlMs").cloned().unwrap_or(json!(0));
        result["cacheScope"] = json!("private");
    }
    result
}

//! The way of a `tools/call`, from the third check on. The first is the transport's, and so is the
//! second unless the call is small and alone: then the second to fourth take one trip together.

mod budget;
mod meta_tools;
mod overload;
pub(crate) mod presentation;
pub(crate) mod rate;
pub(crate) mod retry;

use std::pin::pin;
use std::sync::Arc;

use serde_json::value::RawValue;
use tollgate_catalog::{Effect, Entry, Source};
use tollgate_dispatch::{Job, McpServer, Settled};
use tollgate_fail_point::fail_point;
use tollgate_ledger::{Hold, Passed};
use tollgate_model::{CallOutcome, Credits, RunId};
use tollgate_telemetry::metrics::{self, Step};
use tollgate_telemetry::{child_span, record_call};
use tollgate_tool::Arguments;
use tracing::{Instrument, Span};

use self::budget::Allocation;
use self::presentation::Choice;
use self::retry::Retry;
use crate::billing;
use crate::exchange::Exchange;
use crate::identity::{MCP_SERVERS, header_text};
use crate::transport::mirrored;
use crate::wire::answer::{Bill, Outcome, Success};
use crate::wire::error::Error;
use crate::wire::message::Request;
use crate::wire::params::Common;

/// A call whose name and arguments are good.
struct Checked<'a> {
    entry: &'a Entry,
    arguments: Arguments,
    run: Option<RunId>,
    retry: Option<Retry>,
    mcp_servers: Vec<McpServer>,
}

enum Wanted<'a> {
    Tool(Checked<'a>),
    Meta(meta_tools::Lookup<'a>),
}

pub(crate) async fn serve(
    exchange: &Arc<Exchange>,
    request: &Request,
    mut params: Common,
    span: &Span,
) -> Outcome {
    let visit = &exchange.visit;
    let choice =
        presentation::choose(&visit.identity, params.name.as_deref(), params.arguments.take());
    let tool = choice.as_ref().ok().and_then(Choice::entry);
    overload::check(visit, tool)?;
    let rate_limit =
        || Box::pin(rate::call(visit, tool)).instrument(child_span(span, "rate limit"));

    // A call that continues another has had its billing state checked after all.
    let is_billed_here = visit.owes_billing_check && params.request_state.is_none();
    if !is_billed_here {
        rate_limit().await?;
    }
    let wanted = match choice {
        Ok(Choice::Tool { entry, arguments, is_direct }) => child_span(span, "arguments")
            .in_scope(|| check(exchange, entry, arguments, is_direct, &params))
            .map(Wanted::Tool)
            .map_err(|error| (Step::Arguments, error)),
        Ok(Choice::Meta(lookup)) => Ok(Wanted::Meta(lookup)),
        Err(error) => Err((Step::Name, error)),
    };
    let budget = child_span(span, "budget hold");
    let passed = match &wanted {
        _ if !is_billed_here => Passed::RateLimit,
        Ok(Wanted::Tool(call)) => {
            pin!(budget::enter(exchange, call)).instrument(budget.clone()).await?
        }
        _ => Passed::Nothing,
    };
    // What that has not passed is asked step by step, so that the first refusal is the one given.
    if let Passed::Nothing = passed {
        Box::pin(billing::check_late(visit, request)).await?;
    }
    if let Passed::Nothing | Passed::BillingState = passed {
        rate_limit().await?;
    } else if is_billed_here {
        drop(child_span(span, "rate limit"));
    }
    let call = match wanted {
        Ok(Wanted::Tool(call)) => call,
        Ok(Wanted::Meta(lookup)) => return Box::pin(meta_tools::answer(exchange, lookup)).await,
        Err((step, error)) => {
            metrics::refused(step);
            return Err(error);
        }
    };
    let allocation = match passed {
        Passed::Budget(hold) => Allocation::Held(hold),
        _ => {
            let request = budget::request(exchange, &call);
            Box::pin(budget::hold(exchange, request)).instrument(budget.clone()).await?
        }
    };
    drop(budget);
    let settled = match allocation {
        Allocation::Held(hold) => {
            fail_point("after_hold");
            let hold = pin!(autonomy(exchange, &call, hold))
                .instrument(child_span(span, "autonomy"))
                .await?;
            fail_point("after_policy");
            let entry = call.entry;
            let settled = dispatch(exchange, call, hold, &mut params).await;
            let bill = Bill { id: settled.call, cost: settled.cost };
            log(exchange, entry, settled.ending.outcome(), &bill);
            settled
        }
        Allocation::Replayed(settled) => {
            open_stream(exchange, call.entry);
            settled
        }
    };
    fail_point("after_settlement");
    record_call(span, settled.call, settled.ending.outcome(), settled.cost);
    Success::from_settled(settled)
}

fn check<'a>(
    exchange: &Exchange,
    entry: &'a Entry,
    arguments: Option<Box<RawValue>>,
    is_direct: bool,
    params: &Common,
) -> Result<Checked<'a>, Error> {
    let visit = &exchange.visit;
    let arguments = presentation::parse_arguments(&entry.name, arguments)?;
    entry
        .validate(&arguments)
        .map_err(|error| presentation::invalid_arguments(&entry.name, error))?;
    if is_direct && visit.revision.is_stateless() {
        mirrored::check_arguments(
            &visit.headers,
            &entry.tool.spec.input_schema,
            arguments.value(),
        )?;
    }
    let meta = params.meta.as_ref().expect("an exchange has made it");
    let run = retry::marker(meta.run.as_deref(), &visit.headers, &retry::RUN_ID)?;
    let key = retry::key(&visit.headers, meta, visit.is_batch.then_some(&exchange.id))?;
    // A chat front end sends the header with every call, and only one tool has a use for it.
    let mcp_servers = match entry.source {
        Source::Builtin(_) if entry.name == "sub_agent" => {
            header_text(&visit.headers, &MCP_SERVERS)
                .and_then(|names| {
                    visit.identity.grant(&visit.shared.grant_secret, names.unwrap_or_default())
                })
                .map_err(Error::InvalidParams)?
        }
        _ => Vec::new(),
    };
    Ok(Checked {
        entry,
        // A run belongs to a workspace, so an anonymous caller's takes no part.
        run: run.filter(|_| visit.identity.origin.workspace.is_some()),
        retry: key.map(|key| Retry::new(visit, &key, &entry.name, &arguments)),
        mcp_servers,
        arguments,
    })
}

/// Step 5. Nobody can be asked over MCP, so `ask` refuses too.
async fn autonomy(exchange: &Exchange, call: &Checked<'_>, hold: Hold) -> Result<Hold, Error> {
    let effect = call.entry.decide(&call.arguments, exchange.visit.identity.facts());
    if effect == Effect::Allow {
        return Ok(hold);
    }
    metrics::refused(Step::Autonomy);
    let bill = Bill { id: hold.call(), cost: Credits::ZERO };
    // If the ledger is away the hold expires, which costs the caller the same nothing.
    let _ = Box::pin(hold.settle(CallOutcome::Denied, Credits::ZERO, None)).await;
    log(exchange, call.entry, CallOutcome::Denied, &bill);
    Err(Error::Denied { asks: effect == Effect::Ask, bill })
}

async fn dispatch(
    exchange: &Arc<Exchange>,
    call: Checked<'_>,
    hold: Hold,
    params: &mut Common,
) -> Settled {
    let Checked { entry, arguments, run, retry, mcp_servers } = call;
    let job = Job {
        origin: exchange.visit.identity.origin.clone(),
        target: (&entry.source).into(),
        tool: entry.tool.clone(),
        arguments,
        price: entry.price,
        run,
        retry_key: retry.map(|retry| retry.upstream_key),
        mcp_servers,
        links: crate::files::links::for_tool(&exchange.visit, entry),
        client: exchange.client(params),
        trace: exchange.trace,
    };
    let has_own_timeout = open_stream(exchange, entry);
    let call = pin!(exchange.visit.shared.executor.call(job, hold, exchange.line()));
    exchange.attend(call, has_own_timeout).await
}

fn log(exchange: &Exchange, entry: &Entry, outcome: CallOutcome, bill: &Bill) {
    let origin = &exchange.visit.identity.origin;
    tracing::info!(
        target: "tollgate::calls",
        call = %bill.id,
        account = origin.account.as_str(),
        gateway = origin.gateway.as_str(),
        caller = origin.caller.as_str(),
        tool = entry.name,
        outcome = outcome.as_str(),
        cost = bill.cost.0,
        "a call ended"
    );
}

/// Begins the reply of a tool that streams, and says whether it did.
fn open_stream(exchange: &Exchange, entry: &Entry) -> bool {
    let streams = entry.tool.streams && exchange.visit.accept.events;
    if streams {
        exchange.visit.outbox.open();
    }
    streams
}

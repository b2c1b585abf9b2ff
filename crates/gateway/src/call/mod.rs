//! The way of a `tools/call`, once it is authenticated: admission, the policy, and dispatch.

mod admission;
mod budget;
mod meta_tools;
mod overload;
pub(crate) mod presentation;
pub(crate) mod rate;
pub(crate) mod retry;

use std::pin::pin;
use std::sync::Arc;

use tollgate_catalog::{Effect, Entry};
use tollgate_dispatch::{Job, McpServer, Settled};
use tollgate_fail_point::fail_point;
use tollgate_ledger::Hold;
use tollgate_model::{CallOutcome, Credits, RunId};
use tollgate_telemetry::metrics::{self, Step};
use tollgate_telemetry::{child_span, record_call};
use tollgate_tool::Arguments;
use tracing::{Instrument, Span};

use self::admission::Admitted;
use self::budget::Allocation;
use self::retry::Retry;
use crate::exchange::Exchange;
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

pub(crate) async fn serve(
    exchange: &Arc<Exchange>,
    request: &Request,
    mut params: Common,
    span: &Span,
) -> Outcome {
    let (call, allocation) = match admission::admit(exchange, request, &mut params, span).await? {
        Admitted::Tool(call, allocation) => (call, allocation),
        Admitted::Meta(lookup) => return Box::pin(meta_tools::answer(exchange, lookup)).await,
    };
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

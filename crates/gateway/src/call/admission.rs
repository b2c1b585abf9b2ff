//! Steps 2 to 4, with a call's name and arguments. A call that is small and alone takes the three in
//! one trip. For any other, the transport has made step 2 already.

use std::pin::pin;

use serde_json::value::RawValue;
use tollgate_catalog::{Entry, Source};
use tollgate_ledger::Passed;
use tollgate_telemetry::child_span;
use tollgate_telemetry::metrics::{self, Step};
use tracing::{Instrument, Span};

use super::budget::{self, Allocation};
use super::meta_tools::Lookup;
use super::presentation::{self, Choice};
use super::retry::{self, Retry};
use super::{Checked, overload, rate};
use crate::billing;
use crate::exchange::Exchange;
use crate::identity::{MCP_SERVERS, header_text};
use crate::transport::mirrored;
use crate::wire::error::Error;
use crate::wire::message::Request;
use crate::wire::params::Common;

enum Wanted<'a> {
    Tool(Checked<'a>),
    Meta(Lookup<'a>),
}

#[expect(clippy::large_enum_variant, reason = "nearly every call is a tool's")]
pub(super) enum Admitted<'a> {
    Tool(Checked<'a>, Allocation),
    Meta(Lookup<'a>),
}

pub(super) async fn admit<'a>(
    exchange: &'a Exchange,
    request: &Request,
    params: &mut Common,
    span: &Span,
) -> Result<Admitted<'a>, Error> {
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
            .in_scope(|| check(exchange, entry, arguments, is_direct, params))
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
        Ok(Wanted::Meta(lookup)) => return Ok(Admitted::Meta(lookup)),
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
    Ok(Admitted::Tool(call, allocation))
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

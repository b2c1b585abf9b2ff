//! Step 4, budget allocation: the hold, and with it the claim on an idempotency key.

use std::pin::pin;
use std::time::Duration;

use tollgate_dispatch::{Cause, Ending, Settled, hold_range};
use tollgate_ledger::{Admission, Call, Hold, HoldError, HoldRequest, Limits, Passed, RunScope};
use tollgate_model::{CallId, Credits, Usage};
use tollgate_telemetry::metrics::{self, Step};

use super::{Checked, rate};
use crate::billing;
use crate::exchange::Exchange;
use crate::wire::error::Error;

pub(super) enum Allocation {
    Held(Hold),
    /// The first outcome under this call's idempotency key.
    Replayed(Settled),
}

/// Steps 2, 3 and 4 in one trip, as far as the call passes them.
pub(super) async fn enter(exchange: &Exchange, call: &Checked<'_>) -> Result<Passed, Error> {
    let limits = rate::of_call(&exchange.visit, Some(call.entry));
    let entered = exchange.visit.shared.ledger.enter(limits, request(exchange, call));
    entered.await.map_err(Error::ledger_away)
}

pub(super) fn request(exchange: &Exchange, call: &Checked<'_>) -> HoldRequest {
    let (minimum, wanted) = hold_range(&call.entry.price, Usage::default());
    let workspace = exchange.visit.identity.origin.workspace.as_ref();
    let has_run_cap = exchange.visit.identity.gateway.settings.loop_breaker.run_cap.is_some();
    HoldRequest {
        minimum,
        wanted,
        read_only: call.entry.tool.read_only,
        run: workspace
            .zip(call.run.as_ref())
            .filter(|_| has_run_cap)
            .map(|(workspace, run)| RunScope::new(&workspace.digest(), run)),
        claim: call.retry.as_ref().map(|retry| retry.claim),
        ..free(exchange, &call.entry.name)
    }
}

/// The request for a call that costs nothing and changes nothing.
pub(super) fn free(exchange: &Exchange, tool: &str) -> HoldRequest {
    let identity = &exchange.visit.identity;
    let (origin, settings) = (&identity.origin, &identity.gateway.settings);
    HoldRequest {
        account: origin.account.clone(),
        call: Call {
            id: CallId::mint(),
            gateway: origin.gateway.clone(),
            key: origin.key.clone(),
            caller: origin.caller.clone(),
            tool: tool.into(),
            node: exchange.visit.shared.node.clone(),
            trace_id: Some(exchange.trace.trace_id()),
        },
        limits: Limits {
            terms: billing::terms(identity),
            gateway: settings.cap,
            key: identity.key.as_ref().and_then(|key| key.cap),
            caller: settings.caller_cap,
            run: settings.loop_breaker.run_cap,
            in_flight: settings.loop_breaker.max_in_flight,
        },
        run: None,
        minimum: Credits::ZERO,
        wanted: Credits::ZERO,
        read_only: true,
        claim: None,
    }
}

pub(super) async fn hold(exchange: &Exchange, request: HoldRequest) -> Result<Allocation, Error> {
    let may_wait = request.claim.is_some();
    let admission = pin!(exchange.visit.shared.ledger.hold(request));
    let admission = if may_wait {
        // A repeat waits here for as long as the first call runs.
        let waiting = async {
            tokio::select! {
                biased;
                admission = admission => Ok(admission),
                cause = exchange.stop.ordered() => Err(Error::Unbilled(cause)),
            }
        };
        exchange.attend(waiting, false).await?
    } else {
        admission.await
    };
    match admission {
        Ok(Admission::Granted(hold)) => Ok(Allocation::Held(hold)),
        Ok(Admission::Replay { call, cost, bytes }) => {
            Ok(Allocation::Replayed(Settled { call, cost, ending: Ending::decode(&bytes) }))
        }
        Ok(Admission::Ambiguous { call }) => {
            let cause = Cause::broke(
                "answer_lost",
                "The first call with this idempotency key left no outcome",
            );
            Ok(Allocation::Replayed(Settled {
                call,
                cost: Credits::ZERO,
                ending: Ending::failed(cause, true),
            }))
        }
        Err(error) => {
            metrics::refused(Step::Budget);
            Err(refusal(error))
        }
    }
}

fn refusal(error: HoldError) -> Error {
    match error {
        HoldError::Insufficient(_) => Error::NoBudget,
        HoldError::KeyReused => Error::InvalidParams(
            "This idempotency key was first used with another tool or other arguments".into(),
        ),
        HoldError::TooManyInFlight => Error::RateLimited {
            limit: "too many calls in flight".into(),
            retry_after: Duration::from_secs(1),
        },
        HoldError::ReplayQuota { until_tomorrow } => {
            Error::RateLimited { limit: error.to_string(), retry_after: until_tomorrow }
        }
        HoldError::Unavailable(error) => Error::ledger_away(error),
    }
}

//! Step 2, billing state: whether the account may be served at all.

use http::HeaderMap;
use tollgate_ledger::{Standing, Terms, Unavailable};
use tollgate_telemetry::metrics::{self, Step};

use crate::call::retry;
use crate::identity::Identity;
use crate::role::Shared;
use crate::signal::parked;
use crate::transport::problem::Problem;
use crate::visit::Visit;
use crate::wire::error::Error;
use crate::wire::message::{Message, Request};
use crate::wire::params::Common;

pub(crate) fn terms(identity: &Identity) -> Terms {
    let settings = &identity.account.settings;
    Terms {
        suspended: settings.suspended,
        credit_limit: settings.credit_limit,
        cycle_day: settings.cycle_day,
        cap: settings.cap,
        low_balance: settings
            .low_balance
            .map(|credits| i64::try_from(credits.0).unwrap_or(i64::MAX)),
    }
}

/// An account with nothing left may still finish or cancel what it has paid for.
pub(crate) async fn check(
    shared: &Shared,
    identity: &Identity,
    headers: &HeaderMap,
    messages: &[Message],
) -> Result<(), Problem> {
    let is_free = async {
        for message in messages {
            let is_free = match message {
                Message::Notification { method, .. } => method == "notifications/cancelled",
                Message::Response { .. } => true,
                Message::Request(request) => {
                    costs_nothing_new(shared, identity, headers, request, messages.len() > 1)
                        .await?
                }
                Message::Invalid { .. } => false,
            };
            if !is_free {
                return Ok(false);
            }
        }
        Ok(!messages.is_empty())
    };
    let judged = judge(shared, identity, is_free).await;
    judged.map_err(|error| error.problem().expect("it is at the level of HTTP"))
}

/// The same, for a visit whose one request has been left to check its own.
pub(crate) async fn check_late(visit: &Visit, request: &Request) -> Result<(), Error> {
    let Visit { shared, identity, headers, .. } = visit;
    judge(shared, identity, costs_nothing_new(shared, identity, headers, request, false)).await
}

async fn judge(
    shared: &Shared,
    identity: &Identity,
    is_free: impl Future<Output = Result<bool, Unavailable>>,
) -> Result<(), Error> {
    let standing = shared.ledger.standing(&identity.origin.account, terms(identity)).await;
    let why = match standing.map_err(Error::ledger_away)? {
        Standing::Good => return Ok(()),
        Standing::Suspended => "The account is suspended",
        _ if is_free.await.map_err(Error::ledger_away)? => return Ok(()),
        Standing::Exhausted => "The account has no credits left",
        Standing::CapReached => "The account has used up its spending cap",
    };
    metrics::refused(Step::Billing);
    Err(Error::Unpaid(why.into()))
}

/// An answer that a running call waits for, or a replay.
async fn costs_nothing_new(
    shared: &Shared,
    identity: &Identity,
    headers: &HeaderMap,
    request: &Request,
    in_batch: bool,
) -> Result<bool, Unavailable> {
    if request.method != "tools/call" {
        return Ok(false);
    }
    let params: Common = request.params.read().unwrap_or_default();
    if params.request_state.as_deref().is_some_and(parked::is_state) {
        return Ok(true);
    }
    let meta = params.meta.unwrap_or_default();
    let Ok(Some(key)) = retry::key(headers, &meta, in_batch.then_some(&request.id)) else {
        return Ok(false);
    };
    let origin = &identity.origin;
    shared.ledger.knows_key(&origin.account, &origin.gateway, &origin.caller, &key).await
}

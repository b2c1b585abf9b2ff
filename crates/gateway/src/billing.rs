//! Step 2, billing state: whether the account may be served at all.

use http::{HeaderMap, StatusCode};
use tollgate_ledger::{Standing, Terms, Unavailable};
use tollgate_telemetry::metrics::{self, Step};

use crate::call::retry;
use crate::identity::Identity;
use crate::role::Shared;
use crate::signal::parked;
use crate::transport::problem::Problem;
use crate::wire::message::Message;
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

/// An account with nothing left may still finish what it has paid for: see [`costs_nothing_new`].
pub(crate) async fn check(
    shared: &Shared,
    identity: &Identity,
    headers: &HeaderMap,
    messages: &[Message],
) -> Result<(), Problem> {
    let unavailable =
        |error: Unavailable| Problem::unavailable(format!("The ledger cannot answer: {error}"));
    let refuse = |why| {
        metrics::refused(Step::Billing);
        Err(Problem::new(StatusCode::PAYMENT_REQUIRED, why))
    };
    let why = match shared
        .ledger
        .standing(&identity.origin.account, terms(identity))
        .await
        .map_err(unavailable)?
    {
        Standing::Good => return Ok(()),
        Standing::Suspended => return refuse("The account is suspended"),
        Standing::Exhausted => "The account has no credits left",
        Standing::CapReached => "The account has used up its spending cap",
    };
    for message in messages {
        if !costs_nothing_new(shared, identity, headers, message, messages.len() > 1)
            .await
            .map_err(unavailable)?
        {
            return refuse(why);
        }
    }
    if messages.is_empty() { refuse(why) } else { Ok(()) }
}

/// A cancellation, an answer that a running call waits for, or a replay.
async fn costs_nothing_new(
    shared: &Shared,
    identity: &Identity,
    headers: &HeaderMap,
    message: &Message,
    in_batch: bool,
) -> Result<bool, Unavailable> {
    match message {
        Message::Notification { method, .. } => Ok(method == "notifications/cancelled"),
        Message::Response { .. } => Ok(true),
        Message::Request(request) if request.method == "tools/call" => {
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
        Message::Request(_) | Message::Invalid { .. } => Ok(false),
    }
}

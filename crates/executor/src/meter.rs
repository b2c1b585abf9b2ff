//! Keeps a timed call funded, a slice at a time.

use std::future::pending;
use std::time::Duration;

use tollgate_dispatch::{Cause, TIME_SLICE, hold_range};
use tollgate_ledger::{ExtendError, Hold};
use tollgate_model::{Price, Usage};
use tollgate_tool::Call;

/// How much paid time is left at the last try for more.
const LAST_TRY: Duration = Duration::from_millis(50);

pub(crate) fn usage(call: &Call) -> Usage {
    Usage {
        time: call.started().map_or(Duration::ZERO, |started| started.elapsed()),
        ..Usage::default()
    }
}

/// Extends the hold as time passes, and ends only when the call's money does.
pub(crate) async fn run_out(hold: &mut Hold, price: &Price, call: &Call) -> Cause {
    let mut refusal = Cause::OutOfCredits;
    loop {
        let used = usage(call);
        let untimed = price.cost(Usage { time: Duration::ZERO, ..used });
        let Some(paid_for) = price.time_for(hold.amount().saturating_sub(untimed)) else {
            return pending().await;
        };
        let left = paid_for.saturating_sub(used.time);
        if left.is_zero() {
            return refusal;
        }
        // It asks early, so a ledger that is briefly away stops nothing, and again as the end nears.
        tokio::time::sleep(if left > LAST_TRY {
            (left / 2).max(left.saturating_sub(TIME_SLICE / 2))
        } else {
            Duration::ZERO
        })
        .await;
        let (minimum, wanted) = hold_range(price, usage(call));
        let before = hold.amount();
        let patience = paid_for.saturating_sub(usage(call).time).max(LAST_TRY);
        refusal = match tokio::time::timeout(
            patience,
            hold.extend(minimum.max(before), wanted.max(before)),
        )
        .await
        {
            Ok(Ok(_) | Err(ExtendError::Insufficient(_))) => Cause::OutOfCredits,
            Ok(Err(ExtendError::Gone)) => return Cause::LedgerAway,
            Ok(Err(_)) | Err(_) => Cause::LedgerAway,
        };
        if left <= LAST_TRY && hold.amount() == before {
            tokio::time::sleep(
                paid_for.saturating_sub(usage(call).time).max(Duration::from_millis(1)),
            )
            .await;
        }
    }
}

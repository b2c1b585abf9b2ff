//! How much a call holds.

use std::time::Duration;

use tollgate_model::{Credits, Price, Usage};

/// How far ahead a timed call holds credits.
pub const TIME_SLICE: Duration = Duration::from_secs(10);

/// The least that a call must hold in all to go on after `usage`, and what it holds if it can.
pub fn hold_range(price: &Price, usage: Usage) -> (Credits, Credits) {
    let after = |more| price.cost(Usage { time: usage.time + more, ..usage });
    (after(Duration::from_nanos(1)), after(TIME_SLICE))
}

//! Balances, holds, settlements and call records.
//!
//! `account` and `shard` are the state machine, which does no I/O and takes the time as an
//! argument. `actor` runs it against the store. [`Ledger`] and [`Hold`] are what other roles see,
//! and `history` reads what has been written out.
#![forbid(unsafe_code)]

mod account;
mod actor;
mod admission;
mod calendar;
mod command;
mod event;
mod handle;
mod history;
mod hold;
mod layout;
mod limits;
mod request;
mod segment;
mod shard;
#[cfg(test)]
mod simulation;
mod wire;

pub use admission::{Admission, HoldError, Passed};
pub use event::{Event, Occurrence};
pub use handle::{AdjustError, Ledger, Settings};
pub use history::{Audit, CallRecord, Cursor, FeedItem, Movement, Page, UsageRow};
pub use hold::{ExtendError, Hold, MAX_OUTCOME_BYTES, SettleError};
pub use limits::{Limits, Shortfall, Standing, Terms, Totals};
pub use request::{Call, Claim, HoldRequest, RunScope};
pub use shard::fold_imported;
pub use tollgate_cluster::{BadMessage, Unavailable};

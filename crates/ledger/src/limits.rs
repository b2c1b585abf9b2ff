//! What bounds an account's spending, and where it stands. The catalog owns these settings, so
//! they come with each request.

use serde::Serialize;
use tollgate_model::{Cap, Credits};
use utoipa::ToSchema;

/// An account's own settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Terms {
    pub suspended: bool,
    pub credit_limit: Credits,
    pub cycle_day: u8,
    pub cap: Option<Cap>,
    /// The balance below which an event is raised.
    pub low_balance: Option<i64>,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            suspended: false,
            credit_limit: Credits::ZERO,
            cycle_day: 1,
            cap: None,
            low_balance: None,
        }
    }
}

/// Everything that one call must stay within.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Limits {
    pub terms: Terms,
    pub gateway: Option<Cap>,
    pub key: Option<Cap>,
    pub caller: Option<Cap>,
    /// The most that the call's run may spend in all.
    pub run: Option<Credits>,
    /// The most calls that the caller may have open on this gateway.
    pub in_flight: Option<u32>,
}

/// Whether an account can spend anything. Credits that are only held do not count against it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Good,
    Suspended,
    Exhausted,
    CapReached,
}

/// What a hold does not fit.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize,
)]
pub enum Shortfall {
    #[error("the account is suspended")]
    Suspended,
    #[error("the account's balance is too low")]
    Balance,
    #[error("the account's cap is reached")]
    AccountCap,
    #[error("the gateway's cap is reached")]
    GatewayCap,
    #[error("the key's cap is reached")]
    KeyCap,
    #[error("the caller's cap is reached")]
    CallerCap,
    #[error("the run's cap is reached")]
    RunCap,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
pub struct Totals {
    pub credited: Credits,
    /// `credited - spent`: negative for an account that uses its credit limit.
    pub balance: i64,
    /// Set aside for calls that are running, and still part of the balance.
    pub held: Credits,
    /// Charged, less refunds.
    pub spent: Credits,
}

impl Totals {
    pub(crate) fn new(credited: Credits, held: Credits, spent: Credits) -> Self {
        // Neither amount passes `Credits::MAX`.
        Self { credited, balance: credited.0 as i64 - spent.0 as i64, held, spent }
    }
}

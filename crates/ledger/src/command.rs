//! What an account can be asked, and what it answers. Every command is safe to send again.

use std::sync::Arc;

use bytes::Bytes;
use tollgate_limiter::Limit;
use tollgate_model::{CallId, CallOutcome, Credits, Timestamp};

use crate::calendar::Day;
use crate::layout::Generation;
use crate::request::Digest;
use crate::segment::Position;
use crate::{Call, Claim, HoldRequest, Limits, Shortfall, Terms, Totals};

#[derive(Debug, Clone)]
pub(crate) enum Command {
    Standing(Terms),
    /// `Standing`, after which the actor goes on to the rate limits and then to `Hold`.
    Enter(Arc<tollgate_limiter::Request>, Arc<HoldRequest>),
    KnowsKey(Digest),
    Hold(Arc<HoldRequest>),
    Extend(Arc<Extension>),
    Settle(Arc<Settlement>),
    /// The hold's owner is gone, and its call may have had an effect.
    Abandon(CallId),
    /// The grant never reached its owner, so the call never started.
    Withdraw(CallId),
    Renew(Arc<[CallId]>),
    Credit(Credits, Claim),
    Refund(Arc<Refund>),
    Totals,
    /// Writes the account's records and usage out, for the asker to read from the store.
    Checkpoint,
    Close(Generation),
}

impl Command {
    pub(crate) fn enter(limits: Vec<Limit>, request: HoldRequest) -> Self {
        let (gateway, caller) = (request.call.gateway.clone(), request.call.caller.clone());
        Self::Enter(
            Arc::new(tollgate_limiter::Request { gateway, caller, limits }),
            Arc::new(request),
        )
    }
}

/// The amounts are the hold's new total.
#[derive(Debug)]
pub(crate) struct Extension {
    pub(crate) call: CallId,
    pub(crate) limits: Limits,
    pub(crate) minimum: Credits,
    pub(crate) wanted: Credits,
}

#[derive(Debug)]
pub(crate) struct Settlement {
    pub(crate) call: CallId,
    pub(crate) serial: u64,
    pub(crate) outcome: CallOutcome,
    pub(crate) cost: Credits,
    /// What a repeat of the call's key is answered with.
    pub(crate) replay: Option<Bytes>,
    /// There is nothing to replay, and yet the call must not run again.
    pub(crate) in_doubt: bool,
    pub(crate) limits: Limits,
}

/// Carries the call's record, which its sender read in this generation of the account.
#[derive(Debug)]
pub(crate) struct Refund {
    pub(crate) generation: Generation,
    pub(crate) call: Call,
    pub(crate) admitted: Timestamp,
    pub(crate) charged: Credits,
    /// `None` for all that has not been refunded yet.
    pub(crate) amount: Option<Credits>,
    pub(crate) claim: Claim,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reply {
    Done,
    Refused(Refusal),
    Known(bool),
    /// An `Enter` has passed the rate limits, and has no hold.
    Counted,
    /// `serial` tells this hold from one that a late copy of its request opens after it has ended.
    Granted {
        amount: Credits,
        serial: u64,
    },
    /// The outcome is in the store, under these.
    Replay {
        call: CallId,
        cost: Credits,
        generation: Generation,
        day: Day,
    },
    Ambiguous(CallId),
    Charged(Credits),
    Totals(Statement),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refusal {
    Short(Shortfall),
    TooManyInFlight,
    ReplayQuota,
    KeyReused,
    /// The key's first call is still running.
    KeyBusy,
    Gone,
    TooLarge,
    MoreThanCharged,
}

/// An account's totals as of its record at `position`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Statement {
    pub(crate) totals: Totals,
    pub(crate) generation: Generation,
    pub(crate) position: Position,
}

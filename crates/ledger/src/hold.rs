//! A call's hold, as its one owner sees it. The hold stays alive for as long as this value does.

use std::sync::Arc;

use bytes::Bytes;
use tollgate_model::{AccountId, CallId, CallOutcome, Credits};

use crate::command::{Command, Extension, Refusal, Reply, Settlement};
use crate::handle::unexpected;
use crate::{Ledger, Limits, Shortfall, Unavailable};

/// The largest outcome that is kept for replay.
pub const MAX_OUTCOME_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ExtendError {
    #[error(transparent)]
    Insufficient(Shortfall),
    #[error("the call's hold has expired")]
    Gone,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

/// The call is not known to be charged, so its result must be withheld.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SettleError {
    #[error("the call's hold has expired")]
    Gone,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

/// Credits set aside for one call. Dropped without being settled or handed over, it ends for
/// free, as `ambiguous` unless the call is read-only.
#[must_use = "a hold that is dropped ends as ambiguous"]
pub struct Hold {
    /// What an extension has to fit: at first, what the hold was admitted under.
    pub limits: Limits,
    pub(crate) ledger: Ledger,
    pub(crate) account: AccountId,
    pub(crate) call: CallId,
    pub(crate) serial: u64,
    pub(crate) amount: Credits,
    pub(crate) keyed: bool,
    /// Tells the ledger that this value was dropped.
    pub(crate) last_word: Option<fn(CallId) -> Command>,
}

impl Hold {
    pub fn call(&self) -> CallId {
        self.call
    }

    pub fn amount(&self) -> Credits {
        self.amount
    }

    /// Raises the hold to as much of `wanted` as fits, unless not even `minimum` does. Both are
    /// totals, as is the amount returned.
    pub async fn extend(
        &mut self,
        minimum: Credits,
        wanted: Credits,
    ) -> Result<Credits, ExtendError> {
        let extension = Extension { call: self.call, limits: self.limits, minimum, wanted };
        match self.ledger.ask(&self.account, Command::Extend(Arc::new(extension))).await? {
            Reply::Granted { amount, .. } => {
                self.amount = amount;
                Ok(amount)
            }
            Reply::Refused(Refusal::Short(shortfall)) => Err(ExtendError::Insufficient(shortfall)),
            Reply::Refused(Refusal::Gone) => Err(ExtendError::Gone),
            other => Err(unexpected(other).into()),
        }
    }

    /// Ends the hold, and returns the charge once it is on disk. No more is charged than is held.
    ///
    /// `replay` is what a repeat of the call's idempotency key gets. Without it the key is free
    /// again, unless the outcome is ambiguous.
    pub async fn settle(
        mut self,
        outcome: CallOutcome,
        cost: Credits,
        replay: Option<Bytes>,
    ) -> Result<Credits, SettleError> {
        let (call, serial, limits, cost) =
            (self.call, self.serial, self.limits, cost.min(self.amount));
        let in_doubt = outcome == CallOutcome::Ambiguous || replay.is_some();
        let replay = replay.filter(|bytes| self.keyed && bytes.len() <= MAX_OUTCOME_BYTES);
        let settlement = Settlement { call, serial, outcome, cost, replay, in_doubt, limits };
        let reply = self.ledger.ask(&self.account, Command::Settle(Arc::new(settlement))).await?;
        self.last_word = None;
        match reply {
            Reply::Charged(cost) => Ok(cost),
            // An earlier copy of this settlement may be what ended the hold.
            Reply::Refused(Refusal::Gone) => {
                match Box::pin(self.ledger.call(&self.account, call)).await? {
                    Some(record) if (record.outcome, record.cost) == (outcome, cost) => Ok(cost),
                    _ => Err(SettleError::Gone),
                }
            }
            other => Err(unexpected(other).into()),
        }
    }

    /// Lets go of a hold whose [ticket](Self::ticket) another node has, or may have. If that node
    /// never adopts it, it expires.
    pub fn handed_over(mut self) {
        self.last_word = None;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.ledger.let_go(&self.account, self.call, self.last_word.map(|word| word(self.call)));
    }
}

impl std::fmt::Debug for Hold {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Hold")
            .field("call", &self.call)
            .field("amount", &self.amount)
            .finish_non_exhaustive()
    }
}

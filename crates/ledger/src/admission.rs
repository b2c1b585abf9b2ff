//! What a gateway asks the ledger before a call may run.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tollgate_limiter::Limit;
use tollgate_model::{AccountId, CallId, Caller, Credits, GatewayId, IdempotencyKey, Timestamp};

use crate::calendar::DAY_MILLIS;
use crate::command::{Command, Refusal, Reply};
use crate::handle::unexpected;
use crate::layout::{self, Book, Kind};
use crate::{Claim, Hold, HoldRequest, Ledger, Shortfall, Standing, Terms, Unavailable};

/// A repeat asks again for the first call's outcome after pauses that double between these.
const REPEAT_PAUSES: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(100));

/// The last step that a call has passed. To learn why it failed the next, ask for that alone.
#[derive(Debug)]
pub enum Passed {
    Nothing,
    BillingState,
    RateLimit,
    Budget(Hold),
}

#[derive(Debug)]
pub enum Admission {
    Granted(Hold),
    /// The key's first call has been settled, with this outcome.
    Replay {
        call: CallId,
        cost: Credits,
        bytes: Bytes,
    },
    /// The key's first call may have had its effect, and left no outcome.
    Ambiguous {
        call: CallId,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum HoldError {
    #[error("this idempotency key was used with another tool or other arguments; use a new key")]
    KeyReused,
    #[error(transparent)]
    Insufficient(Shortfall),
    #[error("too many calls are running; wait for one to end")]
    TooManyInFlight,
    #[error("this account's idempotency keys have stored as much today as they may")]
    ReplayQuota { until_tomorrow: Duration },
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl Ledger {
    /// Takes a call through its billing state, its rate limits and its hold, in one trip to its
    /// account's node, for as long as each lets it pass. Poll it to its end.
    pub async fn enter(
        &self,
        limits: Vec<Limit>,
        request: HoldRequest,
    ) -> Result<Passed, Unavailable> {
        let mut hold = self.await_grant(&request);
        let reply = self.ask(&hold.account, Command::enter(limits, request)).await?;
        hold.last_word = None;
        Ok(match reply {
            Reply::Granted { amount, serial } => Passed::Budget(hold.granted(amount, serial)),
            Reply::Counted => Passed::RateLimit,
            Reply::Done => Passed::BillingState,
            _ => Passed::Nothing,
        })
    }

    pub async fn standing(
        &self,
        account: &AccountId,
        terms: Terms,
    ) -> Result<Standing, Unavailable> {
        match self.ask(account, Command::Standing(terms)).await? {
            Reply::Done => Ok(Standing::Good),
            Reply::Refused(Refusal::Short(Shortfall::Suspended)) => Ok(Standing::Suspended),
            Reply::Refused(Refusal::Short(Shortfall::Balance)) => Ok(Standing::Exhausted),
            Reply::Refused(Refusal::Short(_)) => Ok(Standing::CapReached),
            other => Err(unexpected(other)),
        }
    }

    /// Whether a call with this key would be a repeat, which needs no credits.
    pub async fn knows_key(
        &self,
        account: &AccountId,
        gateway: &GatewayId,
        caller: &Caller,
        key: &IdempotencyKey,
    ) -> Result<bool, Unavailable> {
        let key = Claim::new(gateway, caller, key, [0; 32]).key;
        Ok(self.ask(account, Command::KnowsKey(key)).await? == Reply::Known(true))
    }

    /// Sets credits aside for a call. A repeat waits here while its key's first call runs. If this
    /// future is dropped, a hold that it has opened is ended and its key freed.
    pub async fn hold(&self, request: HoldRequest) -> Result<Admission, HoldError> {
        let mut hold = self.await_grant(&request);
        let (request, mut pause) = (Arc::new(request), REPEAT_PAUSES.0);
        let reply = loop {
            match self.ask(&hold.account, Command::Hold(request.clone())).await? {
                Reply::Refused(Refusal::KeyBusy) => tokio::time::sleep(pause).await,
                reply => break reply,
            }
            pause = REPEAT_PAUSES.1.min(pause * 2);
        };
        hold.last_word = None;
        match reply {
            Reply::Granted { amount, serial } => {
                Ok(Admission::Granted(hold.granted(amount, serial)))
            }
            Reply::Replay { call, cost, generation, day } => {
                let book = Book { account: hold.account.clone(), generation };
                let key = book.key(Kind::Outcome, &layout::dated(day, call.as_bytes()));
                let stored =
                    self.0.journal.get(&[key]).await.map_err(Unavailable::from)?.pop().flatten();
                Ok(stored.map_or(Admission::Ambiguous { call }, |bytes| Admission::Replay {
                    call,
                    cost,
                    bytes,
                }))
            }
            Reply::Ambiguous(call) => Ok(Admission::Ambiguous { call }),
            Reply::Refused(Refusal::Short(shortfall)) => Err(HoldError::Insufficient(shortfall)),
            Reply::Refused(Refusal::TooManyInFlight) => Err(HoldError::TooManyInFlight),
            Reply::Refused(Refusal::ReplayQuota) => Err(HoldError::ReplayQuota {
                until_tomorrow: Duration::from_millis(DAY_MILLIS - Timestamp::now().0 % DAY_MILLIS),
            }),
            Reply::Refused(Refusal::KeyReused) => Err(HoldError::KeyReused),
            other => Err(unexpected(other).into()),
        }
    }

    /// A value that withdraws the request if it is dropped before the reply.
    fn await_grant(&self, request: &HoldRequest) -> Hold {
        let HoldRequest { account, call, limits, claim, .. } = request;
        let mut hold = self.own(account.clone(), call.id, *limits, claim.is_some());
        hold.last_word = Some(Command::Withdraw);
        hold
    }
}

impl Hold {
    fn granted(mut self, amount: Credits, serial: u64) -> Self {
        (self.amount, self.serial) = (amount, serial);
        self.last_word = Some(Command::Abandon);
        self
    }
}

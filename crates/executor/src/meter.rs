//! Keeps a call funded: its time a slice ahead, and a sub-agent's tokens as they are used.

use std::future::pending;
use std::time::Duration;

use tollgate_dispatch::{Cause, Job, TIME_SLICE, Target, hold_range};
use tollgate_ledger::{ExtendError, Hold};
use tollgate_model::{Credits, Price, Usage};
use tollgate_subagent::{Claim, Claims, Tally};
use tollgate_tool::Call;

/// How much paid time is left at the last try for more.
const LAST_TRY: Duration = Duration::from_millis(50);
/// How many tokens of a model's output are held ahead, so that few of its pieces wait for the ledger.
const OUTPUT_SLICE: u64 = 2048;

pub(crate) struct Meter<'a> {
    price: &'a Price,
    call: &'a Call,
    tally: Option<Tally>,
}

impl<'a> Meter<'a> {
    /// Only a sub-agent's call has a tally, and claims.
    pub fn new(job: &'a Job, call: &'a Call) -> (Self, Option<Claims>) {
        let is_agent = matches!(job.target, Target::Builtin(_))
            && job.tool.spec.name == tollgate_subagent::NAME;
        let (tally, claims) = is_agent.then(Tally::open).unzip();
        (Self { price: &job.price, call, tally }, claims)
    }

    pub fn tally(&self) -> Option<&Tally> {
        self.tally.as_ref()
    }

    /// A call whose tool never started is free.
    pub fn cost(&self) -> Credits {
        self.call.started().map_or(Credits::ZERO, |_| self.price.cost(self.usage()))
    }

    fn usage(&self) -> Usage {
        let tokens = self.tally.as_ref().map(Tally::used).unwrap_or_default();
        Usage {
            time: self.call.started().map_or(Duration::ZERO, |started| started.elapsed()),
            input_tokens: tokens.input,
            output_tokens: tokens.output,
        }
    }

    /// Extends the hold as the call goes on, and ends only when its money does.
    pub async fn run_out(&self, hold: &mut Hold, claims: Option<&mut Claims>) -> Cause {
        let Some(claims) = claims else { return self.time_runs_out(hold).await };
        loop {
            let claim = tokio::select! {
                cause = self.time_runs_out(hold) => return cause,
                Some(claim) = claims.recv() => claim,
            };
            if let Err(cause) = Box::pin(self.fund(hold, claim)).await {
                return cause;
            }
        }
    }

    /// What is left of the money is taken even when it falls short, since those tokens were used.
    async fn fund(&self, hold: &mut Hold, claim: Claim) -> Result<(), Cause> {
        let ahead = |time, input_tokens: u64, output_tokens: u64| {
            let used = self.usage();
            self.price.cost(Usage {
                time: used.time + time,
                input_tokens: used.input_tokens.saturating_add(input_tokens),
                output_tokens: used.output_tokens.saturating_add(output_tokens),
            })
        };
        let (input, mut refusal) = (claim.next_input.unwrap_or(0), Cause::OutOfCredits);
        if hold.amount() < ahead(TIME_SLICE / 2, input, OUTPUT_SLICE / 2) {
            refusal =
                extend(hold, hold.amount(), ahead(TIME_SLICE, input, OUTPUT_SLICE), TIME_SLICE)
                    .await?;
        }
        // A request's size is only an estimate, so it may leave if it can pay for a start.
        let start = claim.next_input.is_some().into();
        if hold.amount() < ahead(Duration::ZERO, start, start) {
            return Err(refusal);
        }
        claim.grant();
        Ok(())
    }

    async fn time_runs_out(&self, hold: &mut Hold) -> Cause {
        let price = self.price;
        let mut refusal = Cause::OutOfCredits;
        loop {
            let used = self.usage();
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
            let (minimum, wanted) = hold_range(price, self.usage());
            let before = hold.amount();
            let patience = paid_for.saturating_sub(self.usage().time).max(LAST_TRY);
            refusal = match Box::pin(extend(hold, minimum, wanted, patience)).await {
                Ok(refusal) => refusal,
                Err(cause) => return cause,
            };
            if left <= LAST_TRY && hold.amount() == before {
                tokio::time::sleep(
                    paid_for.saturating_sub(self.usage().time).max(Duration::from_millis(1)),
                )
                .await;
            }
        }
    }
}

/// Gives the cause to stop with if the hold proves too small, or fails if it has ended.
async fn extend(
    hold: &mut Hold,
    minimum: Credits,
    wanted: Credits,
    patience: Duration,
) -> Result<Cause, Cause> {
    let before = hold.amount();
    match tokio::time::timeout(patience, hold.extend(minimum.max(before), wanted.max(before))).await
    {
        Ok(Ok(_) | Err(ExtendError::Insufficient(_))) => Ok(Cause::OutOfCredits),
        Ok(Err(ExtendError::Gone)) => Err(Cause::LedgerAway),
        Ok(Err(_)) | Err(_) => Ok(Cause::LedgerAway),
    }
}

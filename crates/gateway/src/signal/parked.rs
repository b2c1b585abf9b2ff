//! Lets an older upstream put questions to a 2026-07-28 client.
//!
//! That client takes no requests: it is answered `input_required`, and sends its own request again
//! with the answers. The upstream is still in the middle of the first one, so the call is parked
//! meanwhile, and the second request joins it. It is one call, dispatched and charged once.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::sync::oneshot;
use tollgate_tool::{Reply, ReplyKind};

use super::{Receipt, Signal};
use crate::exchange::Exchange;
use crate::visit::Visit;
use crate::wire::answer::Outcome;
use crate::wire::error::Error;

const STATE_PREFIX: &str = "dev.tollgate/parked/";
/// How long past the request timeout, which ends the call, a late client can still learn how it ended.
const GRACE: Duration = Duration::from_secs(60);

pub(crate) struct Parked {
    pub(super) exchange: Arc<Exchange>,
    outcome: oneshot::Receiver<Outcome>,
}

/// Runs `work` until it ends or has a question.
pub(crate) async fn run(
    exchange: Arc<Exchange>,
    work: impl Future<Output = Outcome> + Send + 'static,
) -> Outcome {
    let (done, outcome) = oneshot::channel();
    exchange.visit.shared.tasks.spawn(async move { drop(done.send(work.await)) });
    Parked { exchange, outcome }.next().await
}

/// Joins the parked call that `state` names, if it is a state of ours.
pub(crate) async fn resume(
    visit: &Visit,
    state: &str,
    answers: &Option<Map<String, Value>>,
) -> Option<Outcome> {
    let serial = state.strip_prefix(STATE_PREFIX)?.parse().unwrap_or_default();
    let answers = answers.clone().unwrap_or_default();
    let hang_up = visit.hang_up.clone().unwrap_or_default();
    Some(tokio::select! {
        biased;
        receipt = super::send(visit, Signal::Resume { serial, answers }) => match receipt {
            Receipt::Resumed(outcome) => outcome,
            Receipt::PassOn | Receipt::Taken => {
                Err(Error::InvalidParams("That requestState is unknown, or has expired".into()))
            }
        },
        // The call still belongs to the first request, which cannot see this one's client leave.
        cause = hang_up.ordered() => {
            super::send(visit, Signal::Abandon { serial }).await;
            Err(Error::Unbilled(cause))
        }
    })
}

pub(crate) fn is_state(state: &str) -> bool {
    state.starts_with(STATE_PREFIX)
}

impl Parked {
    pub(super) async fn resume(self, answers: Map<String, Value>) -> Outcome {
        for (question, answer) in answers {
            self.exchange.answer(&question, Ok(answer));
        }
        self.next().await
    }

    async fn next(mut self) -> Outcome {
        let questions = tokio::select! {
            biased;
            outcome = &mut self.outcome => {
                return outcome.unwrap_or(Err(Error::Panicked));
            }
            questions = self.exchange.open_questions() => questions,
        };
        let (shared, serial) = (self.exchange.visit.shared.clone(), self.exchange.serial);
        let result =
            json!({"inputRequests": questions, "requestState": format!("{STATE_PREFIX}{serial}")});
        let forgotten = self.exchange.deadline + GRACE;
        shared.switchboard.parked.insert(serial, self);
        tokio::spawn(async move {
            tokio::time::sleep_until(forgotten).await;
            shared.switchboard.parked.remove(&serial);
        });
        Ok(Reply { kind: ReplyKind::InputRequired, ..Reply::object(&result) }.into())
    }
}

//! The actor that keeps one shard's windows.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::time::Instant;
use tollgate_cluster::{Ask, ShardMessage, Tenure, Ticker};
use tollgate_fail_point::fail_point;
use tollgate_model::AccountId;

use crate::wire::LimiterRole;
use crate::{Refusal, Request, Windows};

const FORGET_EVERY: Duration = Duration::from_secs(10);

type Message = ShardMessage<LimiterRole>;

pub(crate) struct ForgetIdle;

/// A shard's windows. The ledger's actor for the same shard counts calls in them itself, which
/// spares each call two messages.
pub(crate) struct Counter {
    /// `None` once they have been handed over.
    windows: Mutex<Option<Windows>>,
    clock: Instant,
}

/// Leads to a shard's counter for as long as its actor serves it.
pub(crate) type Current = Arc<Mutex<Weak<Counter>>>;

impl Counter {
    pub(crate) fn admit(
        &self,
        account: AccountId,
        request: &Request,
    ) -> Option<Result<(), Refusal>> {
        self.with(|windows, now| windows.admit(account, request, now))
    }

    fn with<T>(&self, work: impl FnOnce(&mut Windows, Duration) -> T) -> Option<T> {
        self.windows.lock().as_mut().map(|windows| work(windows, self.clock.elapsed()))
    }

    fn hand_over(&self) -> Option<Bytes> {
        self.windows.lock().take().map(|windows| windows.pack(self.clock.elapsed()))
    }
}

#[derive(Clone)]
pub(crate) struct LimiterActor {
    /// A single node serves from the start; a cluster's node waits for a lease.
    pub(crate) sole: bool,
    pub(crate) current: Current,
}

pub(crate) struct Serving {
    counter: Arc<Counter>,
    tenure: Option<Tenure>,
    _ticker: Ticker,
}

impl LimiterActor {
    fn serve(&self, myself: ActorRef<Message>, windows: Windows) -> Serving {
        let windows = Mutex::new(Some(windows));
        let counter = Arc::new(Counter { windows, clock: Instant::now() });
        *self.current.lock() = Arc::downgrade(&counter);
        let ticker = Ticker::start(myself, FORGET_EVERY, || Message::Note(ForgetIdle));
        Serving { counter, tenure: None, _ticker: ticker }
    }
}

impl Actor for LimiterActor {
    type Msg = Message;
    type State = Option<Serving>;
    type Arguments = ();

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        (): (),
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(self.sole.then(|| self.serve(myself, Windows::default())))
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Ask(Ask { account, command, responder }) => {
                fail_point("in_limiter");
                if let Some(verdict) =
                    state.as_ref().and_then(|it| it.counter.admit(account, &command))
                {
                    responder.send(verdict);
                }
            }
            // A node that takes its own lease afresh keeps the windows that it has.
            Message::Open { tenure, parcel, done } => {
                let serving = match parcel {
                    Some(parcel) => {
                        state.insert(self.serve(myself, Windows::unpack(&parcel, Duration::ZERO)))
                    }
                    None => state.get_or_insert_with(|| self.serve(myself, Windows::default())),
                };
                serving.tenure = Some(tenure);
                let _ = done.send(());
            }
            Message::HandOver(done) => {
                let _ = done.send(state.take().and_then(|serving| serving.counter.hand_over()));
            }
            Message::Lose => *state = None,
            Message::Note(ForgetIdle) => {
                if let Some(serving) = state {
                    serving.counter.with(Windows::forget_idle);
                }
            }
        }
        Ok(())
    }
}

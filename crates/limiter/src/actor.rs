//! The actor that keeps one shard's windows.

use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::time::Instant;
use tollgate_cluster::{Ask, ShardMessage, Tenure, Ticker};
use tollgate_fail_point::fail_point;

use crate::Windows;
use crate::wire::LimiterRole;

const FORGET_EVERY: Duration = Duration::from_secs(10);

type Message = ShardMessage<LimiterRole>;

pub(crate) struct ForgetIdle;

#[derive(Clone)]
pub(crate) struct LimiterActor {
    /// A single node serves from the start; a cluster's node waits for a lease.
    pub(crate) sole: bool,
}

pub(crate) struct Serving {
    windows: Windows,
    clock: Instant,
    tenure: Option<Tenure>,
    _ticker: Ticker,
}

impl Serving {
    fn new(actor: ActorRef<Message>) -> Self {
        let ticker = Ticker::start(actor, FORGET_EVERY, || Message::Note(ForgetIdle));
        Self { windows: Windows::default(), clock: Instant::now(), tenure: None, _ticker: ticker }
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
        Ok(self.sole.then(|| Serving::new(myself)))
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
                if let Some(serving) = state {
                    responder.send(serving.windows.admit(
                        account,
                        &command,
                        serving.clock.elapsed(),
                    ));
                }
            }
            // A node that takes its own lease afresh keeps the windows that it has.
            Message::Open { tenure, parcel, done } => {
                let serving = state.get_or_insert_with(|| Serving::new(myself));
                if let Some(parcel) = parcel {
                    serving.windows = Windows::unpack(&parcel, serving.clock.elapsed());
                }
                serving.tenure = Some(tenure);
                let _ = done.send(());
            }
            Message::HandOver(done) => {
                let _ = done.send(
                    state.take().map(|serving| serving.windows.pack(serving.clock.elapsed())),
                );
            }
            Message::Lose => *state = None,
            Message::Note(ForgetIdle) => {
                if let Some(serving) = state {
                    serving.windows.forget_idle(serving.clock.elapsed());
                }
            }
        }
        Ok(())
    }
}

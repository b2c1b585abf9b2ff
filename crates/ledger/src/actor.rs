//! The actor that runs one shard against the store. It never waits for a load or a commit: the
//! next batch gathers meanwhile, which is the whole of group commit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::{Mutex, Notify, oneshot};
use tollgate_cluster::{Ask, Responder, ShardMessage, Tenure, Ticker};
use tollgate_fail_point::fail_point;
use tollgate_limiter::Limiter;
use tollgate_model::Timestamp;
use tollgate_store::{Journal, ShardId, StoreError};

use crate::HoldRequest;
use crate::command::{Command, Reply};
use crate::shard::{Need, Shard};
use crate::wire::LedgerRole;

const TICK: Duration = Duration::from_secs(1);

type Message = ShardMessage<LedgerRole>;

pub(crate) enum Note {
    Tick,
    /// Sent behind the commands that are already queued, so that they share a commit.
    Flush,
    /// These two name the opening that they belong to.
    Loaded(u64, Vec<Need>, Result<Vec<Option<Bytes>>, StoreError>),
    Committed(u64, Result<(), StoreError>),
}

/// Who waits for a command's reply, and what becomes of it.
enum Waiter {
    Plain(Responder<Reply>),
    Entering(Arc<tollgate_limiter::Request>, Arc<HoldRequest>, Responder<Reply>),
    Counted(Responder<Reply>),
}

#[derive(Clone)]
pub(crate) struct LedgerActor {
    pub(crate) limiter: Limiter,
    pub(crate) shard: ShardId,
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) log_window: usize,
    pub(crate) replay_quota: u64,
    pub(crate) event_raised: Arc<Notify>,
    /// A single node serves from the start; a cluster's node waits for a lease.
    pub(crate) sole: bool,
    /// Whether this process has served the shard before, and so may own open holds.
    pub(crate) served: Arc<AtomicBool>,
    /// Held by the commit under way, which outlives an actor that panics. Recovery waits for it.
    pub(crate) writing: Arc<Mutex<()>>,
}

#[derive(Default)]
pub(crate) struct State {
    openings: u64,
    serving: Option<Serving>,
}

struct Serving {
    shard: Shard<Waiter>,
    tenure: Option<Tenure>,
    flush_queued: bool,
    /// The last commit had more entries than one call makes.
    is_busy: bool,
    /// Told when everything is written out.
    successor: Option<oneshot::Sender<Option<Bytes>>>,
    _ticker: Ticker,
}

impl LedgerActor {
    async fn open(
        &self,
        myself: &ActorRef<Message>,
        tenure: Option<Tenure>,
    ) -> Result<Serving, StoreError> {
        drop(self.writing.lock().await);
        let mut shard = Shard::recover(&*self.journal, self.shard, self.log_window).await?;
        shard.replay_quota = self.replay_quota;
        let ticker = Ticker::start(myself.clone(), TICK, || Message::Note(Note::Tick));
        Ok(Serving {
            shard,
            tenure,
            flush_queued: false,
            is_busy: false,
            successor: None,
            _ticker: ticker,
        })
    }

    /// Starts the load and the commit that the shard is ready for.
    async fn flush(&self, myself: &ActorRef<Message>, opening: u64, serving: &mut Serving) {
        if let Some(needs) = serving.shard.take_load(Timestamp::now()) {
            let (journal, myself) = (self.journal.clone(), myself.clone());
            begin(async move {
                let rows = journal.get(&needs.iter().map(Need::key).collect::<Vec<_>>()).await;
                let _ = myself.send_message(Message::Note(Note::Loaded(opening, needs, rows)));
            });
        }
        let entries = serving.shard.uncommitted_entries();
        if let Some(batch) = serving.shard.take_commit() {
            fail_point("ledger_committing");
            serving.is_busy = entries > 2;
            let (journal, myself) = (self.journal.clone(), myself.clone());
            let fence = serving.tenure.as_ref().map(|tenure| tenure.fence);
            let writing = self.writing.clone().lock_owned().await;
            begin(async move {
                let began = Instant::now();
                let committed = journal.commit(fence, batch).await;
                tollgate_telemetry::metrics::journal_synced(entries, began.elapsed());
                drop(writing);
                let _ = myself.send_message(Message::Note(Note::Committed(opening, committed)));
            });
        }
    }

    /// Sends what the shard has ready, and takes each `Enter` that is in good standing further.
    fn answer(&self, shard: &mut Shard<Waiter>) {
        while let Some(answered) = shard.outbox.replies.pop_front() {
            match answered {
                (Waiter::Entering(limits, request, responder), Reply::Done)
                    if self.limiter.admit_here(self.shard, request.account.clone(), &limits) =>
                {
                    fail_point("after_rate_limit");
                    let (waiter, account) = (Waiter::Counted(responder), request.account.clone());
                    shard.ask(waiter, account, Command::Hold(request), Timestamp::now());
                }
                (Waiter::Plain(responder) | Waiter::Entering(.., responder), reply)
                | (Waiter::Counted(responder), reply @ Reply::Granted { .. }) => {
                    responder.send(reply)
                }
                (Waiter::Counted(responder), _) => responder.send(Reply::Counted),
            }
        }
        if std::mem::take(&mut shard.outbox.raised_events) {
            self.event_raised.notify_one();
        }
    }

    async fn step(
        &self,
        myself: &ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), StoreError> {
        let opening = state.openings;
        let Some(serving) = &mut state.serving else { return Ok(()) };
        let (shard, leaving) = (&mut serving.shard, serving.successor.is_some());
        let flush = match message {
            Message::Ask(Ask { account, command, responder }) if !leaving => {
                let waiter = match &command {
                    Command::Enter(limits, request) => {
                        Waiter::Entering(limits.clone(), request.clone(), responder)
                    }
                    _ => Waiter::Plain(responder),
                };
                shard.ask(waiter, account, command, Timestamp::now());
                false
            }
            Message::Note(Note::Loaded(of, needs, rows)) if of == opening => {
                shard.loaded(needs, rows?, Timestamp::now())?;
                false
            }
            Message::Note(Note::Committed(of, committed)) if of == opening => {
                committed?;
                fail_point("ledger_committed");
                shard.committed();
                leaving || !serving.is_busy
            }
            Message::Note(Note::Tick) if !leaving => {
                shard.tick(Timestamp::now());
                true
            }
            Message::Note(Note::Flush) => std::mem::take(&mut serving.flush_queued),
            Message::HandOver(successor) => {
                shard.wind_down();
                serving.successor = Some(successor);
                true
            }
            _ => false,
        };
        self.answer(shard);
        if flush {
            self.flush(myself, opening, serving).await;
            self.answer(&mut serving.shard);
        } else if serving.shard.has_work() && !std::mem::replace(&mut serving.flush_queued, true) {
            if serving.is_busy {
                // The calls that are ready to run add their commands first.
                tokio::task::yield_now().await;
            }
            let _ = myself.send_message(Message::Note(Note::Flush));
        }
        if let Some(successor) = serving.successor.take_if(|_| !serving.shard.is_committing()) {
            state.serving = None;
            let _ = successor.send(None);
        }
        Ok(())
    }
}

/// Runs `work` here until it has to wait, and then as a task, which would first queue behind others.
fn begin(work: impl Future<Output = ()> + Send + 'static) {
    let mut work = Box::pin(work);
    if (&mut work).now_or_never().is_none() {
        tokio::spawn(work);
    }
}

impl Actor for LedgerActor {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        (): (),
    ) -> Result<State, ActorProcessingErr> {
        let mut state = State::default();
        if self.sole {
            let serving = state.serving.insert(self.open(&myself, None).await?);
            if !self.served.swap(true, Ordering::Relaxed) {
                serving.shard.abandon_holds(Timestamp::now());
            }
        }
        Ok(state)
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let stepped = match message {
            Message::Open { tenure, done, .. } => {
                *state = State { openings: state.openings + 1, serving: None };
                Box::pin(self.open(&myself, Some(tenure))).await.map(|serving| {
                    state.serving = Some(serving);
                    let _ = done.send(());
                })
            }
            Message::Lose => {
                state.serving = None;
                Ok(())
            }
            message => self.step(&myself, message, state).await,
        };
        // Memory may now be ahead of the store, so the shard has to be read again: after a restart
        // on a single node, and under a new epoch in a cluster, where an absent database is no failure.
        match stepped {
            Err(error) if self.sole => return Err(error.into()),
            Err(error) => {
                tracing::warn!(shard = self.shard.0, %error, "a ledger shard stopped serving");
                state.serving = None;
            }
            Ok(()) => {}
        }
        Ok(())
    }
}

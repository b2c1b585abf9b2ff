//! A session: one live workspace. It owns its calls with no run, and supervises its current run.

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;
use tollgate_dispatch::{Cause, Stop};
use tollgate_fail_point::fail_point;
use tollgate_model::RunId;
use tollgate_store::{Change, Documents};

use super::berth::{Berth, Use};
use super::history::{History, Standing};
use super::run::{self, Run};
use super::tenure::Stay;
use super::{Calls, Entry};

pub(super) enum Message {
    Enter(Entry, Use),
    /// Stops its calls and its sandbox, then drops the sender. A later call starts afresh.
    Close(Cause, oneshot::Sender<()>),
}

pub(super) struct Session {
    pub berth: Arc<Berth>,
    pub documents: Arc<dyn Documents>,
}

#[derive(Default)]
pub(super) struct State {
    calls: Calls,
    /// Read at the first call that has a run.
    history: Option<History>,
    run: Option<CurrentRun>,
}

struct CurrentRun {
    id: RunId,
    actor: ActorRef<run::Message>,
    stop: Stop,
}

impl CurrentRun {
    /// Stops its calls now. The receiver ends when all that it started is dead.
    fn end(self, cause: Cause) -> oneshot::Receiver<()> {
        let (ended, ending) = oneshot::channel();
        self.stop.order(cause.clone());
        let _ = self.actor.cast(run::Message::End(cause, ended));
        ending
    }
}

impl Actor for Session {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        Ok(State::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        fail_point("in_session");
        match message {
            Message::Enter(entry, berth) => match entry.run.clone() {
                None => state.calls.admit(entry, berth),
                Some(run) => {
                    match self.run(&myself, state, run, entry.stay.as_ref().map(Stay::fence)).await
                    {
                        Ok(run) => drop(run.cast(run::Message::Enter(entry, berth))),
                        Err(cause) => entry.refuse(cause),
                    }
                }
            },
            Message::Close(cause, closed) => {
                let State { calls, run, .. } = std::mem::take(state);
                calls.stop.order(cause.clone());
                let run = run.map(|run| run.end(cause.clone()));
                self.berth.condemn();
                let berth = self.berth.clone();
                tokio::spawn(async move {
                    tokio::join!(calls.end(cause), futures::future::OptionFuture::from(run));
                    berth.stop_if_condemned().await;
                    drop(closed);
                });
            }
        }
        Ok(())
    }

    /// What a failed run had started is unknown, so its sandbox goes with it.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(failed, error) = event {
            tracing::error!(%error, "a run failed");
            tollgate_telemetry::metrics::actor_restarted("run");
            state.run.take_if(|run| run.actor.get_id() == failed.get_id());
            self.berth.condemn();
        }
        Ok(())
    }
}

impl Session {
    /// The actor of `id`, which supersedes the current run if it is new.
    async fn run<'a>(
        &self,
        myself: &ActorRef<Message>,
        state: &'a mut State,
        id: RunId,
        fence: Option<Change>,
    ) -> Result<&'a ActorRef<run::Message>, Cause> {
        // It is put back only when it is known to match the store.
        let mut history = match state.history.take() {
            Some(history) => history,
            None => History::load(self.documents.clone(), &self.berth.workspace).await?,
        };
        let standing = history.standing(&id);
        if standing == Standing::New {
            // Durable first: a caller who has heard `run_superseded` must hear it after a crash too.
            history.begin(id.clone(), fence).await?;
        }
        state.history = Some(history);
        if let Standing::SupersededBy(by) = standing {
            return Err(Cause::Superseded { by });
        }
        let predecessor = state
            .run
            .take_if(|run| run.id != id)
            .map(|old| old.end(Cause::Superseded { by: id.clone() }));
        let run = match &mut state.run {
            Some(run) => run,
            none => {
                let calls = Calls::default();
                let stop = calls.stop.clone();
                let run = Run { id: id.clone(), berth: self.berth.clone() };
                let spawned =
                    Actor::spawn_linked(None, run, (calls, predecessor), myself.get_cell()).await;
                none.insert(CurrentRun {
                    id,
                    actor: spawned.map_err(|_| super::restarted())?.0,
                    stop,
                })
            }
        };
        Ok(&run.actor)
    }
}

//! A run: one turn of an agent. It owns its calls, and ends them when it is superseded.

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::oneshot;
use tollgate_dispatch::Cause;
use tollgate_fail_point::fail_point;
use tollgate_model::RunId;

use super::berth::{Berth, Use};
use super::{Calls, Entry};

pub(super) enum Message {
    Enter(Entry, Use),
    /// A message and not a kill, because a killed actor would skip all of this: stop the calls,
    /// kill what they left running, and only then confirm.
    End(Cause, oneshot::Sender<()>),
}

pub(super) struct Run {
    pub id: RunId,
    pub berth: Arc<Berth>,
}

pub(super) struct State {
    calls: Calls,
    /// Confirms the end of the run before this one.
    predecessor: Option<oneshot::Receiver<()>>,
}

impl Actor for Run {
    type Msg = Message;
    type State = State;
    type Arguments = (Calls, Option<oneshot::Receiver<()>>);

    async fn pre_start(
        &self,
        _: ActorRef<Message>,
        (calls, predecessor): Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        Ok(State { calls, predecessor })
    }

    /// No message is taken until this returns, so calls wait in the mailbox meanwhile.
    async fn post_start(
        &self,
        _: ActorRef<Message>,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        if let Some(predecessor) = state.predecessor.take()
            && predecessor.await.is_err()
        {
            self.berth.condemn();
            self.berth.stop_if_condemned().await;
        }
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        fail_point("in_run");
        match message {
            Message::Enter(entry, berth) => state.calls.admit(entry, berth),
            Message::End(cause, ended) => {
                state.calls.end(cause).await;
                self.berth.kill_run(&self.id).await;
                let _ = ended.send(());
                myself.stop(None);
            }
        }
        Ok(())
    }
}

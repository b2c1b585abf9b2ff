//! The executor's actor. It supervises a session for each live workspace, and retires idle ones.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tollgate_catalog::Catalog;
use tollgate_dispatch::Cause;
use tollgate_fail_point::fail_point;
use tollgate_model::WorkspaceId;
use tollgate_store::Documents;
use tollgate_telemetry::metrics;

use super::Entry;
use super::actor::{self, Session};
use super::berth::Berth;
use crate::tools::connectors::Connectors;

const MAX_SESSIONS: usize = 50_000;
const SWEEP: Duration = Duration::from_millis(500);
/// How long a session with no sandbox keeps its runs in memory.
const LINGER: Duration = Duration::from_secs(60);

pub(super) enum Message {
    Enter(WorkspaceId, Entry),
    List(oneshot::Sender<Vec<Arc<Berth>>>),
    Close {
        matches: Box<dyn Fn(&WorkspaceId) -> bool + Send>,
        cause: Cause,
        /// Each ends when its session has closed.
        reply: oneshot::Sender<Vec<oneshot::Receiver<()>>>,
    },
    /// Closes one session, and then drops the sender.
    CloseOne(WorkspaceId, Cause, oneshot::Sender<()>),
    Sweep,
}

#[derive(Clone)]
pub(super) struct Registry {
    pub catalog: Catalog,
    pub documents: Arc<dyn Documents>,
    pub connectors: Connectors,
}

pub(super) struct State {
    sessions: HashMap<WorkspaceId, Live>,
    _background: [AbortOnDropHandle<()>; 2],
}

struct Live {
    /// Outlives the actor, so that a new actor waits for the old one's sandbox to die.
    berth: Arc<Berth>,
    actor: Option<ActorRef<actor::Message>>,
}

impl Actor for Registry {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        (): (),
    ) -> Result<State, ActorProcessingErr> {
        let background = [
            myself.send_interval(SWEEP, || Message::Sweep),
            tokio::spawn(self.connectors.clone().keep_fresh()),
        ];
        Ok(State { sessions: HashMap::new(), _background: background.map(AbortOnDropHandle::new) })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Enter(workspace, entry) => {
                self.enter(&myself, state, workspace, entry).await?
            }
            Message::List(reply) => {
                let berths = state.sessions.values().map(|live| live.berth.clone());
                let _ = reply.send(
                    berths
                        .filter(|berth| berth.has_sandbox() || berth.idle_for().is_none())
                        .collect(),
                );
            }
            Message::Close { matches, cause, reply } => {
                let actors = state
                    .sessions
                    .iter()
                    .filter(|(workspace, _)| matches(workspace))
                    .filter_map(|(_, live)| live.actor.as_ref());
                let closing = actors.map(|actor| {
                    let (closed, closing) = oneshot::channel();
                    let _ = actor.cast(actor::Message::Close(cause.clone(), closed));
                    closing
                });
                let _ = reply.send(closing.collect());
            }
            Message::CloseOne(workspace, cause, closed) => {
                if let Some(Live { actor: Some(actor), .. }) = state.sessions.get(&workspace) {
                    let _ = actor.cast(actor::Message::Close(cause, closed));
                }
            }
            Message::Sweep => self.sweep(state),
        }
        Ok(())
    }

    /// A failed session never escalates: its workspace gets a new one at its next call.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(failed, error) = event {
            tracing::error!(%error, "a session failed");
            metrics::actor_restarted("session");
            for live in state.sessions.values_mut() {
                if live.actor.take_if(|actor| actor.get_id() == failed.get_id()).is_some() {
                    live.berth.condemn();
                }
            }
        }
        Ok(())
    }
}

impl Registry {
    async fn enter(
        &self,
        myself: &ActorRef<Message>,
        state: &mut State,
        workspace: WorkspaceId,
        entry: Entry,
    ) -> Result<(), ActorProcessingErr> {
        fail_point("in_executor");
        if state.sessions.len() >= MAX_SESSIONS && !state.sessions.contains_key(&workspace) {
            metrics::queue_refused("sessions");
            entry.refuse(Cause::Busy {
                message: "This node has as many sessions as it takes".into(),
            });
            return Ok(());
        }
        let live = state.sessions.entry(workspace).or_insert_with_key(|workspace| Live {
            berth: Berth::new(workspace.clone()),
            actor: None,
        });
        let actor = match &mut live.actor {
            Some(actor) => actor,
            none => {
                let session =
                    Session { berth: live.berth.clone(), documents: self.documents.clone() };
                none.insert(Actor::spawn_linked(None, session, (), myself.get_cell()).await?.0)
            }
        };
        // The berth is in use from here, so no sweep can retire a session with a call in its mailbox.
        let _ = actor.cast(actor::Message::Enter(entry, live.berth.begin_use()));
        Ok(())
    }

    fn sweep(&self, state: &mut State) {
        let snapshot = self.catalog.snapshot();
        state.sessions.retain(|workspace, live| {
            let Some(idle) = live.berth.idle_for() else { return true };
            if live.berth.has_sandbox() {
                let gateway =
                    snapshot.gateway(workspace.account.as_str(), workspace.gateway.as_str());
                if idle.as_secs()
                    >= gateway.map_or(0, |gateway| gateway.settings.sandbox.idle_seconds)
                {
                    let berth = live.berth.clone();
                    tokio::spawn(async move { berth.stop_if_idle().await });
                }
                return true;
            }
            if let Some(actor) = live.actor.take_if(|_| idle >= LINGER) {
                actor.stop(None);
            }
            idle < LINGER
        });
    }
}

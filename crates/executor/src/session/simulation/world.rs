//! One workspace through several lives of its node, and the checks on what its calls see.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use ractor::{Actor, ActorRef};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::{JoinHandle, yield_now};
use tollgate_dispatch::Cause;
use tollgate_model::{Chat, RunId, WorkspaceId};
use tollgate_store::{Documents, Store};

use super::store::FaultyStore;
use crate::session::actor::{Message, Session};
use crate::session::berth::Berth;
use crate::session::{Entry, Place};

const CRASHES: usize = 3;
const STEPS_IN_A_LIFE: usize = 30;
/// Far more turns than it takes every call to end.
const QUIET_TURNS: usize = 20_000;

pub(super) type Counts = BTreeMap<&'static str, u64>;

/// A mistake planted in what surrounds the actors.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Bug {
    AnswersBeforeTheWriteIsDurable,
    LeavesBeforeItsWorkIsDead,
    NeverLeaves,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Broken {
    TwoRunsAtOnce,
    SupersededRunCameBack,
    /// By itself, or though it has no run.
    WronglySuperseded,
    CallNeverEnded,
    NewRunWasRefused,
}

pub(super) struct World {
    pub bug: Option<Bug>,
    state: Mutex<State>,
}

struct State {
    rng: Xoshiro256PlusPlus,
    has_faults: bool,
    /// Counts the times that the sandbox was condemned, which ends all commands by itself.
    sandbox: u64,
    /// The run of each call that is at work in the current sandbox.
    working: Vec<RunId>,
    last_admitted: Option<RunId>,
    /// The runs that some caller can tell have been replaced.
    superseded: BTreeSet<String>,
    counts: Counts,
    broken: Option<Broken>,
}

/// How often each kind of thing happened, or the promise that was broken.
pub(super) fn simulate(seed: u64, bug: Option<Bug>) -> Result<Counts, Broken> {
    let state = State {
        rng: Xoshiro256PlusPlus::seed_from_u64(seed),
        has_faults: true,
        sandbox: 0,
        working: Vec::new(),
        last_admitted: None,
        superseded: BTreeSet::new(),
        counts: Counts::new(),
        broken: None,
    };
    let (world, folder) =
        (Arc::new(World { bug, state: state.into() }), tempfile::tempdir().unwrap());
    let (store, mut newest_run) = (Store::open(folder.path()).unwrap(), 0);
    for life in 0..=CRASHES {
        // A crash is the end of this runtime: no task takes another turn.
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let mut node = Node::start(&world, store.documents()).await;
            for _ in 0..STEPS_IN_A_LIFE {
                node.step(&mut newest_run).await;
            }
            if life == CRASHES {
                node.finish(newest_run + 1).await;
            }
        });
        world.condemn_sandbox();
    }
    futures::executor::block_on(store.close());
    let state = world.state.lock();
    state.broken.map_or_else(|| Ok(state.counts.clone()), Err)
}

fn run(number: u64) -> RunId {
    format!("run-{number}").parse().unwrap()
}

struct Node {
    world: Arc<World>,
    berth: Arc<Berth>,
    documents: Arc<dyn Documents>,
    session: ActorRef<Message>,
    calls: Vec<JoinHandle<bool>>,
}

impl Node {
    async fn start(world: &Arc<World>, real: Arc<dyn Documents>) -> Self {
        let (account, gateway, subject) =
            ("a".parse().unwrap(), "g".parse().unwrap(), "s".parse().unwrap());
        let berth = Berth::new(WorkspaceId { account, gateway, subject, chat: Chat::Default });
        let store = FaultyStore { real, world: world.clone(), unwritten: Mutex::default() };
        let documents: Arc<dyn Documents> = Arc::new(store);
        let session = Self::spawn_session(&berth, &documents).await;
        Self { world: world.clone(), berth, documents, session, calls: Vec::new() }
    }

    async fn spawn_session(
        berth: &Arc<Berth>,
        documents: &Arc<dyn Documents>,
    ) -> ActorRef<Message> {
        let session = Session { berth: berth.clone(), documents: documents.clone() };
        Actor::spawn(None, session, ()).await.unwrap().0
    }

    async fn step(&mut self, newest_run: &mut u64) {
        match self.world.below(40) {
            0 => {
                self.world.condemn_sandbox();
                self.session.kill_and_wait(None).await.unwrap();
                self.session = Self::spawn_session(&self.berth, &self.documents).await;
            }
            1 => {
                self.world.condemn_sandbox();
                let close = Message::Close(Cause::shutting_down(), oneshot::channel().0);
                self.session.cast(close).unwrap();
            }
            2..6 => self.call(None),
            6..14 => {
                *newest_run += 1;
                self.call(Some(run(*newest_run)));
            }
            14..24 => self.call(Some(run(newest_run.saturating_sub(self.world.below(4))))),
            _ => self.call(Some(run(*newest_run))),
        }
        self.world.pause(20).await;
    }

    /// With no more faults, every call ends and a new run is admitted.
    async fn finish(&mut self, new_run: u64) {
        self.world.state.lock().has_faults = false;
        // The first can still lose to a write that was given up for lost.
        self.call(Some(run(new_run)));
        self.call(Some(run(new_run)));
        for _ in 0..QUIET_TURNS {
            if self.calls.iter().all(JoinHandle::is_finished) {
                let was_admitted = self.calls.pop().unwrap().await.unwrap();
                return self.world.state.lock().keep(was_admitted, Broken::NewRunWasRefused);
            }
            yield_now().await;
        }
        self.world.state.lock().keep(false, Broken::CallNeverEnded);
    }

    /// Its task says whether it was admitted.
    fn call(&mut self, run: Option<RunId>) {
        let (world, (admit, admitted)) = (self.world.clone(), oneshot::channel());
        let _room = Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap();
        let entry = Entry { run: run.clone(), stay: None, admit, _room };
        self.session.cast(Message::Enter(entry, self.berth.begin_use())).unwrap();
        world.count("calls");
        let state = world.state.lock();
        let is_late = run.as_ref().is_some_and(|run| state.superseded.contains(run.as_str()));
        let sandbox = state.sandbox;
        drop(state);
        self.calls.push(tokio::spawn(async move {
            match admitted.await {
                Ok(Ok(place)) => {
                    world.state.lock().keep(!is_late, Broken::SupersededRunCameBack);
                    world.work(place, sandbox).await;
                    return true;
                }
                Ok(Err(cause)) => world.hear(run.as_ref(), &cause, "refused"),
                Err(_) => world.count("restarted"),
            }
            false
        }));
    }
}

impl World {
    fn below(&self, end: u64) -> u64 {
        self.state.lock().rng.random_range(0..end)
    }

    /// True once in `times`, while there are faults.
    pub fn unlucky(&self, times: u64) -> bool {
        self.below(times) == 0 && self.state.lock().has_faults
    }

    pub async fn pause(&self, most_turns: u64) {
        for _ in 0..self.below(most_turns) {
            yield_now().await;
        }
    }

    pub fn count(&self, what: &'static str) {
        *self.state.lock().counts.entry(what).or_default() += 1;
    }

    fn condemn_sandbox(&self) {
        let mut state = self.state.lock();
        state.sandbox += 1;
        state.working.clear();
    }

    /// A call that was sent in the time of `sandbox`. It is slow to end, and slow to stop.
    async fn work(&self, place: Place, sandbox: u64) {
        self.count("admitted");
        let run = place.run.clone();
        self.state.lock().begin(run.as_ref(), sandbox);
        let stopped = tokio::select! {
            biased;
            cause = place.stop.ordered() => Some(cause),
            () = self.pause(200) => None,
        };
        let _place = (self.bug != Some(Bug::LeavesBeforeItsWorkIsDead)).then_some(place);
        if let Some(cause) = stopped {
            self.hear(run.as_ref(), &cause, "stopped");
            self.pause(60).await;
            if self.bug == Some(Bug::NeverLeaves) {
                std::future::pending::<()>().await;
            }
        }
        let mut state = self.state.lock();
        if run.is_some() && state.sandbox == sandbox {
            state.working.pop();
        }
    }

    fn hear(&self, run: Option<&RunId>, cause: &Cause, how: &'static str) {
        match cause {
            Cause::Superseded { by } => {
                self.count(how);
                let mut state = self.state.lock();
                state.keep(run.is_some_and(|run| run != by), Broken::WronglySuperseded);
                state.superseded.extend(run.map(RunId::to_string));
            }
            Cause::Busy { .. } => self.count("busy"),
            _ => self.count("restarted"),
        }
    }
}

impl State {
    fn keep(&mut self, promise: bool, broken: Broken) {
        self.broken = self.broken.or((!promise).then_some(broken));
    }

    fn begin(&mut self, run: Option<&RunId>, sandbox: u64) {
        let Some(run) = run.filter(|_| self.sandbox == sandbox) else { return };
        self.keep(self.working.iter().all(|other| other == run), Broken::TwoRunsAtOnce);
        self.working.push(run.clone());
        let before = self.last_admitted.replace(run.clone());
        self.superseded.extend(before.filter(|before| before != run).map(|it| it.to_string()));
    }
}

//! Takes a role's commands to the actor that serves the account, on this node or on another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use parking_lot::Mutex;
use ractor::Actor;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tollgate_model::AccountId;
use tollgate_store::{ShardId, StoreError};
use tonic::Streaming;

use crate::link::{self, MAX_BATCH_ITEMS, MAX_STREAM_QUEUE, Question};
use crate::role::Asker;
use crate::routes::{Peer, Route};
use crate::{
    AnswerStream, Ask, Responder, Role, Routes, ShardHost, ShardMessage, Slot, StartError,
    Supervisor, Tenure,
};

/// How long a command waits out a restart or a move.
const PATIENCE: Duration = Duration::from_millis(4_700);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Commands that one role of one node has taken in and not answered.
const MAX_UNANSWERED: usize = 65_536;

/// No answer came. A command may or may not have taken effect.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("the {0} did not answer in time; try again")]
    NoAnswer(&'static str),
    #[error("the {0} has too many requests waiting; try again")]
    Busy(&'static str),
    #[error("the database cannot be reached; try again")]
    DatabaseAway,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Router<R: Role> {
    routes: Routes,
    actors: Vec<Slot<ShardMessage<R>>>,
    places: Arc<Semaphore>,
    links: Mutex<HashMap<u64, mpsc::Sender<Question<R>>>>,
}

impl<R: Role> Router<R> {
    /// Starts a supervised actor for every shard that this node may come to own.
    pub async fn start<A>(
        root: &Supervisor,
        routes: Routes,
        actor: impl Fn(ShardId) -> A,
    ) -> Result<Arc<Self>, StartError>
    where
        A: Actor<Msg = ShardMessage<R>, Arguments = ()> + Clone,
    {
        let mut actors = Vec::new();
        for shard in routes.hosted() {
            let actor = actor(shard);
            actors.push(root.supervise(R::NAME, move || (actor.clone(), ())).await?);
        }
        let places = Arc::new(Semaphore::new(MAX_UNANSWERED));
        Ok(Arc::new(Self { routes, actors, places, links: Mutex::default() }))
    }

    pub fn routes(&self) -> &Routes {
        &self.routes
    }

    /// Sends the command, and again when its answer is lost, for up to five seconds.
    pub async fn ask(
        &self,
        account: &AccountId,
        command: R::Command,
    ) -> Result<R::Reply, Unavailable> {
        let shard = self.routes.shard_of(account);
        let (deadline, mut pause) = (Instant::now() + PATIENCE, FIRST_PAUSE);
        loop {
            let reply = match self.routes.route(shard) {
                Route::Here => {
                    let (asker, reply) = oneshot::channel();
                    self.deliver(shard, account.clone(), command.clone(), Asker::Here(asker))?;
                    // A slow disk is worth waiting for, as no other node could answer instead.
                    if self.routes.is_sole() {
                        reply.await.ok()
                    } else {
                        timeout_at(deadline, reply).await.ok().and_then(Result::ok)
                    }
                }
                // Boxed, to keep the future small on the path that a single node takes.
                Route::There(peer) => {
                    Box::pin(self.ask_peer(peer, shard, account, &command, deadline)).await
                }
                Route::Unknown if !R::ends_work(&command) => return Err(Unavailable::DatabaseAway),
                Route::Unknown | Route::Moving => None,
            };
            match reply {
                Some(reply) => return Ok(reply),
                None if Instant::now() + pause >= deadline => {
                    return Err(Unavailable::NoAnswer(R::NAME));
                }
                None => sleep(pause).await,
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Answers another node's stream of questions.
    pub fn serve(
        self: Arc<Self>,
        mut questions: Streaming<R::Questions>,
    ) -> AnswerStream<R::Answers> {
        let (replies, answers) = mpsc::channel(MAX_STREAM_QUEUE);
        tokio::spawn(async move {
            while let Ok(Some(batch)) = questions.message().await {
                for question in R::questions(batch) {
                    let (tag, account, command) = match question {
                        Ok(question) => question,
                        Err(error) => {
                            return tracing::warn!(role = R::NAME, %error, "closing a stream");
                        }
                    };
                    let Ok(place) = replies.clone().reserve_owned().await else { return };
                    let shard = self.routes.shard_of(&account);
                    if self.routes.route(shard) == Route::Here {
                        // A refusal drops the responder, which answers for it.
                        let _ = self.deliver(shard, account, command, Asker::There(tag, place));
                    } else {
                        place.send((tag, None));
                    }
                }
            }
        });
        let batches =
            futures::stream::unfold((answers, Vec::new()), |(mut answers, mut ready)| async {
                let mut batch = R::Answers::default();
                let open = answers.recv_many(&mut ready, MAX_BATCH_ITEMS).await > 0;
                ready.drain(..).for_each(|(tag, reply)| R::add_answer(&mut batch, tag, reply));
                open.then_some((Ok(batch), (answers, ready)))
            });
        batches.boxed()
    }

    /// Hands over every shard, for a node that is stopping.
    pub async fn close(&self) {
        futures::future::join_all(self.routes.hosted().map(|shard| self.hand_over(shard))).await;
    }

    /// Sends a shard's actor a message of the role's own.
    pub fn note(&self, shard: ShardId, note: R::Note) {
        self.tell(shard, ShardMessage::Note(note));
    }

    /// A message to an actor that is down is dropped, and its sender learns of it that way.
    fn tell(&self, shard: ShardId, message: ShardMessage<R>) {
        if let Some(actor) = self.actors.get(usize::from(shard.0)) {
            drop(actor.send(message));
        }
    }

    fn deliver(
        &self,
        shard: ShardId,
        account: AccountId,
        command: R::Command,
        asker: Asker<R::Reply>,
    ) -> Result<(), Unavailable> {
        let place = self.places.clone().try_acquire_owned().ok();
        let shed = place.is_none() && !R::ends_work(&command);
        let responder = Responder { asker: Some(asker), _place: place };
        if shed {
            tollgate_telemetry::metrics::queue_refused(R::NAME);
            return Err(Unavailable::Busy(R::NAME));
        }
        self.tell(shard, ShardMessage::Ask(Ask { account, command, responder }));
        Ok(())
    }

    /// Gives up on the peer as soon as the shard is someone else's: a paused node never answers.
    async fn ask_peer(
        &self,
        peer: Arc<Peer>,
        shard: ShardId,
        account: &AccountId,
        command: &R::Command,
        deadline: Instant,
    ) -> Option<R::Reply> {
        let (reply, answer) = oneshot::channel();
        self.link(&peer)
            .try_send(Question { account: account.clone(), command: command.clone(), reply })
            .ok()?;
        let route = Route::There(peer);
        let moved = async {
            loop {
                let changed = self.routes.changed();
                if self.routes.route(shard) != route {
                    return;
                }
                changed.await;
            }
        };
        tokio::select! {
            biased;
            answer = answer => answer.ok(),
            () = moved => None,
            () = sleep_until(deadline) => None,
        }
    }

    fn link(&self, peer: &Peer) -> mpsc::Sender<Question<R>> {
        let mut links = self.links.lock();
        if let Some(link) = links.get(&peer.number).filter(|link| !link.is_closed()) {
            return link.clone();
        }
        links.retain(|_, link| !link.is_closed());
        links.entry(peer.number).or_insert_with(|| link::open(peer.channel.clone())).clone()
    }
}

#[async_trait]
impl<R: Role> ShardHost for Router<R> {
    async fn open(&self, tenure: Tenure, parcel: Option<Bytes>) -> bool {
        let (done, opened) = oneshot::channel();
        self.tell(tenure.fence.shard, ShardMessage::Open { tenure, parcel, done });
        opened.await.is_ok()
    }

    async fn hand_over(&self, shard: ShardId) -> Option<Bytes> {
        let (done, parcel) = oneshot::channel();
        self.tell(shard, ShardMessage::HandOver(done));
        parcel.await.ok().flatten()
    }

    fn lose(&self, shard: ShardId) {
        self.tell(shard, ShardMessage::Lose);
    }
}

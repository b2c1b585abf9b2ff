//! What a role that is sharded by account has to provide, and the messages that its actors get.

use std::fmt::Display;
use std::future::Future;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use ractor::{ActorRef, Message};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tollgate_model::AccountId;
use tollgate_store::{Fence, ShardId};
use tonic::transport::Channel;
use tonic::{Response, Status, Streaming};

/// Another node sent something that this build cannot read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("a message from another node is malformed: {0}")]
pub struct BadMessage(String);

impl BadMessage {
    pub fn new(cause: impl Display) -> Self {
        Self(cause.to_string())
    }
}

pub type Outbound<T> = ReceiverStream<T>;
pub type AnswerStream<T> = BoxStream<'static, Result<T, Status>>;

/// A role's commands and replies, and their form on the wire. A command may be sent again when
/// its answer is lost. No reply (`None`) means that the node does not serve the account now.
pub trait Role: Sized + 'static {
    const NAME: &'static str;

    type Command: Clone + Send + Sync;
    type Reply: Send;
    /// What the role's actor sends to itself.
    type Note: Send;
    type Questions: Default + Send;
    type Answers: Default + Send;

    /// Whether the command ends work that was already let in, and so must not be shed.
    fn ends_work(_: &Self::Command) -> bool {
        false
    }

    /// The size of any large part of the command.
    fn payload_bytes(_: &Self::Command) -> usize {
        0
    }

    fn add_question(
        to: &mut Self::Questions,
        tag: u64,
        account: &AccountId,
        command: Self::Command,
    );

    fn questions(
        batch: Self::Questions,
    ) -> impl Iterator<Item = Result<(u64, AccountId, Self::Command), BadMessage>> + Send;

    fn add_answer(to: &mut Self::Answers, tag: u64, reply: Option<Self::Reply>);

    fn answers(
        batch: Self::Answers,
    ) -> impl Iterator<Item = Result<(u64, Option<Self::Reply>), BadMessage>>;

    /// Opens the role's stream to another node.
    fn exchange(
        channel: Channel,
        questions: Outbound<Self::Questions>,
    ) -> impl Future<Output = Result<Response<Streaming<Self::Answers>>, Status>> + Send;
}

pub enum ShardMessage<R: Role> {
    Ask(Ask<R>),
    /// Starts serving under a new lease, with what the last owner handed over. `done` is dropped
    /// on failure.
    Open {
        tenure: Tenure,
        parcel: Option<Bytes>,
        done: oneshot::Sender<()>,
    },
    /// Finishes what is in hand, stops serving, and gives what the next owner should have.
    HandOver(oneshot::Sender<Option<Bytes>>),
    /// The lease is lost: stops serving at once.
    Lose,
    Note(R::Note),
}

pub struct Ask<R: Role> {
    pub account: AccountId,
    pub command: R::Command,
    pub responder: Responder<R::Reply>,
}

/// Where a reply goes. Dropping it tells the asker to look for the account's owner again.
pub struct Responder<T> {
    pub(crate) asker: Option<Asker<T>>,
    /// ractor's mailboxes are unbounded, so each message carries its own place in the queue.
    pub(crate) _place: Option<OwnedSemaphorePermit>,
}

pub(crate) enum Asker<T> {
    Here(oneshot::Sender<T>),
    There(u64, mpsc::OwnedPermit<(u64, Option<T>)>),
}

impl<T> Responder<T> {
    pub fn send(mut self, reply: T) {
        match self.asker.take() {
            Some(Asker::Here(asker)) => drop(asker.send(reply)),
            Some(Asker::There(tag, stream)) => drop(stream.send((tag, Some(reply)))),
            None => {}
        }
    }
}

impl<T> Drop for Responder<T> {
    fn drop(&mut self) {
        if let Some(Asker::There(tag, stream)) = self.asker.take() {
            stream.send((tag, None));
        }
    }
}

/// An actor's right to serve a shard. Dropping it, also by a panic, makes the node take the lease
/// afresh and open the shard again.
pub struct Tenure {
    pub fence: Fence,
    _held: Arc<()>,
}

impl Tenure {
    /// With a witness that has no strong count once the tenure is dropped.
    pub fn new(fence: Fence) -> (Self, Weak<()>) {
        let held = Arc::new(());
        let witness = Arc::downgrade(&held);
        (Self { fence, _held: held }, witness)
    }
}

/// A role, as the keeper of the node's leases sees it.
#[async_trait]
pub trait ShardHost: Send + Sync {
    /// Whether the shard is now served.
    async fn open(&self, tenure: Tenure, parcel: Option<Bytes>) -> bool;

    /// A lease has room for one parcel, so only one role may give any.
    async fn hand_over(&self, shard: ShardId) -> Option<Bytes>;

    fn lose(&self, shard: ShardId);
}

/// Sends an actor a message after every pause, until it is dropped. Time during which the process
/// stood still counts as one pause, never as a burst of them.
pub struct Ticker {
    _task: AbortOnDropHandle<()>,
}

impl Ticker {
    pub fn start<M: Message>(actor: ActorRef<M>, pause: Duration, message: fn() -> M) -> Self {
        let task = tokio::spawn(async move {
            loop {
                tokio::time::sleep(pause).await;
                if actor.send_message(message()).is_err() {
                    return;
                }
            }
        });
        Self { _task: AbortOnDropHandle::new(task) }
    }
}

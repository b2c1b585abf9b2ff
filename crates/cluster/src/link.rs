//! One role's long-lived stream to one other node. Each message carries whatever was waiting.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tollgate_model::AccountId;
use tonic::transport::Channel;

use crate::Role;

/// Room for a batch that ends in the largest outcome that can be stored.
pub const MAX_MESSAGE_BYTES: usize = 40 << 20;
pub(crate) const MAX_BATCH_ITEMS: usize = 512;
/// A batch takes no further item once its payloads reach this.
const FULL_BATCH_BYTES: usize = 1 << 20;
/// Questions that wait to be sent on one stream, and those that wait for an answer at its far end.
pub(crate) const MAX_STREAM_QUEUE: usize = 16_384;

pub(crate) struct Question<R: Role> {
    pub(crate) account: AccountId,
    pub(crate) command: R::Command,
    /// Dropped when the answer will not come.
    pub(crate) reply: oneshot::Sender<R::Reply>,
}

struct Unanswered<T> {
    next_tag: u64,
    replies: HashMap<u64, oneshot::Sender<T>>,
}

/// Opens a stream. The sender closes when the stream breaks.
pub(crate) fn open<R: Role>(channel: Channel) -> mpsc::Sender<Question<R>> {
    let (sender, queue) = mpsc::channel(MAX_STREAM_QUEUE);
    tokio::spawn(async move {
        if let Err(error) = run::<R>(channel, queue).await {
            tracing::debug!(role = R::NAME, %error, "a stream to another node broke");
        }
    });
    sender
}

async fn run<R: Role>(
    channel: Channel,
    mut queue: mpsc::Receiver<Question<R>>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let unanswered = Mutex::new(Unanswered { next_tag: 0, replies: HashMap::new() });
    let (batches, outbound) = mpsc::channel(1);
    let send = async {
        while let (Ok(place), Some(first)) = (batches.reserve().await, queue.recv().await) {
            // Lets the tasks that are ready add their questions.
            tokio::task::yield_now().await;
            place.send(gather(first, &mut queue, &mut unanswered.lock()));
        }
        Ok(())
    };
    let receive = async {
        let mut answers = R::exchange(channel, outbound.into()).await?.into_inner();
        while let Some(batch) = answers.message().await? {
            let mut unanswered = unanswered.lock();
            for answer in R::answers(batch) {
                let (tag, reply) = answer?;
                if let (Some(asker), Some(reply)) = (unanswered.replies.remove(&tag), reply) {
                    let _ = asker.send(reply);
                }
            }
        }
        Ok(())
    };
    tokio::select! {
        ended = send => ended,
        ended = receive => ended,
    }
}

fn gather<R: Role>(
    first: Question<R>,
    queue: &mut mpsc::Receiver<Question<R>>,
    unanswered: &mut Unanswered<R::Reply>,
) -> R::Questions {
    let (mut batch, mut bytes) = (R::Questions::default(), 0);
    let waiting = std::iter::once(first).chain(std::iter::from_fn(|| queue.try_recv().ok()));
    for question in waiting.filter(|question| !question.reply.is_closed()).take(MAX_BATCH_ITEMS) {
        bytes += R::payload_bytes(&question.command);
        unanswered.next_tag += 1;
        unanswered.replies.insert(unanswered.next_tag, question.reply);
        R::add_question(&mut batch, unanswered.next_tag, &question.account, question.command);
        if bytes >= FULL_BATCH_BYTES {
            break;
        }
    }
    batch
}

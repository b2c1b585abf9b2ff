//! Where a handle finds its actor, which is a new one after every restart.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use ractor::{ActorRef, ActorStatus, Message, MessagingErr};
use tokio::sync::Notify;

/// The current incarnation of one supervised actor.
pub struct Slot<M>(Arc<Shared<M>>);

struct Shared<M> {
    actor: ArcSwapOption<ActorRef<M>>,
    filled: Notify,
}

impl<M> Clone for Slot<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Message> Slot<M> {
    pub(crate) fn empty() -> Self {
        Self(Arc::new(Shared { actor: ArcSwapOption::empty(), filled: Notify::new() }))
    }

    pub(crate) fn fill(&self, actor: ActorRef<M>) {
        self.0.actor.store(Some(Arc::new(actor)));
        self.0.filled.notify_waiters();
    }

    /// The actor, unless it is between a failure and its restart.
    pub fn get(&self) -> Option<ActorRef<M>> {
        let actor = self.0.actor.load();
        actor.as_deref().filter(|actor| actor.get_status() < ActorStatus::Draining).cloned()
    }

    /// Waits out a restart. After a shutdown it waits for ever.
    pub async fn ready(&self) -> ActorRef<M> {
        loop {
            let filled = self.0.filled.notified();
            match self.get() {
                Some(actor) => return actor,
                None => filled.await,
            }
        }
    }

    /// Gives the message back when the actor is down.
    pub fn send(&self, message: M) -> Result<(), M> {
        let actor = self.0.actor.load();
        let Some(actor) = actor.as_deref() else { return Err(message) };
        match actor.send_message(message) {
            Err(MessagingErr::SendErr(message)) => Err(message),
            // The other errors are for untyped cells and closed signal ports.
            _ => Ok(()),
        }
    }
}

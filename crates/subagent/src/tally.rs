//! The tokens that a call has used, and its requests to have them paid for.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

/// How many requests one agent may have at its model at once. Each has at most one claim open.
pub(crate) const MAX_REQUESTS: usize = 8;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

/// Asks that the call's hold cover what has been used. Dropping it refuses.
pub struct Claim {
    /// For a request that is yet to be sent: about how much input it has.
    pub next_input: Option<u64>,
    granted: oneshot::Sender<()>,
}

impl Claim {
    pub fn grant(self) {
        let _ = self.granted.send(());
    }
}

pub type Claims = mpsc::Receiver<Claim>;

#[derive(Clone)]
pub struct Tally {
    used: Arc<Mutex<Tokens>>,
    claims: mpsc::Sender<Claim>,
}

impl Tally {
    pub fn open() -> (Self, Claims) {
        let (claims, receiver) = mpsc::channel(MAX_REQUESTS);
        (Self { used: Arc::default(), claims }, receiver)
    }

    pub fn used(&self) -> Tokens {
        *self.used.lock()
    }

    /// Replaces one request's earlier count, which may have been an estimate.
    pub(crate) fn revise(&self, before: Tokens, now: Tokens) {
        let mut used = self.used.lock();
        used.input = used.input.saturating_sub(before.input).saturating_add(now.input);
        used.output = used.output.saturating_sub(before.output).saturating_add(now.output);
    }

    /// False once the call has ended, or its money has.
    pub(crate) async fn is_funded(&self, next_input: Option<u64>) -> bool {
        let (granted, answer) = oneshot::channel();
        self.claims.send(Claim { next_input, granted }).await.is_ok() && answer.await.is_ok()
    }
}

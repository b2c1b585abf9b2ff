//! Stands between hyper and the task that polls it. The parts of an HTTP connection wake each other
//! as they go, and that need not involve the scheduler while all of them are being polled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::Mutex;

/// How often work may wake itself in one poll before other tasks get a turn.
const MAX_ROUNDS: usize = 8;

pub struct Rounds {
    relay: Arc<Relay>,
    waker: Waker,
}

impl Default for Rounds {
    fn default() -> Self {
        let relay = Arc::<Relay>::default();
        Self { waker: relay.clone().into(), relay }
    }
}

impl Rounds {
    /// Polls `work`, and again at once if it is woken meanwhile.
    pub fn poll<T>(
        &self,
        task: &mut Context<'_>,
        mut work: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        for _ in 0..MAX_ROUNDS {
            *self.relay.0.lock() = Turn::Polling;
            if let ready @ Poll::Ready(_) = work(&mut Context::from_waker(&self.waker)) {
                return ready;
            }
            let mut turn = self.relay.0.lock();
            if matches!(*turn, Turn::Polling) {
                *turn = Turn::Waiting(task.waker().clone());
                return Poll::Pending;
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    }

    pub fn part(&self) -> Part {
        let flag = Arc::new(Flag { is_woken: true.into(), relay: self.relay.clone() });
        Part { waker: flag.clone().into(), flag }
    }
}

/// One of the things that the work polls, which is passed over while it has not been woken.
pub struct Part {
    flag: Arc<Flag>,
    waker: Waker,
}

impl Part {
    pub fn poll<T>(&self, work: impl FnOnce(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
        match self.flag.is_woken.swap(false, Ordering::AcqRel) {
            true => work(&mut Context::from_waker(&self.waker)),
            false => Poll::Pending,
        }
    }

    pub fn wake(&self) {
        self.waker.wake_by_ref();
    }
}

struct Flag {
    is_woken: AtomicBool,
    relay: Arc<Relay>,
}

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.relay.wake_by_ref();
    }
}

#[derive(Default)]
struct Relay(Mutex<Turn>);

#[derive(Default)]
enum Turn {
    #[default]
    Polling,
    Woken,
    Waiting(Waker),
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let before = std::mem::replace(&mut *self.0.lock(), Turn::Woken);
        if let Turn::Waiting(task) = before {
            task.wake();
        }
    }
}

//! Things that are slow to make, made ahead of need on a background thread.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// A pool that is found empty doubles what it refills at once, up to this.
const MAX_READY: usize = 32;
/// Refilling at once would compete with the call that took the item.
const REFILL_DELAY: Duration = Duration::from_millis(2);
/// The rest of its stock is made this slowly, so that a node which lives briefly pays little.
const STOCKING_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct Pool<T> {
    make: Box<dyn Fn() -> io::Result<T> + Send + Sync>,
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    ready: Vec<T>,
    /// How many are replaced at once.
    needed: usize,
    stock: usize,
    refilling: bool,
}

impl<T: Send + 'static> Pool<T> {
    pub fn new(
        stock: usize,
        make: impl Fn() -> io::Result<T> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let state = State { ready: Vec::new(), needed: 1, stock, refilling: false };
        Arc::new(Self { make: Box::new(make), state: state.into(), changed: Condvar::new() })
    }

    /// Blocks only when nothing is ready.
    pub fn take(self: &Arc<Self>) -> io::Result<T> {
        let mut state = self.state.lock();
        let ready = state.ready.pop();
        if ready.is_none() {
            state.needed = MAX_READY.min(state.needed * 2);
        }
        if state.refilling {
            self.changed.notify_all();
        } else {
            let pool = self.clone();
            let thread = std::thread::Builder::new().name("sandbox-pool".into());
            state.refilling = thread.spawn(move || pool.refill()).is_ok();
        }
        drop(state);
        ready.map_or_else(|| (self.make)(), Ok)
    }

    /// Proves that an item can be made, and starts filling.
    pub fn prime(self: &Arc<Self>) -> io::Result<()> {
        let item = self.take()?;
        self.state.lock().ready.push(item);
        Ok(())
    }

    fn refill(self: Arc<Self>) {
        std::thread::sleep(REFILL_DELAY);
        let mut state = self.state.lock();
        loop {
            if (state.needed..state.stock).contains(&state.ready.len()) {
                self.changed.wait_for(&mut state, STOCKING_DELAY);
            }
            let is_abandoned = Arc::strong_count(&self) == 1;
            if is_abandoned || state.ready.len() >= state.needed.max(state.stock) {
                break;
            }
            match MutexGuard::unlocked(&mut state, &self.make) {
                Ok(item) => state.ready.push(item),
                Err(error) => {
                    tracing::warn!(%error, "cannot prepare a sandbox ahead of need");
                    break;
                }
            }
        }
        state.refilling = false;
        self.changed.notify_all();
    }

    /// Drops what is ready, and makes no more in the background.
    pub fn close(&self) {
        let mut state = self.state.lock();
        (state.needed, state.stock) = (0, 0);
        self.changed.notify_all();
        self.changed.wait_while(&mut state, |state| state.refilling);
        state.ready.clear();
    }
}

//! Things that are slow to make, made ahead of need on a background thread.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

const FIRST_TARGET: usize = 2;
/// A pool that is found empty doubles its target, up to this.
const MAX_READY: usize = 32;
/// Refilling at once would compete with the call that took the item.
const REFILL_DELAY: Duration = Duration::from_millis(5);

pub(crate) struct Pool<T> {
    make: Box<dyn Fn() -> io::Result<T> + Send + Sync>,
    state: Mutex<State<T>>,
    /// Held by the one thread that refills.
    refilling: Mutex<()>,
}

struct State<T> {
    ready: Vec<T>,
    target: usize,
    refill_due: bool,
}

impl<T: Send + 'static> Pool<T> {
    pub fn new(make: impl Fn() -> io::Result<T> + Send + Sync + 'static) -> Arc<Self> {
        let state = State { ready: Vec::new(), target: FIRST_TARGET / 2, refill_due: false };
        Arc::new(Self { make: Box::new(make), state: state.into(), refilling: Mutex::new(()) })
    }

    /// Blocks only when nothing is ready.
    pub fn take(self: &Arc<Self>) -> io::Result<T> {
        let mut state = self.state.lock();
        let ready = state.ready.pop();
        if ready.is_none() {
            state.target = MAX_READY.min(state.target * 2);
        }
        if !state.refill_due {
            let pool = self.clone();
            let thread = std::thread::Builder::new().name("sandbox-pool".into());
            state.refill_due = thread.spawn(move || pool.refill()).is_ok();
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

    fn refill(&self) {
        std::thread::sleep(REFILL_DELAY);
        let _refilling = self.refilling.lock();
        let mut state = self.state.lock();
        while state.ready.len() < state.target {
            match parking_lot::MutexGuard::unlocked(&mut state, &self.make) {
                Ok(item) => state.ready.push(item),
                Err(error) => {
                    tracing::warn!(%error, "cannot prepare a sandbox ahead of need");
                    break;
                }
            }
        }
        state.refill_due = false;
    }

    /// Drops what is ready, and makes no more in the background.
    pub fn close(&self) {
        self.state.lock().target = 0;
        let _refilling = self.refilling.lock();
        let ready = std::mem::take(&mut self.state.lock().ready);
        drop(ready);
    }
}

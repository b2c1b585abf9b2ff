//! Advances the engine's epoch while any guest is on a core, which makes those guests yield. At all
//! other times it sleeps.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

pub(super) const TICK: Duration = Duration::from_millis(1);

pub(super) struct Ticker {
    /// How many guests are on a core. The thread ends when this is dropped.
    guests: Option<Arc<AtomicUsize>>,
    thread: Thread,
}

impl Ticker {
    pub(super) fn start(engine: Engine) -> io::Result<Self> {
        let guests = Arc::new(AtomicUsize::new(0));
        let watched = Arc::downgrade(&guests);
        let tick = move || {
            while let Some(guests) = watched.upgrade().map(|count| count.load(Ordering::SeqCst)) {
                if guests == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        };
        let thread = thread::Builder::new().name("plugin-ticker".into()).spawn(tick)?;
        Ok(Self { guests: Some(guests), thread: thread.thread().clone() })
    }

    /// Ticks until the guard is dropped. It costs a system call only after a pause.
    pub(super) fn wind(&self) -> Wound<'_> {
        let guests = self.guests.as_deref().expect("taken only on drop");
        guests.fetch_add(1, Ordering::SeqCst);
        self.thread.unpark();
        Wound(guests)
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.guests = None;
        self.thread.unpark();
    }
}

pub(super) struct Wound<'a>(&'a AtomicUsize);

impl Drop for Wound<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

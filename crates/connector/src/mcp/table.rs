//! A connector's live sessions: one for each owner, bounded in number, and ended when idle.

use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use tollgate_model::AccountId;
use tollgate_tool::Failure;

use super::abilities::Abilities;
use super::session::Session;
use crate::Owner;

/// An older server learns a client's capabilities once, so other capabilities need another session.
pub(super) type Key = (Owner, Abilities);
type Opening = Shared<BoxFuture<'static, Result<Arc<Session>, Failure>>>;
type Slots = Mutex<HashMap<Key, Slot>>;

pub(crate) struct Table {
    slots: Arc<Slots>,
    limit: usize,
    idle: Duration,
    sweeper: Once,
}

struct Slot {
    opening: Opening,
    used: Instant,
}

impl Slot {
    fn is_busy(&self) -> bool {
        match self.opening.peek() {
            None => true,
            Some(Ok(session)) => Arc::strong_count(session) > 1,
            Some(Err(_)) => false,
        }
    }
}

impl Table {
    pub(super) fn new(limit: usize, idle: Duration) -> Self {
        Self { slots: Arc::default(), limit, idle, sweeper: Once::new() }
    }

    /// The key's session. All who ask while it is being opened share that one attempt, which goes
    /// on if they give up.
    pub(super) async fn get<F>(
        &self,
        key: Key,
        open: impl FnOnce(&Key) -> F,
    ) -> Result<Arc<Session>, Failure>
    where
        F: Future<Output = Result<Session, Failure>> + Send + 'static,
    {
        let opening = 'found: {
            let used = Instant::now();
            let mut slots = self.slots.lock();
            if let Some(slot) = slots.get_mut(&key) {
                slot.used = used;
                match slot.opening.peek() {
                    Some(Ok(session)) if session.board.why_closed().is_none() => {
                        return Ok(session.clone());
                    }
                    None => break 'found slot.opening.clone(),
                    Some(_) => {}
                }
            } else if slots.len() >= self.limit {
                self.make_room(&mut slots)?;
            }
            let opening = open(&key).map_ok(Arc::new).boxed().shared();
            tokio::spawn(opening.clone().map(drop));
            slots.insert(key, Slot { opening: opening.clone(), used });
            self.sweeper.call_once(|| {
                tokio::spawn(sweep(Arc::downgrade(&self.slots), self.idle));
            });
            opening
        };
        opening.await
    }

    pub(crate) fn remove(&self, account: &AccountId) {
        self.slots.lock().retain(|(owner, _), _| owner.account != *account);
    }

    /// Ends the longest idle sessions: several of a large table, so that the search is rare.
    fn make_room(&self, slots: &mut HashMap<Key, Slot>) -> Result<(), Failure> {
        let idle = slots.values().filter(|slot| !slot.is_busy());
        let mut times: Vec<_> = idle.map(|slot| slot.used).collect();
        times.sort_unstable();
        let Some(cutoff) = times.get(self.limit / 256).or(times.last()) else {
            let limit = self.limit;
            let message =
                format_args!("all {limit} sessions of this connector are in use; try again");
            return Err(Failure::broke("upstream_busy", message));
        };
        slots.retain(|_, slot| slot.used > *cutoff || slot.is_busy());
        Ok(())
    }
}

async fn sweep(slots: Weak<Slots>, idle: Duration) {
    loop {
        tokio::time::sleep(idle / 4).await;
        let Some(slots) = slots.upgrade() else { return };
        let now = Instant::now();
        slots.lock().retain(|_, slot| {
            if slot.is_busy() {
                slot.used = now;
            }
            now.duration_since(slot.used) < idle
        });
    }
}

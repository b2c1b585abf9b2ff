//! The caps on a node's live sandboxes. At a cap, the longest idle one gives up its seat.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tollgate_dispatch::Cause;
use tollgate_model::AccountId;
use tollgate_telemetry::metrics::{self, Counted};

use crate::SandboxLimits;
use crate::session::berth::Berth;

pub(super) struct Seats {
    limits: SandboxLimits,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    /// A throwaway sandbox has no berth, and is never idle. The operator's own has no account.
    by_account: HashMap<Option<AccountId>, HashMap<u64, Weak<Berth>>>,
    in_all: usize,
    last_number: u64,
}

pub(super) struct Seat {
    seats: Arc<Seats>,
    account: Option<AccountId>,
    number: u64,
    _counted: Counted,
}

enum Full {
    Evict(Arc<Berth>),
    AllBusy(String),
}

impl Seats {
    pub fn new(limits: SandboxLimits) -> Arc<Self> {
        Arc::new(Self { limits, taken: Mutex::default() })
    }

    pub async fn take(
        self: &Arc<Self>,
        account: Option<AccountId>,
        berth: Weak<Berth>,
    ) -> Result<Seat, Cause> {
        loop {
            match self.try_take(&account, &berth) {
                Ok(number) => {
                    return Ok(Seat {
                        seats: self.clone(),
                        account,
                        number,
                        _counted: metrics::sandbox_live(),
                    });
                }
                Err(Full::Evict(idle)) => {
                    idle.stop_if_idle().await;
                    if idle.has_sandbox() {
                        // Someone else is stopping it, or a call has just come for it.
                        tokio::time::sleep(Duration::from_millis(2)).await;
                    }
                }
                Err(Full::AllBusy(message)) => {
                    metrics::queue_refused("sandboxes");
                    return Err(Cause::Busy { message });
                }
            }
        }
    }

    fn try_take(&self, account: &Option<AccountId>, berth: &Weak<Berth>) -> Result<u64, Full> {
        let SandboxLimits { in_all, per_account } = self.limits;
        let mut taken = self.taken.lock();
        let own = taken.by_account.get(account).filter(|own| own.len() >= per_account);
        let (candidates, whose): (Vec<_>, _) = match own {
            Some(own) => (own.values().cloned().collect(), format!("This account's {per_account}")),
            None if taken.in_all >= in_all => (
                taken.by_account.values().flat_map(HashMap::values).cloned().collect(),
                format!("This node's {in_all}"),
            ),
            None => {
                taken.in_all += 1;
                taken.last_number += 1;
                let number = taken.last_number;
                taken.by_account.entry(account.clone()).or_default().insert(number, berth.clone());
                return Ok(number);
            }
        };
        // Dropping the last handle of a berth gives up its seat, which takes this lock.
        drop(taken);
        let idle = candidates
            .iter()
            .filter_map(Weak::upgrade)
            .filter_map(|berth| Some((berth.idle_for()?, berth)));
        Err(match idle.max_by_key(|(idle_for, _)| *idle_for) {
            Some((_, berth)) => Full::Evict(berth),
            None => Full::AllBusy(format!("{whose} sandboxes are all busy. Try again shortly")),
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = self.seats.taken.lock();
        taken.in_all -= 1;
        let own =
            taken.by_account.get_mut(&self.account).expect("a seat is counted until it is dropped");
        own.remove(&self.number);
        if own.is_empty() {
            taken.by_account.remove(&self.account);
        }
    }
}

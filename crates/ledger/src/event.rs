//! What an operator may want to be told of. An event is written in the same commit as its cause,
//! and stays in the journal until whoever passes it on has it safe.

use serde::{Deserialize, Serialize};
use tollgate_model::{AccountId, Caller, Cap, GatewayId, KeyId, Timestamp};
use tollgate_store::{Order, StoreError};

use crate::layout::{self, Scan};
use crate::{Ledger, Shortfall};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub account: AccountId,
    pub at: Timestamp,
    pub what: Occurrence,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Occurrence {
    /// A charge took the balance from `threshold` or more to below it.
    LowBalance { balance: i64, threshold: i64 },
    /// A cap is used up, or has too little left for a call. Raised once for each cap and period,
    /// with the gateway, key and caller of the call that met it.
    CapReached {
        which: Shortfall,
        cap: Cap,
        gateway: GatewayId,
        key: Option<KeyId>,
        caller: Caller,
    },
}

impl Event {
    /// The same each time that the event is read.
    pub fn id(&self) -> String {
        blake3::hash(&layout::encode(self)).to_hex()[..32].into()
    }

    pub(crate) fn key(&self) -> Vec<u8> {
        layout::event_key(self.at, &self.id())
    }
}

impl Ledger {
    /// The oldest events that are not yet forgotten, of the accounts that this node serves.
    pub async fn events(&self, limit: usize) -> Result<Vec<Event>, StoreError> {
        let mut rows = Scan::new(&*self.0.journal, layout::events(), Order::Ascending);
        let mut events = Vec::new();
        while events.len() < limit
            && let Some(row) = rows.next().await?
        {
            let event: Event = layout::decode(&row.value)?;
            if self.0.router.routes().serves(&event.account) {
                events.push(event);
            }
        }
        Ok(events)
    }

    /// Waits until this node has written an event since the last such wait. For one listener.
    pub async fn event_raised(&self) {
        self.0.event_raised.notified().await;
    }

    pub async fn forget_events(&self, events: &[Event]) -> Result<(), StoreError> {
        self.0.journal.commit(None, events.iter().map(|event| (event.key(), None)).collect()).await
    }
}

//! What an operator may want to be told of.

use tollgate_model::{AccountId, Caller, Cap, GatewayId, KeyId, Timestamp};

use crate::Shortfall;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    pub account: AccountId,
    pub at: Timestamp,
    pub what: Occurrence,
}

#[derive(Debug, Clone, PartialEq, Eq)]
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

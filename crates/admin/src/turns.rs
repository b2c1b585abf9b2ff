//! A limit on one tenant's changes in progress. Each can hold a large upload or an inspection.

use std::collections::HashMap;
use std::sync::Arc;

use http::StatusCode;
use parking_lot::Mutex;
use tollgate_model::AccountId;

use crate::Problem;
use crate::access::Actor;

const MAX_CHANGES_AT_ONCE: usize = 8;

/// A turn is a clone of its account's `Arc`, so the count is the number of turns.
#[derive(Clone, Default)]
pub(crate) struct Turns(Arc<Mutex<HashMap<AccountId, Arc<()>>>>);

impl Turns {
    /// The turn ends when it is dropped. The operator needs none.
    pub(crate) fn take(&self, actor: &Actor) -> Result<Option<Arc<()>>, Problem> {
        let Actor::Tenant { account, .. } = actor else { return Ok(None) };
        let mut busy = self.0.lock();
        busy.retain(|_, turns| Arc::strong_count(turns) > 1);
        let turns = busy.entry(account.clone()).or_default();
        if Arc::strong_count(turns) > MAX_CHANGES_AT_ONCE {
            let detail = format_args!(
                "an account may make {MAX_CHANGES_AT_ONCE} changes at once; wait for one to end"
            );
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, detail));
        }
        Ok(Some(Arc::clone(turns)))
    }
}

//! Turns calls away while the node has more work than it can keep up with. That comes before the
//! ledger, so that a refusal costs far less than a call and those that are let in keep their pace.

use tollgate_catalog::Entry;
use tollgate_telemetry::metrics;

use crate::visit::Visit;
use crate::wire::error::Error;

/// Tasks that wait for a core, unlike those that wait for a tool, make every other call slower.
const MAX_RUNNABLE_TASKS: usize = 2048;

pub(super) fn check(visit: &Visit, tool: Option<&Entry>) -> Result<(), Error> {
    let (executor, account) = (&visit.shared.executor, &visit.identity.origin.account);
    let runnable = tokio::runtime::Handle::current().metrics().global_queue_depth();
    let (queue, why) = if runnable >= MAX_RUNNABLE_TASKS {
        ("cores", "This node has more work than it can keep up with")
    } else if tool.is_some_and(|tool| executor.is_full_for(account, &tool.source)) {
        ("plugin_instances", "This account has as many plugin calls waiting as it may")
    } else {
        return Ok(());
    };
    metrics::queue_refused(queue);
    Err(Error::Unavailable(why.into()))
}

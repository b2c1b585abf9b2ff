//! Step 3, the rate limit.

use tollgate_catalog::Entry;
use tollgate_limiter::{AdmitError, Bucket, Limit, Limited};
use tollgate_telemetry::metrics::{self, Step};

use crate::visit::Visit;
use crate::wire::error::Error;

/// No tool has this name.
const SIDE_REQUESTS: &str = "resources, prompts and subscriptions";

/// `tools/call` and `tools/list`, and the tool's own limit if it has one.
pub(crate) async fn call(visit: &Visit, tool: Option<&Entry>) -> Result<(), Error> {
    admit(visit, of_call(visit, tool)).await
}

pub(super) fn of_call(visit: &Visit, tool: Option<&Entry>) -> Vec<Limit> {
    let all = Limit {
        bucket: Bucket::Calls,
        per_minute: visit.identity.gateway.settings.rate_limit.per_minute.into(),
    };
    let own = tool.and_then(|tool| {
        Some(Limit {
            per_minute: tool.per_minute?.into(),
            bucket: Bucket::Tool(tool.name.as_str().into()),
        })
    });
    [Some(all), own].into_iter().flatten().collect()
}

pub(crate) async fn handshake(visit: &Visit) -> Result<(), Error> {
    let per_minute = visit.identity.gateway.settings.rate_limit.initialize_per_minute.into();
    admit(visit, vec![Limit { bucket: Bucket::Initialize, per_minute }]).await
}

/// Unbilled requests that make work for an upstream. They have the same limit, counted apart.
pub(crate) async fn side_request(visit: &Visit) -> Result<(), Error> {
    let per_minute = visit.identity.gateway.settings.rate_limit.per_minute.into();
    admit(visit, vec![Limit { bucket: Bucket::Tool(SIDE_REQUESTS.into()), per_minute }]).await
}

async fn admit(visit: &Visit, limits: Vec<Limit>) -> Result<(), Error> {
    let origin = &visit.identity.origin;
    visit
        .shared
        .limiter
        .admit(&origin.account, &origin.gateway, &origin.caller, limits)
        .await
        .map_err(|error| match error {
            AdmitError::Limited(Limited { bucket, retry_after }) => {
                metrics::refused(Step::RateLimit);
                let limit = match bucket {
                    Bucket::Calls => "too many requests in the last minute".into(),
                    Bucket::Initialize => "too many handshakes in the last minute".into(),
                    Bucket::Tool(name) => {
                        format!("too many requests for {name} in the last minute")
                    }
                };
                Error::RateLimited { limit, retry_after }
            }
            AdmitError::Unavailable(error) => {
                Error::Unavailable(format!("The rate limiter cannot answer: {error}"))
            }
        })
}

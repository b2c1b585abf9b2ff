//! One call's life on the executor: enter its session, run its tool, stop it if need be, settle.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::FutureExt;
use tollgate_dispatch::{Cause, Ending, Job, Line, Settled};
use tollgate_fail_point::fail_point;
use tollgate_ledger::Hold;
use tollgate_model::Credits;
use tollgate_telemetry::metrics;
use tollgate_tool::{Call, Failure, Reply, ReplyKind};
use tracing::Instrument;

use crate::meter::Meter;
use crate::session::Place;
use crate::tools::Fault;
use crate::worker::Inner;

/// How long a tool gets to end after it is told to stop. Then it is dropped, which kills its work.
const STOPPING: Duration = Duration::from_secs(5);

pub(crate) async fn run(worker: &Inner, mut job: Job, mut hold: Hold, line: Line) -> Settled {
    let (_in_flight, began) = (metrics::call_in_flight(), Instant::now());
    let span = job.trace.span("execute");
    let mut call = Call::new(
        hold.call(),
        job.origin.account.clone(),
        job.origin.gateway.clone(),
        job.origin.caller.clone(),
    );
    call.client = std::mem::take(&mut job.client);
    call.upstream_key.clone_from(&job.retry_key);
    call.listener = line.listener.clone();
    call.traceparent = job.trace.within(&span).upstream_traceparent();

    let (meter, mut claims) = Meter::new(&job, &call);
    let mut notice = None;
    // Large futures are pinned where they are made: one that is passed by value is copied.
    let ran = pin!(async {
        let place = match job.session() {
            None => None,
            Some(workspace) => tokio::select! {
                place = worker.sessions.enter_for(&job, workspace).boxed() => Some(place?),
                cause = line.stop.ordered() => return Err(Fault::Clear(cause)),
            },
        };
        let ran = {
            let must_stop = pin!(async {
                tokio::select! {
                    biased;
                    cause = line.stop.ordered() => cause,
                    cause = owner_stops(place.as_ref()) => cause,
                    cause = meter.run_out(&mut hold, claims.as_mut()) => cause,
                }
            });
            let tool = pin!(worker.tools.run(&job, &call, place.as_ref(), meter.tally()));
            until_stopped(tool, must_stop, &call).await
        };
        match &place {
            Some(place) => place.conclude(ran, &mut notice).await,
            None => ran,
        }
    })
    .instrument(span)
    .await;
    let ending = match ran {
        Ok(reply) => Ending(Ok(reply)),
        Err(Fault::Clear(cause)) => Ending::failed(cause, false),
        Err(Fault::InDoubt(cause)) => Ending::failed(cause, may_have_acted(&job, &call)),
    };
    let settled = pin!(settle(hold, &job, &call, meter.cost(), ending))
        .instrument(job.trace.span("settle"))
        .await;
    if let Some(notice) = notice.filter(|_| settled.ending.0.is_ok()) {
        Box::pin(notice.told()).await;
    }
    metrics::call_ended(worker.tools.kind(&job), settled.ending.outcome(), began.elapsed());
    settled
}

async fn owner_stops(place: Option<&Place>) -> Cause {
    match place {
        Some(place) => place.stop.ordered().await,
        None => pending().await,
    }
}

/// Runs a tool to its end. One that finishes in the instant that it is stopped keeps its result.
pub(crate) async fn until_stopped(
    tool: impl Future<Output = Result<Reply, Fault>>,
    must_stop: impl Future<Output = Cause>,
    call: &Call,
) -> Result<Reply, Fault> {
    #[cfg(debug_assertions)]
    let tool = async {
        fail_point("before_tool");
        tool.inspect(|_| fail_point("after_tool")).await
    };
    let panicked = |_| Err(Failure::answer_lost("Tollgate broke while it ran the tool").into());
    let mut tool =
        pin!(AssertUnwindSafe(tool).catch_unwind().map(|ran| ran.unwrap_or_else(panicked)));
    let cause = tokio::select! {
        biased;
        cause = must_stop => cause,
        ran = &mut tool => return ran,
    };
    if call.started().is_none() {
        return Err(Fault::Clear(cause));
    }
    call.stop.cancel();
    match tokio::time::timeout(STOPPING, tool).await {
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(_)) | Err(_) => Err(Fault::InDoubt(cause)),
    }
}

fn may_have_acted(job: &Job, call: &Call) -> bool {
    call.started().is_some() && !job.tool.read_only
}

/// A result leaves only once its settlement is durable.
async fn settle(hold: Hold, job: &Job, call: &Call, cost: Credits, ending: Ending) -> Settled {
    let uses_key_up = match &ending.0 {
        Ok(reply) => reply.kind != ReplyKind::InputRequired,
        Err(_) => !job.tool.read_only,
    };
    let stored = (job.retry_key.is_some() && call.started().is_some() && uses_key_up)
        .then(|| ending.encode());
    fail_point("before_settlement");
    match hold.settle(ending.outcome(), cost, stored).await {
        Ok(cost) => {
            metrics::credits_spent(cost);
            Settled { call: call.id, cost, ending }
        }
        Err(error) => {
            tracing::warn!(call = %call.id, %error, "a call could not be settled, so its result is withheld");
            Settled {
                call: call.id,
                cost: Credits::ZERO,
                ending: Ending::failed(Cause::LedgerAway, may_have_acted(job, call)),
            }
        }
    }
}

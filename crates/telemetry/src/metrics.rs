//! The process's Prometheus metrics. Every label's value is an enum or a literal, so no tenant can
//! add a series.

use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use strum::EnumCount;
use tollgate_model::{CallOutcome, Credits};

/// The media type of [`render`]'s text.
pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const CALL_SECONDS: [f64; 16] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 10., 30., 120., 600.,
];
const SYNC_SECONDS: [f64; 12] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2.5];

macro_rules! label {
    ($(#[$doc:meta])* $type:ident { $($variant:ident = $text:literal),* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum $type { $($variant),* }

        impl $type {
            const ALL: &[Self] = &[$(Self::$variant),*];

            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }
        }
    };
}

label!(
    /// What serves a tool.
    ToolKind {
        Sandbox = "sandbox", Browser = "browser", Web = "web", Plugin = "plugin", Mcp = "mcp",
        Stdio = "stdio", OpenApi = "openapi", Meta = "meta"
    }
);
label!(
    /// A check that can refuse a request.
    Step {
        Authentication = "authentication", Billing = "billing", RateLimit = "rate_limit",
        Name = "name", Arguments = "arguments", Budget = "budget", Autonomy = "autonomy"
    }
);

type Labels<const N: usize> = [(&'static str, &'static str); N];

struct Metrics {
    calls: Family<Labels<2>, Counter>,
    /// Its members by [`ToolKind`] and [`CallOutcome`], from when each is first counted.
    counted_calls: [[OnceLock<Counter>; CallOutcome::COUNT]; ToolKind::ALL.len()],
    /// By [`ToolKind`].
    call_duration: Vec<Histogram>,
    /// By [`Step`].
    refusals: Vec<Counter>,
    credits_spent: Counter,
    calls_in_flight: Gauge,
    sandboxes_live: Gauge,
    queue_refusals: Family<Labels<1>, Counter>,
    actor_restarts: Family<Labels<1>, Counter>,
    journal_batch: Histogram,
    journal_sync: Histogram,
    spans_lost: Counter,
    registry: Registry,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
        registry.register(name, help, metric.clone());
        metric
    }
    let mut registry = Registry::with_prefix("tollgate");
    let r = &mut registry;
    let durations = Family::<Labels<1>, _>::new_with_constructor(|| Histogram::new(CALL_SECONDS));
    let durations = add(r, "call_duration_seconds", "How long admitted calls took", durations);
    let refusals = Family::<Labels<1>, Counter>::default();
    let refusals = add(r, "refusals", "Requests refused, by the check that did it", refusals);
    Metrics {
        calls: add(r, "calls", "Admitted calls that have ended", Family::default()),
        counted_calls: Default::default(),
        call_duration: (ToolKind::ALL.iter())
            .map(|kind| durations.get_or_create_owned(&[("kind", kind.as_str())]))
            .collect(),
        refusals: (Step::ALL.iter())
            .map(|step| refusals.get_or_create_owned(&[("step", step.as_str())]))
            .collect(),
        credits_spent: add(r, "credits_spent", "Credits charged", Counter::default()),
        calls_in_flight: add(r, "calls_in_flight", "Calls that are running", Gauge::default()),
        sandboxes_live: add(r, "sandboxes_live", "Sandboxes that are up", Gauge::default()),
        queue_refusals: add(r, "queue_refusals", "Work a full queue refused", Family::default()),
        actor_restarts: add(r, "actor_restarts", "Restarts of a failed role", Family::default()),
        journal_batch: add(
            r,
            "journal_batch_entries",
            "Ledger entries made durable by one sync",
            Histogram::new(exponential_buckets(1., 2., 13)),
        ),
        journal_sync: add(
            r,
            "journal_sync_seconds",
            "How long a batch of ledger entries took to become durable",
            Histogram::new(SYNC_SECONDS),
        ),
        spans_lost: add(r, "spans_lost", "Spans the collector did not take", Counter::default()),
        registry,
    }
});

/// One unit of a gauge, for as long as it lives.
#[derive(Debug)]
#[must_use = "the gauge falls again when this is dropped"]
pub struct Counted(&'static Gauge);

impl Counted {
    fn new(gauge: &'static Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

pub fn call_in_flight() -> Counted {
    Counted::new(&METRICS.calls_in_flight)
}

pub fn sandbox_live() -> Counted {
    Counted::new(&METRICS.sandboxes_live)
}

pub fn call_ended(kind: ToolKind, outcome: CallOutcome, took: Duration) {
    let labels = [("kind", kind.as_str()), ("outcome", outcome.as_str())];
    let counter = &METRICS.counted_calls[kind as usize][outcome as usize];
    counter.get_or_init(|| METRICS.calls.get_or_create_owned(&labels)).inc();
    METRICS.call_duration[kind as usize].observe(took.as_secs_f64());
}

pub fn refused(step: Step) {
    METRICS.refusals[step as usize].inc();
}

pub fn credits_spent(amount: Credits) {
    METRICS.credits_spent.inc_by(amount.0);
}

pub fn queue_refused(queue: &'static str) {
    METRICS.queue_refusals.get_or_create(&[("queue", queue)]).inc();
}

pub fn actor_restarted(role: &'static str) {
    METRICS.actor_restarts.get_or_create(&[("role", role)]).inc();
}

pub fn journal_synced(entries: usize, took: Duration) {
    METRICS.journal_batch.observe(entries as f64);
    METRICS.journal_sync.observe(took.as_secs_f64());
}

pub(crate) fn spans_lost(spans: usize) {
    METRICS.spans_lost.inc_by(spans as u64);
}

/// Every metric, in the OpenMetrics text format.
pub fn render() -> String {
    let mut text = String::new();
    encode(&mut text, &METRICS.registry).expect("writing to a string cannot fail");
    text
}

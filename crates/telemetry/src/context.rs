//! A call's place in a trace, in the terms of W3C Trace Context, and the decision to record it.

use std::fmt;
use std::sync::OnceLock;

use opentelemetry::Context;
use opentelemetry::trace::{
    SpanContext, SpanId, SpanKind, TraceContextExt, TraceFlags, TraceId, TraceState,
};
use opentelemetry_sdk::trace::{Config, SamplingDecision, ShouldSample};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Set only while traces are exported.
static SAMPLER: OnceLock<Box<dyn ShouldSample>> = OnceLock::new();

tokio::task_local! {
    static CURRENT: TraceId;
}

/// Turns tracing on, with the sampler that `OTEL_TRACES_SAMPLER` names.
pub(crate) fn start_sampling() {
    SAMPLER.get_or_init(|| Config::default().sampler);
}

/// The trace of the enclosing [`TraceContext::scope`].
pub(crate) fn current_trace() -> Option<TraceId> {
    CURRENT.try_with(|id| *id).ok()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TraceContext {
    trace: TraceId,
    /// None in a trace that began here and has no span.
    parent: Option<SpanId>,
    sampled: bool,
}

impl TraceContext {
    /// Continues the caller's trace, or begins one if `traceparent` is absent or malformed, and
    /// decides whether to record the call.
    pub fn begin(traceparent: Option<&str>) -> Self {
        let context = traceparent.and_then(Self::parse).unwrap_or_else(Self::mint);
        let Some(sampler) = SAMPLER.get() else { return context };
        let parent = context.parent();
        let sampling =
            sampler.should_sample(parent.as_ref(), context.trace, "", &SpanKind::Server, &[], &[]);
        Self { sampled: sampling.decision == SamplingDecision::RecordAndSample, ..context }
    }

    /// Continues a trace from another of our nodes, whose decision stands.
    pub fn resume(traceparent: &str) -> Self {
        Self::parse(traceparent).unwrap_or_else(Self::mint)
    }

    pub fn trace_id(self) -> [u8; 16] {
        self.trace.to_bytes()
    }

    pub fn trace_id_hex(self) -> String {
        self.trace.to_string()
    }

    /// Whether this process records the call's spans.
    pub fn sampled(self) -> bool {
        self.sampled && SAMPLER.get().is_some()
    }

    /// The same trace, with `span` as the parent of what follows.
    pub fn within(self, span: &Span) -> Self {
        if span.is_none() {
            return self;
        }
        Self { parent: Some(span.context().span().span_context().span_id()), ..self }
    }

    /// The `traceparent` for another of our nodes.
    pub fn traceparent(self) -> String {
        self.to_string()
    }

    /// The `traceparent` for an upstream. There is none if neither we nor the caller trace, since
    /// an unsampled one would turn the upstream's own tracing off.
    pub fn upstream_traceparent(self) -> Option<String> {
        (self.parent.is_some() || SAMPLER.get().is_some()).then(|| self.traceparent())
    }

    /// Runs `work` so that its log lines carry the trace id, whether or not the call is sampled.
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self.trace, work)
    }

    pub(crate) fn parent(self) -> Option<Context> {
        let flags = TraceFlags::default().with_sampled(self.sampled);
        let span = SpanContext::new(self.trace, self.parent?, flags, true, TraceState::NONE);
        Some(Context::new().with_remote_span_context(span))
    }

    fn mint() -> Self {
        Self { trace: rand::random::<u128>().max(1).into(), parent: None, sampled: false }
    }

    fn parse(traceparent: &str) -> Option<Self> {
        let mut fields = traceparent.trim().split('-');
        let mut hex = |digits: usize| {
            let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            let field = fields.next().filter(|f| f.len() == digits && f.bytes().all(is_digit))?;
            u128::from_str_radix(field, 16).ok()
        };
        let (version, trace, parent, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
        // A later version may add fields.
        let well_formed = version != 0xff && (version > 0 || fields.next().is_none());
        (well_formed && trace != 0 && parent != 0).then(|| Self {
            trace: trace.into(),
            parent: Some((parent as u64).into()),
            sampled: flags & 1 == 1,
        })
    }
}

impl fmt::Display for TraceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The format has no way to say "no parent", so part of the trace id stands in for one.
        let stand_in = || (u128::from_be_bytes(self.trace_id()) as u64).max(1).into();
        let parent: SpanId = self.parent.unwrap_or_else(stand_in);
        write!(f, "00-{}-{parent}-0{}", self.trace, u8::from(self.sampled))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALLERS: &str = "00-000000000000000000000000000000ab-00000000000000cd-01";

    #[test]
    fn with_tracing_off_the_callers_context_passes_through_unrecorded() {
        let trace = TraceContext::begin(Some(CALLERS));
        assert_eq!(trace.upstream_traceparent().as_deref(), Some(CALLERS));
        assert!(trace.span("step").is_none());
    }

    #[test]
    fn a_minted_trace_reaches_other_nodes_but_no_upstream() {
        let trace = TraceContext::begin(None);
        assert_eq!(TraceContext::resume(&trace.traceparent()).trace_id(), trace.trace_id());
        assert_eq!(trace.upstream_traceparent(), None);
        assert_ne!(TraceContext::begin(None).trace_id(), trace.trace_id());
    }

    #[test]
    fn only_a_well_formed_traceparent_is_continued() {
        for bad in [
            String::new(),
            CALLERS.replace("ab", "00"),
            CALLERS.replace("cd", "00"),
            CALLERS.replace("ab", "AB"),
            CALLERS.replace("-01", "-+1"),
            CALLERS.replacen("00", "ff", 1),
            format!("{CALLERS}-more"),
        ] {
            assert_eq!(TraceContext::parse(&bad), None, "{bad}");
        }
        let later_version = format!("01{}-more", &CALLERS[2..]);
        assert_eq!(TraceContext::resume(&later_version).traceparent(), CALLERS);
    }
}

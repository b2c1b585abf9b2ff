//! Sends spans to an OTLP collector, in batches, from a thread of their own. Spans that the
//! collector cannot take are dropped.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry::trace::{SpanId, TraceId, TracerProvider};
use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::{Protocol, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{
    IdGenerator, RandomIdGenerator, Sampler, SdkTracerProvider, SpanData, SpanExporter,
};
use tokio::runtime::Runtime;
use tonic::transport::ClientTlsConfig;
use tracing::{Level, Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::registry::LookupSpan;

use crate::{TelemetryError, metrics, spans};

/// The longest that the last spans may hold up an exit.
const FLUSH_LIMIT: Duration = Duration::from_millis(500);

/// The last batch did not arrive.
static COLLECTOR_AWAY: AtomicBool = AtomicBool::new(false);

thread_local! {
    static NEXT_TRACE: Cell<Option<TraceId>> = const { Cell::new(None) };
}

pub(crate) struct Export {
    provider: SdkTracerProvider,
    /// Drives a gRPC connection, which must outlive the server's own runtime to be flushed.
    runtime: Option<Runtime>,
}

impl Export {
    pub(crate) fn from_env(node: &str) -> Result<Option<Self>, TelemetryError> {
        let is = |name, value| variable(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
        let off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
        let Some(endpoint) = otlp_variable("ENDPOINT").filter(|_| !off) else { return Ok(None) };

        let builder = opentelemetry_otlp::SpanExporter::builder();
        let protocol = otlp_variable("PROTOCOL").map(|name| name.to_ascii_lowercase());
        let (exporter, runtime) = match protocol.as_deref() {
            None | Some("http/protobuf") => {
                (builder.with_http().with_protocol(Protocol::HttpBinary).build()?, None)
            }
            Some("grpc") => {
                let mut builder = builder.with_tonic();
                if !endpoint.starts_with("http://") {
                    // The library's default trusts no authority at all.
                    builder = builder.with_tls_config(ClientTlsConfig::new().with_enabled_roots());
                }
                let runtime = tokio::runtime::Builder::new_multi_thread()
                    .worker_threads(1)
                    .thread_name("otlp")
                    .enable_all()
                    .build()?;
                let built = {
                    let _entered = runtime.enter();
                    builder.build()
                };
                match built {
                    Ok(exporter) => (exporter, Some(runtime)),
                    Err(error) => {
                        runtime.shutdown_background();
                        return Err(error.into());
                    }
                }
            }
            Some(other) => return Err(TelemetryError::Protocol(other.to_owned())),
        };
        let provider = SdkTracerProvider::builder()
            .with_resource(resource(node))
            // Only the spans of sampled calls are ever opened.
            .with_sampler(Sampler::AlwaysOn)
            .with_id_generator(Ids::default())
            .with_batch_exporter(Watched(exporter))
            .build();
        Ok(Some(Self { provider, runtime }))
    }

    pub(crate) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        tracing_opentelemetry::layer()
            .with_tracer(self.provider.tracer("tollgate"))
            .with_context_activation(false)
            .with_location(false)
            .with_target(false)
            .with_threads(false)
            .with_tracked_inactivity(false)
            .with_filter(Targets::new().with_target(spans::TARGET, Level::INFO))
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        let away = COLLECTOR_AWAY.load(Ordering::Relaxed);
        let limit = if away { Duration::ZERO } else { FLUSH_LIMIT };
        if let Err(error) = self.provider.shutdown_with_timeout(limit) {
            tracing::debug!(%error, "the last spans were not exported");
        }
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn otlp_variable(setting: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

/// Our defaults, under whatever the environment says.
fn resource(node: &str) -> Resource {
    let detected = Resource::builder().build();
    let is_set = |(key, value): &(&Key, &opentelemetry::Value)| {
        key.as_str() != "service.name" || !value.as_str().starts_with("unknown_service")
    };
    let set = detected.iter().filter(is_set);
    Resource::builder_empty()
        .with_service_name("tollgate")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attribute(KeyValue::new("service.instance.id", node.to_owned()))
        .with_attributes(set.map(|(key, value)| KeyValue::new(key.clone(), value.clone())))
        .build()
}

/// Makes `root` the first span of the trace `id`, which was minted before there was a span. The
/// SDK takes a root's trace id from its generator alone, at the first request for its context.
pub(crate) fn begin_trace(id: [u8; 16], root: &Span) {
    NEXT_TRACE.set(Some(TraceId::from_bytes(id)));
    root.context();
    NEXT_TRACE.set(None);
}

#[derive(Debug, Default)]
struct Ids(RandomIdGenerator);

impl IdGenerator for Ids {
    fn new_trace_id(&self) -> TraceId {
        NEXT_TRACE.get().unwrap_or_else(|| self.0.new_trace_id())
    }

    fn new_span_id(&self) -> SpanId {
        self.0.new_span_id()
    }
}

/// Counts the spans that do not arrive, and warns once for each outage.
#[derive(Debug)]
struct Watched(opentelemetry_otlp::SpanExporter);

impl SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len();
        let result = self.0.export(batch).await;
        let was_away = COLLECTOR_AWAY.swap(result.is_err(), Ordering::Relaxed);
        if let Err(error) = &result {
            metrics::spans_lost(spans);
            if !was_away {
                tracing::warn!(%error, "the trace collector takes no spans; they are being dropped");
            }
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

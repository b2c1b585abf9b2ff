//! Logs, traces and metrics.
//!
//! Whether a call is traced is decided once, in [`TraceContext::begin`]. Every span of any other
//! call is `Span::none()`, so that call never reaches the subscriber.
#![forbid(unsafe_code)]

mod context;
mod export;
mod logs;
pub mod metrics;
mod spans;

use tracing_subscriber::Registry;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::layer::{Filter, SubscriberExt};
use tracing_subscriber::util::{SubscriberInitExt, TryInitError};

pub use context::TraceContext;
pub use logs::{DEFAULT_LOG_FILTER, LogFormat};
pub use spans::{
    McpRequest, child_span, client_span, record_call, record_error, record_rpc_error, record_tenant,
};

#[derive(Debug, thiserror::Error)]
pub enum TelemetryError {
    #[error("the log format must be `text` or `json`")]
    LogFormat,
    #[error("the log filter must look like `info` or `warn,tollgate=debug`: {0}")]
    LogFilter(#[from] tracing_subscriber::filter::ParseError),
    #[error("the OTLP protocol must be `grpc` or `http/protobuf`, not {0:?}")]
    Protocol(String),
    #[error("cannot export traces; check the OTEL_* variables: {0}")]
    Exporter(#[from] opentelemetry_otlp::ExporterBuildError),
    #[error("cannot start the trace exporter's thread: {0}")]
    Thread(#[from] std::io::Error),
    #[error("telemetry is already set up")]
    Twice(#[from] TryInitError),
}

/// Sends the remaining spans when it is dropped.
#[must_use = "dropping it ends the export of traces"]
pub struct Telemetry {
    _export: Option<export::Export>,
}

/// Sends logs to standard error and, if the `OTEL_*` variables name a collector, traces to that.
pub fn init(format: LogFormat, filter: &str, node: &str) -> Result<Telemetry, TelemetryError> {
    let filter: Targets = filter.parse()?;
    let most_verbose = Filter::<Registry>::max_level_hint(&filter);
    let logs = logs::layer(format);
    let export = export::Export::from_env(node)?;
    let traces = export.as_ref().map(export::Export::layer);
    // Libraries make spans and events on the path of every call. Only a filter over all layers
    // spares those.
    let wanted = filter_fn(move |metadata| {
        metadata.target() == spans::TARGET
            || metadata.is_event() && filter.would_enable(metadata.target(), metadata.level())
    });
    tracing_subscriber::registry().with(wanted).with(logs).with(traces).try_init()?;
    // Or every `log` line of sled and PostgreSQL's driver is converted before it is filtered out.
    if let Some(level) = most_verbose.and_then(|level| level.to_string().parse().ok()) {
        log::set_max_level(level);
    }
    if export.is_some() {
        context::start_sampling();
    }
    Ok(Telemetry { _export: export })
}

//! Log lines on standard error, as text or JSON, each with the trace id of the call that wrote it.

use std::fmt;
use std::str::FromStr;

use tracing::{Event, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::{Writer, format};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::{TelemetryError, context};

/// Only what an operator should act on.
pub const DEFAULT_LOG_FILTER: &str = "warn";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

impl FromStr for LogFormat {
    type Err = TelemetryError;

    fn from_str(text: &str) -> Result<Self, TelemetryError> {
        let named = |format: &Self| format.to_string().eq_ignore_ascii_case(text);
        [Self::Text, Self::Json].into_iter().find(named).ok_or(TelemetryError::LogFormat)
    }
}

impl fmt::Display for LogFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "text",
            Self::Json => "json",
        })
    }
}

pub(crate) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(
    format: LogFormat,
) -> impl Layer<S> + use<S> {
    let events = filter_fn(|metadata| metadata.is_event());
    let lines = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(std::io::stderr);
    lines.event_format(Line(format)).with_filter(events)
}

struct Line(LogFormat);

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = String::new();
        let writer = Writer::new(&mut line);
        match self.0 {
            LogFormat::Text => format().format_event(context, writer, event)?,
            LogFormat::Json => {
                let json = format().json().flatten_event(true);
                json.with_current_span(false).format_event(context, writer, event)?;
            }
        }
        let line = line.trim_end();
        match (context::current_trace(), self.0) {
            (None, _) => writeln!(out, "{line}"),
            (Some(id), LogFormat::Text) => writeln!(out, "{line} trace_id={id}"),
            (Some(id), LogFormat::Json) => {
                writeln!(out, r#"{},"trace_id":"{id}"}}"#, line.strip_suffix('}').unwrap_or(line))
            }
        }
    }
}

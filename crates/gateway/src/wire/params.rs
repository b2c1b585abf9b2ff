//! The parameters that several methods share, and a request's `_meta`.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use smol_str::SmolStr;

/// The `params` of any request, read in one pass. Each method takes the fields that it has.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Common {
    pub name: Option<SmolStr>,
    pub uri: Option<String>,
    pub cursor: Option<String>,
    pub arguments: Option<Box<RawValue>>,
    pub input_responses: Option<Map<String, Value>>,
    pub request_state: Option<String>,
    #[serde(rename = "_meta")]
    pub meta: Option<Meta>,
}

#[derive(Default, Deserialize)]
pub(crate) struct Meta {
    #[serde(rename = "progressToken")]
    pub progress_token: Option<Box<RawValue>>,
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    pub protocol_version: Option<String>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub capabilities: Option<Map<String, Value>>,
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    pub log_level: Option<LogLevel>,
    #[serde(rename = "dev.tollgate/run")]
    pub run: Option<String>,
    #[serde(rename = "dev.tollgate/idempotency-key")]
    pub idempotency_key: Option<String>,
    pub traceparent: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Meta {
    /// The keys that are meant for whoever runs the tool.
    pub fn take_foreign(&mut self) -> Map<String, Value> {
        self.rest.retain(|key, _| {
            !key.starts_with("io.modelcontextprotocol/") && !key.starts_with("dev.tollgate/")
        });
        std::mem::take(&mut self.rest)
    }
}

/// Least severe first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl LogLevel {
    pub fn name(self) -> &'static str {
        ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]
            [self as usize]
    }
}

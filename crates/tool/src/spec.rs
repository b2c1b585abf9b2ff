//! How a tool is described.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// An MCP tool definition, under the name that its own capability knows it by.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolSpec {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default)]
    pub input_schema: Value,
    /// `title`, `outputSchema`, `annotations`, `_meta` and whatever else its author wrote.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

/// A tool, with what Tollgate itself must know to run it safely.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub spec: ToolSpec,
    /// It can have no effect, so it may be retried and is never ambiguous. Never a mere hint.
    pub read_only: bool,
    /// It is withheld from callers who have no workspace.
    pub needs_workspace: bool,
    /// It answers as a stream and runs to its own timeout.
    pub streams: bool,
}

impl Tool {
    /// A tool that can have effects and needs no workspace.
    pub fn new(spec: ToolSpec) -> Self {
        Self { spec, read_only: false, needs_workspace: false, streams: false }
    }
}

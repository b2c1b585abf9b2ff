//! What an upstream has to offer.

use serde::{Deserialize, Serialize};
use tollgate_tool::Tool;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    /// Under the upstream's own names, with its own schemas.
    pub tools: Vec<Tool>,
    pub offers: Offers,
    /// What was left out, and why.
    pub warnings: Vec<String>,
    /// The upstream's advice to a model.
    pub instructions: Option<String>,
}

/// What an MCP server offers besides tools.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Offers {
    pub resources: bool,
    /// It reports updates to single resources.
    pub subscriptions: bool,
    pub prompts: bool,
    pub completions: bool,
    pub logging: bool,
    /// It announces changes to at least one of its lists.
    pub list_changes: bool,
}

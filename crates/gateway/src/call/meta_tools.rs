//! The tools that `discovery` and `unified` list in place of a gateway's own.

use std::sync::LazyLock;

use serde_json::{Value, json};
use tollgate_catalog::{Entry, Presentation, Schema};
use tollgate_dispatch::Cause;
use tollgate_model::{CallOutcome, Credits};
use tollgate_tool::Reply;

use super::budget::{self, Allocation};
use crate::exchange::Exchange;
use crate::wire::answer::{Bill, Outcome, Success};
use crate::wire::error::Error;

pub(super) const DISCOVER_TOOLS: &str = "discover_tools";
pub(super) const GET_TOOL_SCHEMA: &str = "get_tool_schema";
pub(super) const EXECUTE_TOOL: &str = "execute_tool";
pub(super) const UNIFIED_TOOL: &str = "unified_tool";

pub(super) struct MetaTool {
    pub name: &'static str,
    pub schema: Schema,
    listing: Value,
}

impl MetaTool {
    fn new(name: &'static str, description: &str, required: &[&str], properties: Value) -> Self {
        let schema = json!({"type": "object", "properties": properties, "required": required});
        let read_only = name == DISCOVER_TOOLS || name == GET_TOOL_SCHEMA;
        let listing = json!({"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": read_only}});
        Self { name, schema: Schema::new(schema), listing }
    }

    /// The policy judges the underlying tool, which is one of a running meta-tool's arguments.
    pub fn write_listing(&self, has_policy: bool, out: &mut Vec<u8>) {
        let outcome = match (has_policy, self.name) {
            (false, _) => "ungated",
            (true, DISCOVER_TOOLS | GET_TOOL_SCHEMA) => "allow",
            (true, _) => "may_deny_on_args",
        };
        let mut listing = self.listing.clone();
        listing["_meta"] = json!({"dev.noorle/autonomy": {"outcome": outcome}});
        serde_json::to_writer(out, &listing).expect("a JSON value serialises");
    }
}

static ALL: LazyLock<[MetaTool; 4]> = LazyLock::new(|| {
    let name = json!({"type": "string", "description": "The tool's exact name."});
    let arguments = json!({"type": ["object", "null"], "description": "The tool's arguments, as its inputSchema describes them."});
    let words = json!({"type": "string", "maxLength": 2000, "description": "What you want to do, in plain words."});
    let limit = json!({"type": "integer", "minimum": 1, "maximum": 100, "description": "The most tools to return. 5 if left out."});
    [
        MetaTool::new(
            DISCOVER_TOOLS,
            "Search the available tools. Gives the names and descriptions of the best matches.",
            &["query"],
            json!({"query": words, "limit": limit}),
        ),
        MetaTool::new(
            GET_TOOL_SCHEMA,
            "Get one tool's full definition, with its inputSchema.",
            &["name"],
            json!({"name": name}),
        ),
        MetaTool::new(
            EXECUTE_TOOL,
            "Run a tool that discover_tools found.",
            &["name"],
            json!({"name": name, "arguments": arguments}),
        ),
        MetaTool::new(
            UNIFIED_TOOL,
            "Find or run a tool. Give `request` to get the best matching tools with their schemas. \
             Give `name` and `arguments` to run one.",
            &[],
            json!({"request": words, "limit": limit, "name": name, "arguments": arguments}),
        ),
    ]
});

pub(super) fn of(presentation: Presentation) -> &'static [MetaTool] {
    match presentation {
        Presentation::Direct => &[],
        Presentation::Discovery => &ALL[..3],
        Presentation::Unified => &ALL[3..],
    }
}

pub(super) enum Lookup<'a> {
    Search { tool: &'static str, query: String, limit: usize },
    Schema(&'a Entry),
}

/// A lookup is free, and is recorded like any other call.
pub(super) async fn answer(exchange: &Exchange, lookup: Lookup<'_>) -> Outcome {
    let identity = &exchange.visit.identity;
    let definition = |entry: &Entry| json!(entry.listing(identity.facts()));
    let tool = if let Lookup::Search { tool, .. } = lookup { tool } else { GET_TOOL_SCHEMA };
    let Allocation::Held(hold) = budget::hold(exchange, budget::free(exchange, tool)).await? else {
        unreachable!("only a claim is replayed");
    };
    let found = match lookup {
        Lookup::Schema(entry) => definition(entry),
        Lookup::Search { query, limit, .. } => {
            let matches =
                identity.gateway.toolbox().search(&query, limit, |entry| identity.may_see(entry));
            let describe = |entry: &Entry| match tool {
                DISCOVER_TOOLS => {
                    json!({"name": entry.name, "description": entry.tool.spec.description})
                }
                _ => definition(entry),
            };
            json!({"tools": matches.into_iter().map(|entry| describe(entry)).collect::<Vec<_>>()})
        }
    };
    let bill = Bill { id: hold.call(), cost: Credits::ZERO };
    hold.settle(CallOutcome::Ok, bill.cost, None)
        .await
        .map_err(|_| Error::Call { error: Cause::LedgerAway.into(), bill })?;
    Ok(Success { reply: Reply::structured(&found), bill: Some(bill) })
}

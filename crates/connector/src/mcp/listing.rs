//! Reading a server's tools, page by page. One bad tool hides no other.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tollgate_tool::{Failure, MAX_DESCRIPTION_VALUES, Tool, ToolSpec, count_values};

use super::message::nonsense;
use super::session::Session;
use super::wire::Wire;
use super::{Request, mirror};
use crate::Inspection;

const MAX_TOOLS: usize = 20_000;
const MAX_LISTING_BYTES: usize = 64 << 20;
/// Leaves room for the documents that a tool is stored and listed in: parsers stop at 128.
const MAX_TOOL_DEPTH: usize = 100;

/// The tools stay as text, so that one that cannot be read spoils no other.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    tools: Vec<Box<RawValue>>,
    #[serde(default)]
    next_cursor: Value,
}

pub(super) async fn inspect(session: &Session, trusts_hints: bool) -> Result<Inspection, Failure> {
    let greeting = &session.greeting;
    let mirrors = greeting.modern && matches!(session.wire, Wire::Http(_));
    let (offers, instructions) = (greeting.offers, greeting.instructions.clone());
    let mut inspection = Inspection { offers, instructions, ..Inspection::default() };
    let mut names = HashSet::new();
    for text in pages(session).await? {
        let listed: Value = serde_json::from_str(text.get()).unwrap_or_default();
        let label = format!("{:.100}", listed["name"].as_str().unwrap_or(text.get()));
        let tool = read_tool(listed, mirrors, trusts_hints).and_then(|tool| {
            names.insert(tool.spec.name.clone()).then_some(tool).ok_or("it is listed twice".into())
        });
        match tool {
            Ok(tool) => inspection.tools.push(tool),
            Err(why) => inspection.warnings.push(format!("the tool {label} was left out: {why}")),
        }
    }
    Ok(inspection)
}

async fn pages(session: &Session) -> Result<Vec<Box<RawValue>>, Failure> {
    let (mut tools, mut cursors, mut bytes, mut values) = (Vec::new(), HashSet::new(), 0, 0);
    let mut params = Value::Null;
    loop {
        let reply = match session.send(&Request::own("tools/list", &params)).await? {
            // Some servers have tools and do not declare them, so every server is asked.
            Err(Failure::Upstream(_)) if !session.greeting.has_tools && params.is_null() => {
                return Ok(tools);
            }
            answer => answer?,
        };
        bytes += reply.members.len();
        values += count_values(&reply.members);
        if bytes > MAX_LISTING_BYTES || values > MAX_DESCRIPTION_VALUES {
            return Err(too_long());
        }
        let object = [b"{", reply.members.strip_suffix(b",").unwrap_or_default(), b"}"].concat();
        let Page { tools: listed, next_cursor: cursor } =
            serde_json::from_slice(&object).map_err(nonsense)?;
        tools.extend(listed);
        if tools.len() > MAX_TOOLS {
            return Err(too_long());
        }
        // An empty cursor is a valid one, but some servers end with it and then start over.
        if cursor.is_null() || cursor == "" {
            return Ok(tools);
        }
        if !cursors.insert(cursor.to_string()) {
            return Err(nonsense("its pages of tools go round in a circle"));
        }
        params = json!({"cursor": cursor});
    }
}

fn too_long() -> Failure {
    let limit =
        format!("{MAX_TOOLS} tools, {MAX_LISTING_BYTES} bytes and {MAX_DESCRIPTION_VALUES} values");
    Failure::broke("upstream_protocol", format!("the upstream's list is over the limit of {limit}"))
}

fn read_tool(listed: Value, mirrors: bool, trusts_hints: bool) -> Result<Tool, String> {
    if !listed.is_object() || depth(&listed) > MAX_TOOL_DEPTH {
        return Err(format!("it is not a readable object of at most {MAX_TOOL_DEPTH} levels"));
    }
    let hinted = listed["annotations"]["readOnlyHint"] == true;
    let spec: ToolSpec = serde_json::from_value(listed).map_err(|error| format!("{error:.200}"))?;
    if spec.name.is_empty() {
        return Err("it has no name".into());
    }
    if mirrors {
        mirror::check(&spec.input_schema).map_err(|why| format!("an x-mcp-header {why}"))?;
    }
    Ok(Tool { read_only: trusts_hints && hinted, ..Tool::new(spec) })
}

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(members) => members.values().map(depth).max(),
        _ => return 0,
    };
    1 + deepest.unwrap_or(0)
}

//! The browser's tools as a model sees them.

use serde_json::{Map, Value, json};
use tollgate_model::CapabilityName;
use tollgate_tool::{Tool, ToolSpec};

/// The capability and its tools, without their prefix.
pub fn tools() -> (CapabilityName, Vec<Tool>) {
    let text = |description: &str| json!({"type": "string", "description": description});
    let flag = |description: &str| json!({"type": "boolean", "description": description});
    let offset =
        json!({"type": "integer", "minimum": 0, "description": "The character to start at."});
    let reference = text("The element's reference in the snapshot, such as e12.");
    let selector = text("A CSS selector, for an element that has no reference.");
    let accept = flag("Answer yes to a confirmation dialog. By default it is dismissed.");

    let read = tool(
        "read",
        "Load a page in a fresh browser, run its scripts, and return the text that it shows.",
        json!({"url": text("An http:// or https:// address."), "offset": offset}),
        &["url"],
    );
    let navigate = tool(
        "navigate",
        "Open a page in this workspace's browser, which keeps its cookies between calls, and \
         return its snapshot.",
        json!({"url": text(
            "An http:// or https:// address, or file:// for a file of the workspace. A server in \
             the sandbox is at http://localhost:PORT."
        )}),
        &["url"],
    );
    let snapshot = tool(
        "snapshot",
        "Outline the open page: its text, and its controls with the references that browser_click \
         and browser_type take.",
        json!({"offset": offset}),
        &[],
    );
    let click = tool(
        "click",
        "Click an element of the open page, and return the snapshot of what follows.",
        json!({"ref": reference, "selector": selector, "accept_dialog": accept}),
        &[],
    );
    let r#type = tool(
        "type",
        "Replace the text of a field, or choose a drop-down's option by its label, and return the \
         snapshot of what follows.",
        json!({
            "ref": reference,
            "selector": selector,
            "text": {"type": "string"},
            "submit": flag("Press Enter afterwards."),
            "accept_dialog": accept,
        }),
        &["text"],
    );
    let screenshot = tool(
        "screenshot",
        "Take a picture of the open page.",
        json!({"full_page": flag("The whole page, not only the 1280 by 800 window.")}),
        &[],
    );
    let pdf = tool(
        "pdf",
        "Print the open page to a PDF file in /mnt/user-data/outputs.",
        json!({"path": text("The file's name there. By default it is named after the time.")}),
        &[],
    );
    let tools = vec![
        Tool { needs_workspace: false, ..read_only(read) },
        navigate,
        read_only(snapshot),
        click,
        r#type,
        read_only(screenshot),
        pdf,
    ];
    ("browser".parse().expect("it is a valid name"), tools)
}

fn tool(name: &str, description: &str, properties: Value, required: &[&str]) -> Tool {
    let spec = ToolSpec {
        name: name.into(),
        description: Some(description.into()),
        input_schema: json!({"type": "object", "properties": properties, "required": required}),
        rest: Map::new(),
    };
    Tool { needs_workspace: true, ..Tool::new(spec) }
}

fn read_only(mut tool: Tool) -> Tool {
    tool.spec.rest.insert("annotations".into(), json!({"readOnlyHint": true}));
    Tool { read_only: true, ..tool }
}

//! An accessibility tree as indented lines, without the nodes that tell a reader nothing.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

const MAX_DEPTH: usize = 20;

/// Roles that only group or style their children.
const TRANSPARENT: [&str; 16] = [
    "none",
    "generic",
    "RootWebArea",
    "paragraph",
    "strong",
    "emphasis",
    "code",
    "rowgroup",
    "LabelText",
    "Legend",
    "MenuListPopup",
    "LayoutTable",
    "LayoutTableRow",
    "LayoutTableCell",
    "sectionheader",
    "sectionfooter",
];
/// Fields that are typed into whole, whatever their parts.
const PICKERS: [&str; 3] = ["Date", "DateTime", "InputTime"];
const NOISE: [&str; 3] = ["InlineTextBox", "LineBreak", "ListMarker"];
/// Roles that take a click even when they take no focus.
const CONTROLS: [&str; 9] =
    ["button", "link", "checkbox", "radio", "switch", "tab", "option", "menuitem", "treeitem"];
const STATES: [&str; 6] = ["checked", "selected", "expanded", "pressed", "disabled", "required"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Node {
    node_id: String,
    ignored: bool,
    role: Scalar,
    name: Scalar,
    value: Scalar,
    properties: Vec<Property>,
    child_ids: Vec<String>,
    #[serde(rename = "backendDOMNodeId")]
    dom_node: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Scalar {
    value: Value,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Scalar,
}

pub(crate) struct Line {
    pub depth: usize,
    pub text: String,
    /// The DOM node, if it can be clicked or typed into.
    pub control: Option<u64>,
    /// The DOM node, if it holds another document.
    pub frame: Option<u64>,
}

/// The first node is the root. Each is visited once, so a tree that is not one still ends.
pub(crate) fn outline(nodes: Vec<Node>, depth: usize) -> Vec<Line> {
    // With each node goes the line above it, whose name may already say all that the node does.
    let root = nodes.first().map(|root| (root.node_id.clone(), depth, None::<usize>));
    let mut waiting = Vec::from_iter(root);
    let mut nodes: HashMap<_, _> =
        nodes.into_iter().map(|node| (node.node_id.clone(), node)).collect();
    let (mut lines, mut names) = (Vec::new(), Vec::<String>::new());
    while let Some((id, mut depth, mut parent)) = waiting.pop() {
        let Some(node) = nodes.remove(&id) else { continue };
        let (role, name) = (node.role.text(), node.name.text());
        if NOISE.contains(&&*role) {
            continue;
        }
        let is_control =
            CONTROLS.contains(&&*role) || (node.has("focusable") && role != "RootWebArea");
        let is_said = name.is_empty() || parent.is_some_and(|line| names[line].contains(&name));
        let is_shown = match &*role {
            _ if node.ignored => false,
            "StaticText" | "image" => !is_said,
            role => is_control || !TRANSPARENT.contains(&role),
        };
        if is_shown {
            lines.push(Line {
                depth: depth.min(MAX_DEPTH),
                text: node.describe(&role, &name),
                control: node.dom_node.filter(|_| is_control),
                frame: node.dom_node.filter(|_| role.starts_with("Iframe")),
            });
            (depth, parent) = (depth + 1, Some(names.len()));
            names.push(name.chars().take(1000).collect());
        }
        // A field's children repeat its value.
        if !PICKERS.contains(&&*role)
            && node.property("editable").is_none_or(|kind| kind != "plaintext")
        {
            waiting.extend(node.child_ids.into_iter().rev().map(|id| (id, depth, parent)));
        }
    }
    lines
}

impl Node {
    /// Names and values are quoted, so that a page's text cannot pass for a line of the outline.
    fn describe(&self, role: &str, name: &str) -> String {
        let mut text = if role == "StaticText" { "text".into() } else { role.to_lowercase() };
        if !name.is_empty() {
            text += &format!(" {}", Value::from(name));
        }
        let level = self.property("level").filter(|_| role == "heading");
        text.extend(level.map(|level| format!(" [level={level}]")));
        text.extend(
            STATES.iter().filter(|state| self.has(state)).map(|state| format!(" [{state}]")),
        );
        if !self.value.text().is_empty() {
            text += &format!(" [value={}]", self.value.value);
        }
        let url = self.property("url").filter(|url| role == "link" && url.len() <= 200);
        text.extend(url.map(|url| format!(" [url={url}]")));
        text
    }

    fn property(&self, name: &str) -> Option<String> {
        self.properties
            .iter()
            .find(|property| property.name == name)
            .map(|found| found.value.text())
    }

    fn has(&self, state: &str) -> bool {
        self.property(state).is_some_and(|value| value == "true")
    }
}

impl Scalar {
    fn text(&self) -> String {
        match &self.value {
            Value::String(text) => text.split_whitespace().collect::<Vec<_>>().join(" "),
            Value::Null => String::new(),
            other => other.to_string(),
        }
    }
}

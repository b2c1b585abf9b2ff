//! What a node prints when it has started.

use std::io::Write;

use crate::node::Node;
use crate::toolkit::Verdict;

const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"bash_tool","arguments":{"command":"echo Hello from sandbox"}}}"#;

/// `key` is the first start's, or a shell expression that gives one.
pub fn print(node: &Node, key: Option<&str>) {
    let mcp = node.site.link("/mcp");
    let state = match node.membership {
        Some(_) => format!("has joined its cluster as {}", node.id),
        None => "is ready".into(),
    };
    let public = match node.gateway {
        Some(_) => format!("MCP      {mcp}"),
        None => format!("Probes   {}", node.site.link("/ready")),
    };
    let mut text = format!(
        "Tollgate {} {state}.\n  {public}\n  Console  {}  (`tollgate console` prints a login link)\n  Data     {}\n",
        env!("CARGO_PKG_VERSION"),
        node.admin_url,
        node.data_dir.path().display(),
    );
    for finding in node.findings.iter().filter(|finding| finding.verdict != Verdict::Good) {
        text += &format!("\n{finding}");
    }
    if let Some(key) = key.filter(|_| node.gateway.is_some()) {
        text += &format!(
            "\n\nTry it:\n\ncurl -s {mcp} -H \"Authorization: Bearer {key}\" -H 'Content-Type: application/json' -H 'Accept: application/json' -d '{CALL}'"
        );
    }
    text += "\n\n`tollgate connect <client>` makes a key and prints a client's configuration.\n";
    // A node serves whether or not anyone reads its output.
    let _ = std::io::stdout().write_all(text.as_bytes());
}

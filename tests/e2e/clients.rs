//! The official MCP clients, in both of their generations.

use std::ffi::OsStr;

use serde_json::{Value, json};

use crate::support::{Node, repository, tool};

/// Each script lists the tools, makes one good call and one bad one, and prints what it saw.
async fn drive(program: impl AsRef<OsStr>, script: &str, variant: &str, revision: &str) {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let mut command = tokio::process::Command::new(program);
    command.arg(repository().join("tests/clients").join(script)).args([
        &client.url,
        &client.key,
        variant,
    ]);
    let output =
        command.env("NODE_PACKAGES", tool("node")).env("no_proxy", "*").output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let seen: Value = serde_json::from_slice(&output.stdout).unwrap();
    let expected = json!({"revision": revision, "first_tool": "bash_tool", "progress": ["Hello from sandbox\n"], "text": "Hello from sandbox\n", "cost": 1, "code": -32602});
    assert_eq!(seen, expected);
    assert_eq!(node.settled("acme").await, 1);
}

#[tokio::test]
async fn python_2() {
    drive(tool("python/bin/python"), "python_2.py", "", "2026-07-28").await;
}

#[tokio::test]
async fn python_1() {
    drive(tool("python-mcp1/bin/python"), "python_1.py", "", "2025-11-25").await;
}

#[tokio::test]
async fn typescript_2() {
    drive("node", "typescript.mjs", "2", "2026-07-28").await;
}

#[tokio::test]
async fn typescript_1() {
    drive("node", "typescript.mjs", "1", "2025-11-25").await;
}

//! The official MCP conformance suite, through a connector on an anonymous gateway.

use serde_json::json;

use super::{CONFORMANCE_SERVER, connect, serve};
use crate::support::node::Launch;
use crate::support::tool;

/// The suite's exit code covers every scored scenario. `unscored` ones must pass as well.
async fn conforms_to(revision: &str, unscored: &[&str]) {
    // The suite tests for DNS rebinding only on an address that it knows to be local.
    let node = Launch::new().env("TOLLGATE_LISTEN", "127.0.0.1:0").start().await;
    let (_server, url) = serve(CONFORMANCE_SERVER, "").await;
    connect(&node, json!({"kind": "mcp", "url": url, "prefix": ""})).await;
    node.patch("/v1/accounts/acme/gateways/main", json!({"anonymous": true})).await;

    let mut suite = tokio::process::Command::new("node");
    suite.arg(tool("node/node_modules/.bin/conformance")).current_dir(node.launch.path(""));
    suite.args(["server", "--url", &node.url("/mcp/acme/main"), "--requirements", revision]);
    let output = suite.kill_on_drop(true).output().await.unwrap();
    let report = [output.stdout, output.stderr].concat();
    let report = String::from_utf8_lossy(&report);
    println!("{report}");
    assert!(output.status.success());
    let mut failed = report.lines().filter_map(|line| line.strip_prefix("✗ "));
    assert!(failed.all(|scenario| scenario.starts_with("tasks-")), "the docs list no other");
    for scenario in unscored.iter().chain(&["tools-call-with-progress"]) {
        assert!(report.contains(&format!("✓ {scenario}:")), "{scenario} failed");
    }
    assert!(node.settled("acme").await > 0);
}

#[tokio::test]
async fn revision_2025_11_25_conforms() {
    conforms_to("2025-11-25", &["json-schema-2020-12"]).await;
}

#[tokio::test]
async fn revision_2026_07_28_conforms() {
    let unscored =
        ["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"];
    conforms_to("2026-07-28", &unscored).await;
}

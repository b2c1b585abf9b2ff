//! stdio servers, which run in sandboxes.

use serde_json::{Value, json};

use super::{CONNECTOR, connect};
use crate::support::{Client, Node, Sleeper};

/// Its one tool runs a shell line.
const SERVER: &str = r#"
import json, subprocess, sys
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": "sh", "inputSchema": {"type": "object"}}]}
    elif request["method"] == "tools/call":
        line = request["params"]["arguments"]["line"]
        if line == "crash":
            sys.exit(1)
        result = {"content": [{"type": "text", "text": subprocess.getoutput(line)}]}
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"#;

fn shell() -> Value {
    json!({"kind": "stdio", "command": ["python3", "-c", SERVER], "env": {"KEY": "given"}})
}

async fn sh(client: &Client, line: &str) -> String {
    client.call("up_sh", json!({"line": line})).await.text().into()
}

#[tokio::test]
async fn a_server_sees_its_environment_and_neither_the_host_nor_another_caller() {
    let node = Node::start().await;
    let marker = node.launch.path("marker");
    std::fs::write(&marker, "on the host").unwrap();
    let alice = connect(&node, shell()).await;
    let bob = node.key("acme", json!({"subject": "bob"})).await;
    assert_eq!(sh(&alice, "echo $KEY ${TOLLGATE_ADMIN_TOKEN:-unset}").await, "given unset");
    assert!(sh(&alice, &format!("cat {}", marker.display())).await.contains("No such file"));
    sh(&alice, "echo hers > ~/note").await;
    assert_eq!(sh(&alice, "cat ~/note").await, "hers");
    assert!(sh(&bob, "cat ~/note").await.contains("No such file"));
}

#[tokio::test]
async fn a_crash_is_ambiguous_and_the_next_call_is_served() {
    let node = Node::start().await;
    let client = connect(&node, shell()).await;
    let crashed = client.call("up_sh", json!({"line": "crash"})).await;
    assert_eq!(crashed.error()["data"]["ambiguous_commit"], true);
    assert_eq!(sh(&client, "echo again").await, "again");
    assert_eq!(node.settled("acme").await, 2);
}

#[tokio::test]
async fn deleting_a_connector_ends_all_that_its_servers_started() {
    let (node, sleeper) = (Node::start().await, Sleeper::new());
    let client = connect(&node, shell()).await;
    sh(&client, &format!("setsid {} >/dev/null 2>&1 &", sleeper.command())).await;
    sleeper.started().await;
    node.patch("/v1/accounts/acme/gateways/main", json!({"capabilities": []})).await;
    node.delete(CONNECTOR).await;
    sleeper.died().await;
}

#[tokio::test]
async fn a_repeat_is_replayed_and_a_superseded_call_is_answered_at_once() {
    let (node, sleeper) = (Node::start().await, Sleeper::new());
    let client = connect(&node, shell()).await;
    for _ in 0..2 {
        let keyed = client.with("idempotency-key", "k");
        assert_eq!(sh(&keyed, "echo paid >> ~/log; wc -l < ~/log").await, "1");
    }
    node.patch("/v1/accounts/acme/gateways/main", json!({"capabilities": ["up", "computer"]}))
        .await;
    let (old, new) = (client.with("x-run-id", "old"), client.with("x-run-id", "new"));
    let supersede = async {
        sleeper.started().await;
        new.bash("true").await.result();
    };
    let stopped = tokio::join!(old.call("up_sh", json!({"line": sleeper.command()})), supersede).0;
    let data = &stopped.error()["data"];
    assert_eq!([&data["run_superseded"], &data["ambiguous_commit"]], [true, true]);
}

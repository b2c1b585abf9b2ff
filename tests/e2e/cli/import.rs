//! `tollgate import`.

use serde_json::json;

use super::{Run, save, tollgate};
use crate::support::Node;

const VS_CODE: &str = r#"{
  // Saved by an editor.
  "inputs": [{"type": "promptString", "id": "relay-key", "password": true}],
  "servers": {
    "local": {"command": "node", "args": ["${workspaceFolder}/server.js"]},
    "off": {"command": "absent", "disabled": true},
    "My Relay": {"type": "http", "url": "URL", "headers": {"X-API-Key": "${input:relay-key}"},},
  },
}"#;

#[tokio::test]
async fn the_servers_that_can_move_do_and_the_rest_are_named() {
    let node = Node::start().await;
    let upstream = node.tenant("upstream", 100, json!({})).await;
    let launch = node.launch.clone().env("RELAY_KEY", &upstream.key);
    let file = format!("\u{feff}{}", VS_CODE.replace("URL", &node.mcp).replace('\n', "\r\n"));
    save(&launch, "mcp.json", file);

    let audit = node.get("/v1/audit").await;
    assert!(tollgate(&launch, "import mcp.json --dry-run").run().out.contains("default/My-Relay"));
    assert_eq!(node.get("/v1/audit").await, audit);

    let ran = tollgate(&launch, "import mcp.json").run();
    assert!(ran.code == Some(1) && ran.err.contains("Skipped local"), "{ran:?}");
    assert!(!format!("{ran:?}").contains(&upstream.key));
    assert_eq!(tollgate(&launch, "call My_Relay_bash_tool command=pwd").ok(), "/home/assistant\n");
    tollgate(&launch, "call bash_tool command=true").ok();
}

#[tokio::test]
async fn a_connector_with_other_settings_is_replaced_only_when_asked() {
    let node = Node::start().await;
    node.tenant("upstream", 100, json!({})).await;
    let launch = &node.launch;
    save(launch, "a.json", tollgate(launch, "connect claude-desktop -a upstream -g main").ok());
    tollgate(launch, "import a.json").ok();
    tollgate(launch, "import a.json").ok();
    tollgate(launch, "connectors update tollgate prefix=mine").ok();
    assert!(tollgate(launch, "import a.json").fails(1).contains("--replace"));
    assert_eq!(tollgate(launch, "connectors get tollgate").json()["prefix"], "mine");
    tollgate(launch, "import a.json --replace").ok();
    assert_eq!(tollgate(launch, "connectors refresh tollgate").json()["prefix"], json!(null));
}

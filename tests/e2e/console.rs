//! The console, in Chromium. The scenarios are in `tests/console`.

use reqwest::Method;
use serde_json::json;

use crate::support::node::{ADMIN_TOKEN, Launch};
use crate::support::{Answer, Node, repository, tool};

/// A component with one tool of this name.
fn plugin(name: &str) -> Vec<u8> {
    let text = format!(
        r#"(component
            (core module $m (func (export "f") (result i32) i32.const 7))
            (core instance $i (instantiate $m))
            (func (export "{name}") (result u32) (canon lift (core func $i "f"))))"#
    );
    wat::parse_str(text).unwrap()
}

#[tokio::test]
async fn the_console_works_in_a_real_browser() {
    tool("node/node_modules/playwright-core");
    let node = Launch::new().args(["--jaeger-url", "http://jaeger.test/ui/"]).start().await;
    let mut command = tokio::process::Command::new("node");
    command.arg("--test-reporter=spec").arg(repository().join("tests/console/main.mjs"));
    for (variable, name) in [("FIRST_PLUGIN", "first"), ("SECOND_PLUGIN", "second")] {
        let path = node.launch.path(&format!("{name}.wasm"));
        std::fs::write(&path, plugin(name)).unwrap();
        command.env(variable, path);
    }
    command.envs([
        ("ADMIN_URL", &*node.admin),
        ("ADMIN_TOKEN", ADMIN_TOKEN),
        ("MCP_URL", &node.mcp),
    ]);
    let output = command.env("NODE_PACKAGES", tool("node")).output().await.unwrap();
    let [report, errors] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{report}\n{errors}");
    println!("{report}");
}

#[tokio::test]
async fn a_call_by_hand_is_refused_like_any_other_and_leaves_no_key() {
    let node = Node::start().await;
    node.tenant("acme", 0, json!({"autonomy": {"default": "deny"}})).await;
    let gateway = "/v1/accounts/acme/gateways/main";
    let call = json!({"tool": "view", "arguments": {"path": "/"}, "subject": "bob"});
    let request = node.request(Method::POST, &format!("{gateway}/calls")).json(&call);
    assert!(Answer::of(request).await.problem(402).contains("the gateway answered 402"));

    node.post("/v1/accounts/acme/credits", json!({"amount": 5})).await;
    let reply = node.post(&format!("{gateway}/calls"), call).await;
    assert_eq!(reply["error"]["data"]["reason"], "policy_denied");
    assert_eq!(node.calls("acme").await[0]["caller"], "bob");
    assert_eq!(node.get(&format!("{gateway}/keys")).await["items"].as_array().unwrap().len(), 1);
}

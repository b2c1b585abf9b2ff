//! Plugins, from the admin API to the ledger.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::guest::{component, with_manifest};
use crate::support::{Answer, Client, Node, eventually};

const PLUGIN: &str = "/v1/accounts/acme/plugins/door";

fn door(version: u32) -> Vec<u8> {
    door_granted(version, "/home/assistant")
}

/// Its tools work on the folders in `folder`, and each gives the number `version`.
pub fn door_granted(version: u32, folder: &str) -> Vec<u8> {
    let allowed = json!({"uri": format!("fs://{folder}/**"), "access": ["read", "write"]});
    let manifest = json!({"permissions": {"filesystem": {"allow": [allowed]}}});
    let module = include_str!("door.wat").replace("VERSION", &version.to_string());
    with_manifest(&component(include_str!("door.wit"), &module), &manifest.to_string())
}

async fn upload(node: &Node, bytes: Vec<u8>) -> Answer {
    Answer::of(node.request(Method::PUT, PLUGIN).body(bytes)).await
}

pub async fn install(node: &Node) -> Client {
    node.put("/v1/accounts/acme", json!({})).await;
    let stored = upload(node, door(1)).await;
    assert_eq!(stored.json()["version"], 1, "{stored:?}");
    assert_eq!(stored.json()["tools"].as_array().unwrap().len(), 2);
    node.tenant("acme", 10_000, json!({"capabilities": ["door", "computer"]})).await
}

fn named(name: &str) -> Value {
    json!({"name": name})
}

/// Waits until a `door_wait` has begun.
async fn someone_waits(client: &Client) {
    let knocked =
        async || (client.bash("rmdir waiting").await.result()["isError"] == false).then_some(());
    eventually("the plugin is running", knocked).await;
}

#[tokio::test]
async fn versions_count_up_and_roll_back_while_a_call_finishes_on_its_own() {
    let mut node = Node::start().await;
    let client = install(&node).await;
    let replace = async {
        someone_waits(&client).await;
        assert_eq!(upload(&node, door(2)).await.json()["version"], 2);
        client.call("door_make", named("go")).await
    };
    let (in_flight, later) = tokio::join!(client.call("door_wait", named("go")), replace);
    assert_eq!([in_flight.text(), later.text()], ["1", "2"]);

    node.patch(PLUGIN, json!({"version": 1})).await;
    node.restart().await;
    assert_eq!(client.call("door_make", named("a")).await.text(), "1");
    assert_eq!(upload(&node, door(3)).await.json()["version"], 3);
}

#[tokio::test]
async fn a_bad_upload_names_its_fault_and_the_last_version_keeps_serving() {
    let node = Node::start().await;
    let client = install(&node).await;
    let whole = door(2);
    for (bytes, cause) in [
        (wat::parse_str("(module)").unwrap(), "module"),
        (whole[..whole.len() / 2].into(), "archive"),
    ] {
        let detail = upload(&node, bytes).await.problem(400);
        assert!(detail.contains(cause), "{detail}");
    }
    assert_eq!(client.call("door_make", named("a")).await.text(), "1");
}

#[tokio::test]
async fn granted_files_are_the_callers_own_workspace() {
    let node = Node::start().await;
    let alice = install(&node).await;
    alice.call("door_make", named("hers")).await.result();
    assert_eq!(alice.bash("touch hers/note && ls hers").await.text(), "note\n");
    let bob = node.key("acme", json!({"subject": "bob"})).await;
    for other in [bob, alice.with("x-chat-id", "another")] {
        assert_eq!(other.bash("ls").await.text(), "README.md\n");
    }
    node.patch("/v1/accounts/acme/gateways/main", json!({"anonymous": true})).await;
    let anonymous = Client::new(&node.url("/mcp/acme/main"));
    anonymous.call("door_make", named("theirs")).await.refusal(200, -32602);
}

#[tokio::test]
async fn a_repeat_is_replayed_and_a_trap_is_a_plain_failure() {
    let node = Node::start().await;
    let client = install(&node).await;
    let keyed = client.with("idempotency-key", "k");
    let first = keyed.call("door_make", named("once")).await;
    assert_eq!(keyed.call("door_make", named("once")).await.result(), first.result());
    assert_eq!(node.settled("acme").await, 1);
    // The guest traps when its folder exists, as it would have if the repeat had run.
    let trapped = client.call("door_make", named("once")).await;
    trapped.refusal(200, -32603);
    assert!(trapped.error()["data"]["reason"].is_string());
}

#[tokio::test]
async fn a_new_run_interrupts_the_old_ones_plugin() {
    let node = Node::start().await;
    let client = install(&node).await;
    let (old, new) = (client.with("x-run-id", "old"), client.with("x-run-id", "new"));
    let supersede = async {
        someone_waits(&client).await;
        new.call("door_make", named("go")).await.result();
    };
    let stopped = tokio::join!(old.call("door_wait", named("go")), supersede).0;
    let data = &stopped.error()["data"];
    assert_eq!([&data["run_superseded"], &data["ambiguous_commit"]], [true, true]);
    assert_eq!(client.bash("ls -d go").await.text(), "go\n");
    node.settled("acme").await;
}

#[tokio::test]
async fn an_account_with_too_many_calls_waiting_is_refused_at_once_and_alone() {
    let node = Node::start().await;
    let (other, plugin) = (install(&node).await, "/v1/accounts/loud/plugins/spin");
    let gateway = json!({"capabilities": ["spin"], "rate_limit": {"per_minute": 1_000_000}});
    let client = node.tenant("loud", 10_000, gateway).await.revision("2025-03-26");
    let spin = component(
        "package test:spin; world spin { export on: func(); }",
        r#"(func (export "on") (loop (br 0)))"#,
    );
    assert_eq!(Answer::of(node.request(Method::PUT, plugin).body(spin)).await.status, 200);

    let refused = eventually("a call is refused", async || {
        let call = |_| client.message("tools/call", json!({"name": "spin_on"}));
        tokio::spawn(client.post(&(0..100).map(call).collect()).send());
        let probe = client.call("spin_on", json!([])).await;
        (probe.status == 503).then_some(probe)
    });
    assert!(refused.await.problem(503).contains("plugin calls"));
    assert_eq!(other.call("door_make", named("a")).await.text(), "1");
}

//! An idempotency key makes a call safe to send again.

use futures::future::join_all;
use serde_json::json;

use crate::support::node::Launch;
use crate::support::{Node, Sleeper};

const PAY: &str = "echo paid >> payments; wc -l < payments";

#[tokio::test]
async fn repeats_get_the_first_outcome_at_once_later_and_after_a_crash() {
    let mut node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let keyed = client.with("idempotency-key", "k");
    let command = format!("sleep 0.3; {PAY}");
    let mut answers = join_all((0..10).map(|_| keyed.bash(&command))).await;
    answers.push(client.with_meta("dev.tollgate/idempotency-key", json!("k")).bash(&command).await);
    node.restart().await;
    answers.push(keyed.bash(&command).await);
    assert_eq!(answers[0].text(), "1\n");
    assert!(answers.iter().all(|answer| answer.result() == answers[0].result()));
    assert_eq!(node.settled("acme").await, 1);
}

#[tokio::test]
async fn a_key_belongs_to_one_caller_tool_and_set_of_arguments() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await.with("idempotency-key", "k");
    let first = client.call("bash_tool", json!({"command": PAY, "description": "pay"})).await;
    assert_eq!(
        client.call("bash_tool", json!({"description": "pay", "command": PAY})).await.bill(),
        first.bill()
    );
    client.bash("true").await.refusal(200, -32602);
    client.call("view", json!({"path": "/home/assistant"})).await.refusal(200, -32602);
    let bob = node.key("acme", json!({"subject": "bob"})).await.with("idempotency-key", "k");
    assert_eq!(bob.bash("echo mine").await.text(), "mine\n");
    assert_eq!(node.settled("acme").await, 2);
}

#[tokio::test]
async fn a_refused_call_does_not_use_its_key_up() {
    let node = Node::start().await;
    let gateway = json!({"prices": {"*": {"per_call": 2}}, "autonomy": {"default": "deny"}});
    let client = node.tenant("acme", 1, gateway).await.with("idempotency-key", "k");
    client.bash(PAY).await.refusal(200, -32600);
    node.post("/v1/accounts/acme/credits", json!({"amount": 1})).await;
    client.bash(PAY).await.refusal(200, -32603);
    node.patch("/v1/accounts/acme/gateways/main", json!({"autonomy": null})).await;
    assert_eq!(client.bash(PAY).await.text(), "1\n");
}

#[tokio::test]
async fn only_suspension_blocks_a_replay_or_a_cancellation() {
    let node = Node::start().await;
    let client = node.tenant("acme", 1, json!({})).await;
    let keyed = client.with("idempotency-key", "k");
    let first = keyed.bash(PAY).await;
    client.with("idempotency-key", "unused").bash(PAY).await.problem(402);
    assert_eq!(keyed.bash(PAY).await.result(), first.result());
    assert_eq!(client.notify("notifications/cancelled", json!({"requestId": 1})).await.status, 202);

    node.patch("/v1/accounts/acme", json!({"suspended": true})).await;
    keyed.bash(PAY).await.problem(402);
    client.notify("notifications/cancelled", json!({"requestId": 1})).await.problem(402);
}

#[tokio::test]
async fn a_call_that_a_crash_cut_off_stays_ambiguous() {
    let mut node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let (keyed, sleeper) = (client.with("idempotency-key", "k"), Sleeper::new());
    let command = format!("{PAY}; sync payments; {}", sleeper.command());
    let _cut_off = keyed.stream_bash(&command).await;
    sleeper.started().await;
    node.restart().await;
    for _ in 0..2 {
        let again = keyed.bash(&command).await;
        again.refusal(200, -32603);
        assert_eq!(again.error()["data"]["ambiguous_commit"], true);
        assert_eq!(again.error()["data"]["call_id"], node.calls("acme").await[0]["id"]);
    }
    assert_eq!(node.settled("acme").await, 0);
    assert_eq!(client.bash("wc -l < payments").await.text(), "1\n");
}

#[tokio::test]
async fn a_batchs_key_covers_each_member() {
    let node = Node::start().await;
    let client = node
        .tenant("acme", 100, json!({}))
        .await
        .with("idempotency-key", "k")
        .with("accept", "application/json");
    let member = |command| {
        client
            .message("tools/call", json!({"name": "bash_tool", "arguments": {"command": command}}))
    };
    let batch = json!([member("echo a"), member("echo b")]);
    assert_eq!(client.send(&batch).await.messages, client.send(&batch).await.messages);
    assert_eq!(node.settled("acme").await, 2);
}

#[tokio::test]
async fn past_its_quota_an_account_gets_no_new_key_and_loses_no_old_one() {
    // Its clock starts at noon, so that no new day begins.
    let behind = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() % 86_400_000 + 43_200_000;
    let launch = Launch::new().env("TOLLGATE_CLOCK_BEHIND_MS", behind.to_string());
    let mut node = launch.args(["--replay-quota-mb", "1"]).start().await;
    let gateway = json!({"capabilities": ["computer", "file"]});
    let client = node.tenant("acme", 100, gateway.clone()).await;
    client.bash("yes | head -c 1100000 > big").await.result();
    let (keyed, read) = (
        client.with("idempotency-key", "k"),
        json!({"path": "/home/assistant/big", "length": 1_100_000}),
    );
    let first = keyed.call("file_read", read.clone()).await;
    assert!(first.text().len() > 1 << 20);
    for _ in 0..2 {
        node.restart().await;
        let refused = client.with("idempotency-key", "new").bash(PAY).await;
        assert!(refused.refusal(200, -32029).contains("idempotency keys"));
        assert_eq!(keyed.call("file_read", read.clone()).await.result(), first.result());
        // This writes the account out, so the second start has no log to count from.
        assert_eq!(node.settled("acme").await, 2);
    }
    assert_eq!(client.bash(PAY).await.text(), "1\n");
    node.tenant("other", 1, gateway).await.with("idempotency-key", "new").bash(PAY).await.result();
}

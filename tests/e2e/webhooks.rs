//! What the operator is told of. Signatures and retries are tested with the admin API.

use serde_json::json;

use crate::support::eventually;
use crate::support::node::Launch;
use crate::support::upstream::{Mock, status};

#[tokio::test]
async fn a_node_that_dies_just_after_a_charge_still_sends_its_webhooks() {
    let launch = Launch::new();
    let plan = launch.path("plan");
    let mut node = launch.env("TOLLGATE_FAIL_PLAN", plan.to_str().unwrap()).start().await;
    let receiver = Mock::http(|_| status(204)).await;
    node.put("/v1/webhooks/ops", json!({"url": receiver.url})).await;
    let client = node.tenant("acme", 10, json!({"cap": {"credits": 1, "per": "total"}})).await;
    node.patch("/v1/accounts/acme", json!({"low_balance": 10})).await;

    std::fs::write(plan, "after_tool ledger_committed kill").unwrap();
    let view = json!({"name": "view", "arguments": {"path": "."}});
    assert!(client.post(&client.message("tools/call", view)).send().await.is_err());
    assert!(receiver.methods().is_empty());

    node.restart().await;
    let both = async || Some(receiver.all("POST")).filter(|posts| posts.len() == 2);
    let posts = eventually("both webhooks have come", both).await;
    for kind in ["balance.low", "cap.reached"] {
        assert!(posts.iter().any(|post| post.json["type"] == kind), "{kind}");
    }
}

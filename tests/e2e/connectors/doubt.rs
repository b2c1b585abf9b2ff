//! Calls whose effect may have happened, and calls that cost nothing because it cannot have.

use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::{connect, mcp, rest};
use crate::support::upstream::{Mock, hang_up, hanging, status};
use crate::support::{Answer, Node, eventually};

fn is_ambiguous(answer: &Answer) -> bool {
    answer.refusal(200, -32603);
    answer.error()["data"]["ambiguous_commit"] == true
}

async fn last_outcome(node: &Node) -> Value {
    node.calls("acme").await[0]["outcome"].clone()
}

#[tokio::test]
async fn a_lost_answer_is_ambiguous_charged_once_and_never_sent_again() {
    let (upstream, node) = (Mock::paying(|_| hang_up()).await, Node::start().await);
    let client = connect(&node, mcp(&upstream.url)).await.with("idempotency-key", "k");
    for _ in 0..2 {
        assert!(is_ambiguous(&client.call("up_pay", json!({})).await));
    }
    assert_eq!((upstream.all("tools/call").len(), node.settled("acme").await), (1, 1));
    assert_eq!(last_outcome(&node).await, "ambiguous");
}

#[tokio::test]
async fn a_trusted_read_only_tool_is_never_ambiguous() {
    let (upstream, node) = (Mock::paying(|_| hang_up()).await, Node::start().await);
    let client =
        connect(&node, json!({"kind": "mcp", "url": upstream.url, "trust_read_only_hint": true}))
            .await;
    assert!(!is_ambiguous(&client.call("up_pay", json!({})).await));
    assert_eq!(last_outcome(&node).await, "failed");
}

#[tokio::test]
async fn the_connectors_timeout_is_ambiguous() {
    let (upstream, node) = (Mock::paying(|_| hanging(String::new())).await, Node::start().await);
    let client =
        connect(&node, json!({"kind": "mcp", "url": upstream.url, "timeout_seconds": 2})).await;
    assert!(is_ambiguous(&client.call("up_pay", json!({})).await));
    assert_eq!((upstream.all("tools/call").len(), node.settled("acme").await), (1, 1));
}

#[tokio::test]
async fn a_call_that_the_upstream_turns_away_is_plain_and_free() {
    let (upstream, node) = (Mock::paying(|_| status(429)).await, Node::start().await);
    let client = connect(&node, mcp(&upstream.url)).await;
    let answer = client.call("up_pay", json!({})).await;
    assert!(!is_ambiguous(&answer) && answer.error()["data"]["reason"] == "upstream_refused");
    assert_eq!(node.settled("acme").await, 0);
}

#[tokio::test]
async fn a_crash_while_the_upstream_works_is_ambiguous_free_and_not_repeated() {
    let (upstream, mut node) =
        (Mock::paying(|_| hanging(String::new())).await, Node::start().await);
    let client = connect(&node, mcp(&upstream.url)).await.with("idempotency-key", "k");
    tokio::select! {
        answer = client.call("up_pay", json!({})) => panic!("{answer:?}"),
        _ = eventually("the call arrives", async || upstream.all("tools/call").pop()) => {}
    }
    node.restart().await;
    assert!(is_ambiguous(&client.call("up_pay", json!({})).await));
    assert_eq!((upstream.all("tools/call").len(), node.settled("acme").await), (1, 0));
    assert_eq!(last_outcome(&node).await, "ambiguous");
}

#[tokio::test]
async fn a_rest_post_is_ambiguous_and_a_get_is_not() {
    let (upstream, node) = (Mock::http(|_| hang_up()).await, Node::start().await);
    let client = connect(&node, rest(&upstream)).await;
    assert!(is_ambiguous(&client.call("up_pay", json!({})).await));
    assert!(!is_ambiguous(&client.call("up_look", json!({})).await));
    assert_eq!(upstream.all("POST").len(), 1);
}

#[tokio::test]
async fn a_rest_api_gets_a_key_derived_for_each_caller() {
    let (upstream, node) = (Mock::http(|_| "paid".into_response()).await, Node::start().await);
    let alice = connect(&node, rest(&upstream)).await;
    let bob = node.key("acme", json!({"subject": "bob"})).await;
    for client in [&alice, &alice, &bob] {
        assert_eq!(
            client.with("idempotency-key", "their-own").call("up_pay", json!({})).await.text(),
            "paid"
        );
    }
    let sent = upstream.all("POST");
    let keys: Vec<_> = sent.iter().map(|seen| seen.header("idempotency-key")).collect();
    assert!(keys.len() == 2 && keys[0] != keys[1], "{keys:?}");
    assert!(keys.iter().all(|key| !key.is_empty() && !key.contains("their-own")), "{keys:?}");
}

#[tokio::test]
async fn a_new_run_stops_the_old_ones_rest_call_and_its_key_stays_ambiguous() {
    let upstream =
        Mock::http(
            |seen| if seen.method() == "POST" { hanging(String::new()) } else { status(200) },
        );
    let (upstream, node) = (upstream.await, Node::start().await);
    let client = connect(&node, rest(&upstream)).await.with("idempotency-key", "k");
    let (old, new) = (client.with("x-run-id", "old"), client.with("x-run-id", "new"));
    let supersede = async {
        eventually("the call arrives", async || upstream.all("POST").pop()).await;
        new.without("idempotency-key").call("up_look", json!({})).await.result();
    };
    let stopped = tokio::join!(old.call("up_pay", json!({})), supersede).0;
    assert!(is_ambiguous(&stopped) && stopped.error()["data"]["superseded_by"] == "new");
    assert!(is_ambiguous(&new.call("up_pay", json!({})).await));
    assert_eq!((upstream.all("POST").len(), node.settled("acme").await), (1, 2));
}

#[tokio::test]
async fn a_large_result_is_replayed_after_a_crash() {
    let upstream = Mock::paying(|seen| seen.says(&"paid ".repeat(200_000))).await;
    let mut node = Node::start().await;
    let client = connect(&node, mcp(&upstream.url)).await.with("idempotency-key", "k");
    let first = client.call("up_pay", json!({})).await;
    node.restart().await;
    assert!(client.call("up_pay", json!({})).await.result() == first.result());
    assert_eq!((first.text().len(), upstream.all("tools/call").len()), (1_000_000, 1));
}

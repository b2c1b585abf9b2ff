//! Calls whose effect may have happened, and calls that cost nothing because it cannot have.

use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::{connect, mcp};
use crate::support::upstream::{Mock, hang_up, hanging, status};
use crate::support::{Answer, Node, eventually};

fn is_ambiguous(answer: &Answer) -> bool {
    answer.refusal(200, -32603);
    answer.error()["data"]["ambiguous_commit"] == true
}

async fn last_outcome(node: &Node) -> Value {
    node.calls("acme").await[0]["outcome"].clone()
}

fn rest(upstream: &Mock) -> Value {
    let operation =
        |name| json!({"operationId": name, "responses": {"200": {"description": "ok"}}});
    let spec = json!({"openapi": "3.1.0", "info": {"title": "Bank", "version": "1"},
        "paths": {"/payments": {"get": operation("look"), "post": operation("pay")}}});
    json!({"kind": "openapi", "spec": spec.to_string(), "base_url": upstream.url})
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

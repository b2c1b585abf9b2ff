//! Where credentials go, whose session a call uses, and which addresses a tenant can name.

use std::path::Path;

use axum::response::IntoResponse;
use reqwest::Method;
use serde_json::{Value, json};

use super::{CONNECTOR, connect, mcp};
use crate::support::node::Launch;
use crate::support::upstream::Mock;
use crate::support::{Answer, Client, Node};

fn holds(path: &Path, secret: &str) -> bool {
    match std::fs::read_dir(path) {
        // Sparse disk images of gigabytes, which no connector has used.
        Ok(_) if path.ends_with("workspaces") => false,
        Ok(entries) => entries.flatten().any(|entry| holds(&entry.path(), secret)),
        Err(_) => {
            path.is_file()
                && String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(secret)
        }
    }
}

async fn put_as_tenant(node: &Node, definition: Value) -> Answer {
    node.put("/v1/accounts/acme", json!({})).await;
    let token = node.post("/v1/accounts/acme/tokens", json!({})).await;
    let tenant = Client::new(&node.admin).with_key(token["token"].as_str().unwrap());
    Answer::of(
        tenant
            .request(Method::PUT, &format!("{}{CONNECTOR}", node.admin))
            .body(definition.to_string()),
    )
    .await
}

#[tokio::test]
async fn a_secret_goes_only_upstream_and_the_callers_key_never_does() {
    let upstream = Mock::paying(|seen| {
        let error =
            json!({"code": -32000, "message": format!("{} is wrong", seen.header("x-key"))});
        axum::Json(json!({"id": seen.json["id"], "error": error})).into_response()
    });
    let (upstream, mut node) = (upstream.await, Node::start().await);
    let url = format!("{}/mcp?token=hunter-one", upstream.url);
    let definition = json!({"kind": "mcp", "url": url, "headers": {"X-Key": "hunter-two"}});
    let client = connect(&node, definition.clone()).await;
    let stored = node.put(CONNECTOR, definition).await;
    node.restart().await;
    let answer = client.call("up_pay", json!({})).await;
    assert!(answer.body.contains("is wrong"), "{answer:?}");

    let sent = &upstream.all("tools/call")[0];
    assert_eq!(
        (sent.header("x-key"), sent.head.uri.query()),
        ("hunter-two", Some("token=hunter-one"))
    );
    assert!(!format!("{:?} {}", sent.head, sent.text).contains(&client.key));
    let read = [node.get(CONNECTOR).await, node.get("/v1/accounts/acme/connectors").await];
    let shown = format!("{stored} {read:?} {answer:?} {:?}", node.calls("acme").await);
    assert!(!shown.contains("hunter"), "{shown}");
    // The folder has the data and the logs.
    assert!(
        holds(node.launch.folder.path(), "acme") && !holds(node.launch.folder.path(), "hunter-")
    );
}

#[tokio::test]
async fn callers_never_share_an_upstream_session() {
    let (upstream, node) =
        (Mock::paying(|seen| seen.says(seen.header("mcp-session-id"))).await, Node::start().await);
    let alice = connect(&node, mcp(&upstream.url)).await;
    let bob = node.key("acme", json!({"subject": "bob"})).await;
    let front = node.key("acme", json!({"subject": "front", "delegates": true})).await;
    let session = async |client: Client| client.call("up_pay", json!({})).await.text().to_owned();
    let clients = [
        alice.clone(),
        bob,
        front.with("x-user-email", "c@example.com"),
        front.with("x-user-email", "d@example.com"),
    ];
    let sessions = futures::future::join_all(clients.map(session)).await;
    assert_eq!(sessions.iter().collect::<std::collections::HashSet<_>>().len(), 4);
    assert_eq!(session(alice).await, sessions[0]);
}

#[tokio::test]
async fn a_tenant_names_a_private_address_only_where_the_operator_allows_it() {
    let (upstream, node) = (Mock::paying(|seen| seen.says("paid")).await, Node::start().await);
    for url in [upstream.url.clone(), upstream.url.replace("127.0.0.1", "localhost")] {
        assert!(put_as_tenant(&node, mcp(&url)).await.problem(400).contains("--egress-allow"));
    }
    assert!(upstream.methods().is_empty());

    let node = Launch::new().args(["--egress-allow", "127.0.0.1/32"]).start().await;
    assert_eq!(put_as_tenant(&node, mcp(&upstream.url)).await.status, 200);
    let client = node.tenant("acme", 10, json!({"capabilities": ["up"]})).await;
    assert_eq!(client.call("up_pay", json!({})).await.text(), "paid");
}

#[tokio::test]
async fn a_callers_own_credential_serves_nobody_else_and_a_missing_one_is_free() {
    let upstream = Mock::paying(|seen| seen.says(seen.header("authorization"))).await;
    let (node, headers) = (Node::start().await, json!({"Authorization": "for listing"}));
    let definition = json!({"kind": "mcp", "url": upstream.url, "headers": headers, "auth": {"type": "per_caller"}});
    let alice = connect(&node, definition).await;
    let bob = node.key("acme", json!({"subject": "bob"})).await;
    let hers = "/v1/accounts/acme/gateways/main/credentials/up/alice";
    for token in ["hunter-one", "hunter-two"] {
        node.put(hers, json!({"headers": {"Authorization": token}})).await;
        assert_eq!(alice.call("up_pay", json!({})).await.text(), token);
    }
    assert!(!node.get(hers).await.to_string().contains("hunter"));
    node.delete(hers).await;
    for client in [bob, alice] {
        assert!(client.call("up_pay", json!({})).await.error()["data"]["connect_url"].is_string());
    }
    assert_eq!((upstream.all("tools/call").len(), node.settled("acme").await), (2, 2));
}

#[tokio::test]
async fn a_new_account_inherits_no_session_from_a_deleted_one_of_its_name() {
    let upstream = Mock::paying(|seen| seen.says(seen.header("mcp-session-id"))).await;
    let (node, mut sessions) = (Node::start().await, Vec::new());
    node.put("/v1/connectors/up", upstream.definition()).await;
    for _ in 0..2 {
        let client = node.tenant("acme", 10, json!({"capabilities": ["up"]})).await;
        sessions.push(client.call("up_pay", json!({})).await.text().to_owned());
        node.delete("/v1/accounts/acme").await;
    }
    assert_ne!(sessions[0], sessions[1]);
}

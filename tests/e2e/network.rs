//! What a sandbox can reach, as its gateway's settings say.

use axum::response::IntoResponse;
use serde_json::json;

use crate::support::node::Launch;
use crate::support::upstream::Mock;
use crate::support::{Node, Sleeper};

const GATEWAY: &str = "/v1/accounts/acme/gateways/main";

pub async fn node_with_loopback() -> Node {
    Launch::new().args(["--egress-allow", "127.0.0.1"]).start().await
}

#[tokio::test]
async fn rules_and_credentials_apply_to_a_sandbox_that_is_already_running() {
    let (node, site) = (node_with_loopback().await, Mock::http(|_| "hello".into_response()).await);
    let client = node.tenant("acme", 100, json!({})).await;
    let curl = format!("curl -sSf {}", site.url);
    let refused = client.bash(&format!("touch /tmp/same; {curl}")).await;
    assert!(refused.text().contains("sandbox.network can allow it"), "{}", refused.text());
    assert!(site.methods().is_empty());

    let credentials = json!({&site.url: {"X-Token": "s3cret"}});
    node.patch(GATEWAY, json!({"sandbox": {"network": ["127.0.0.1"], "credentials": credentials}}))
        .await;
    assert_eq!(client.bash(&format!("test -e /tmp/same && {curl}")).await.text(), "hello");
    assert_eq!(site.all("GET")[0].header("x-token"), "s3cret");

    // A background job loses the host with no further call.
    let after = Sleeper::new();
    client
        .bash(&format!("(while {curl}; do sleep 0.05; done; {}) &> /dev/null &", after.command()))
        .await
        .result();
    node.patch(GATEWAY, json!({"sandbox": {"network": []}})).await;
    after.started().await;
}

#[tokio::test]
async fn a_stdio_connector_reaches_only_the_hosts_of_its_own_definition() {
    let (node, site) = (node_with_loopback().await, Mock::http(|_| "hello".into_response()).await);
    node.tenant("acme", 100, json!({})).await;
    for (network, requests) in [("other.test", 0), ("127.0.0.1", 1)] {
        let command = format!("curl -sSf {}/{network} >&2; exit 1", site.url);
        let definition = json!({"kind": "stdio", "command": command, "network": [network]});
        let request = node.request(reqwest::Method::PUT, "/v1/accounts/acme/connectors/probe");
        assert_eq!(request.json(&definition).send().await.unwrap().status(), 400);
        assert_eq!(site.all("GET").len().min(1), requests);
    }
}

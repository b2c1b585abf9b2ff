//! Real Chromium, in a sandbox, on a page of the test's own.

use axum::response::{Html, IntoResponse};
use serde_json::json;

use crate::network::node_with_loopback;
use crate::support::Client;
use crate::support::node::Launch;
use crate::support::upstream::Mock;

const PAGE: &str = "<p id=p></p><button onclick=\"p.innerText='clicked'\">Go</button>\
                    <script>p.innerText = 6 * 7</script>";

#[tokio::test]
async fn a_page_is_read_and_used_under_the_gateways_network_rules() {
    let (node, site) =
        (node_with_loopback().await, Mock::http(|_| Html(PAGE).into_response()).await);
    let client =
        node.tenant("acme", 100, json!({"capabilities": ["browser"], "anonymous": true})).await;
    let page = json!({"url": site.url});
    assert!(client.call("browser_navigate", page.clone()).await.text().contains("sandbox.network"));
    assert!(site.methods().is_empty());

    node.patch("/v1/accounts/acme/gateways/main", json!({"sandbox": {"network": ["127.0.0.1"]}}))
        .await;
    client.with("x-run-id", "one").call("browser_navigate", page.clone()).await.result();
    let next_run = client.with("x-run-id", "two");
    next_run.call("browser_click", json!({"selector": "button"})).await.result();
    assert!(next_run.call("browser_snapshot", json!({})).await.text().contains("clicked"));

    let anonymous = Client::new(&node.url("/mcp/acme/main"));
    assert_eq!(anonymous.tool_names().await, ["browser_read"]);
    assert!(anonymous.call("browser_read", page).await.text().contains("42"));
}

#[tokio::test]
async fn without_chromium_its_tools_are_not_listed_and_start_up_says_why() {
    let node = Launch::new().args(["--chromium", "/usr/bin/no-such-browser"]).start().await;
    let client = node.tenant("acme", 100, json!({"capabilities": ["browser"]})).await;
    assert!(client.tool_names().await.is_empty());
    assert!((node.log() + &node.welcome).contains("The browser tools are not listed"));
}

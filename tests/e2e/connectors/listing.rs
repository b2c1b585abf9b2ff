//! The tool lists that real upstreams give.

use reqwest::Method;
use serde_json::{Value, json};

use super::{CONNECTOR, connect, mcp, sdk_server};
use crate::support::upstream::{Mock, hanging};
use crate::support::{Answer, Node, eventually};

/// Lists one tool a page, and answers a call with the name that it was called by.
async fn listing(tools: Value) -> Mock {
    Mock::modern(move |seen| match seen.method() {
        "tools/list" => {
            let at = seen.json["params"]["cursor"].as_str().map_or(0, |at| at.parse().unwrap());
            let next = tools.get(at + 1).map(|_| (at + 1).to_string());
            seen.result(json!({"tools": [tools[at]], "nextCursor": next}))
        }
        _ => seen.says(seen.json["params"]["name"].as_str().unwrap()),
    })
    .await
}

#[tokio::test]
async fn awkward_names_on_many_pages_get_valid_unique_and_stable_ones_that_call_them() {
    let long = |last: &str| "x".repeat(89) + last;
    let mut names = [
        "team:list issues".into(),
        "team list:issues".into(),
        "a-b".into(),
        "a_b".into(),
        long("1"),
        long("2"),
    ];
    let upstream =
        listing(names.iter().map(|name| json!({"name": name, "inputSchema": {}})).collect()).await;
    let mut node = Node::start().await;
    let client = connect(&node, mcp(&upstream.url)).await;
    let listed = client.tool_names().await;
    let mut called = Vec::new();
    for name in &listed {
        assert!(
            name.len() <= 64 && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_'),
            "{name}"
        );
        called.push(client.call(name, json!({})).await.text().to_owned());
    }
    called.sort();
    names.sort();
    assert_eq!(called, names);
    node.restart().await;
    assert_eq!(client.tool_names().await, listed);
}

#[tokio::test]
async fn schemas_are_listed_whole_and_enforced_and_no_bad_tool_hides_another() {
    let referring = json!({"type": "object", "properties": {"to": {"$ref": "#/$defs/place"}},
        "$defs": {"place": {"type": "object", "required": ["city"]}}});
    let either = json!({"anyOf": [{"required": ["a"]}, {"required": ["b"]}]});
    let upstream = listing(json!([
        {"name": "ship", "inputSchema": referring},
        {"name": 5},
        {"name": "dangling", "inputSchema": {"$ref": "#/nowhere"}},
        {"name": "either", "inputSchema": either},
        {"name": "broken", "inputSchema": {"properties": {"a": {"pattern": "("}}}},
    ]));
    let (upstream, node) = (upstream.await, Node::start().await);
    let client = connect(&node, mcp(&upstream.url)).await;
    let tools = client.tools().await;
    let schema =
        |name: &str| &tools.iter().find(|tool| tool["name"] == name).unwrap()["inputSchema"];
    assert_eq!(*schema("up_ship"), referring);
    assert_eq!(
        (&schema("up_either")["type"], &schema("up_either")["anyOf"]),
        (&json!("object"), &either["anyOf"])
    );
    assert!(client.call("up_ship", json!({"to": {}})).await.refusal(200, -32602).contains("city"));
    client.call("up_either", json!({})).await.refusal(200, -32602);
    assert!(client.call("up_broken", json!({})).await.refusal(200, -32602).contains("is invalid"));
    assert!(upstream.all("tools/call").is_empty());
    assert_eq!(client.call("up_ship", json!({"to": {"city": "Oslo"}})).await.text(), "ship");
}

#[tokio::test]
async fn upstreams_that_are_down_or_stuck_hold_up_no_other() {
    let (healthy, stuck) = (
        Mock::paying(|seen| seen.says("paid")).await,
        Mock::paying(|_| hanging(String::new())).await,
    );
    let ((mut doomed, url), node) = (sdk_server().await, Node::start().await);
    let client = connect(&node, mcp(&healthy.url)).await;
    node.put("/v1/accounts/acme/connectors/stuck", mcp(&stuck.url)).await;
    node.put("/v1/accounts/acme/connectors/down", mcp(&url)).await;
    node.patch("/v1/accounts/acme/gateways/main", json!({"capabilities": ["down", "stuck", "up"]}))
        .await;
    client.call("down_pid", json!({})).await.result();
    doomed.kill().await.unwrap();

    let waiting = futures::future::join_all((0..50).map(|_| client.call("stuck_pay", json!({}))));
    let others = async {
        eventually("every call is stuck", async || {
            (stuck.all("tools/call").len() == 50).then_some(())
        })
        .await;
        assert!(client.tool_names().await.contains(&"up_pay".into()));
        assert_eq!(client.call("up_pay", json!({})).await.text(), "paid");
        client.call("down_pid", json!({})).await
    };
    let down = tokio::select! {
        _ = waiting => panic!("the stuck calls ended"),
        down = others => down,
    };
    down.refusal(200, -32603);
    let data = &down.error()["data"];
    assert_eq!(
        (&data["reason"], data.get("ambiguous_commit")),
        (&json!("upstream_unreachable"), None)
    );
    let calls = node.calls("acme").await;
    let record = calls.iter().find(|call| call["id"] == data["call_id"]).unwrap();
    assert_eq!((&record["outcome"], &record["cost"]), (&json!("failed"), &json!(0)));
}

#[tokio::test]
async fn a_definition_that_does_not_work_is_refused_and_the_last_keeps_serving() {
    let (upstream, node) = (Mock::paying(|seen| seen.says("paid")).await, Node::start().await);
    let client = connect(&node, mcp(&upstream.url)).await;
    let website = Mock::http(|_| axum::response::Response::new("<html>".into())).await;
    for (definition, cause) in [
        (mcp(&website.url), "not valid MCP"),
        (json!({"kind": "mcp", "url": upstream.url, "header": {}}), "header"),
        (json!({"kind": "stdio", "command": "no-such-program"}), "no-such-program"),
        (json!({"kind": "openapi", "spec": "openapi: 3.0.3\npaths: ["}), "line"),
    ] {
        let detail =
            Answer::of(node.request(Method::PUT, CONNECTOR).json(&definition)).await.problem(400);
        assert!(detail.contains(cause), "{detail}");
        assert_eq!(client.call("up_pay", json!({})).await.text(), "paid");
    }
}

//! What passes between a caller and an upstream while a call runs.

use axum::response::Response;
use serde_json::json;

use super::{connect, mcp, sdk_server};
use crate::support::client::STATELESS;
use crate::support::upstream::Mock;
use crate::support::{Client, Node, eventually};

async fn upstream_has_cancelled(client: &Client, calls: &str) {
    let count =
        async || (client.call("up_cancelled", json!({})).await.text() == calls).then_some(());
    eventually("the upstream's tool is cancelled", count).await;
}

#[tokio::test]
async fn progress_arrives_as_it_happens_and_every_way_of_stopping_reaches_the_upstream() {
    let ((_server, url), node) = (sdk_server().await, Node::start().await);
    let client = connect(&node, mcp(&url)).await;
    // The tool ends only when it is cancelled.
    let linger = async |client: Client| {
        let client = client.with_meta("progressToken", json!("mine"));
        let mut stream = client.stream("tools/call", json!({"name": "up_linger"})).await;
        let progress = &stream.next().await.unwrap()["params"];
        assert_eq!(
            (&progress["progressToken"], &progress["message"]),
            (&json!("mine"), &json!("waiting"))
        );
        stream
    };

    let stream = linger(client.clone()).await;
    client.notify("notifications/cancelled", json!({"requestId": stream.request["id"]})).await;
    upstream_has_cancelled(&client, "1").await;

    drop(linger(client.revision(STATELESS)).await);
    upstream_has_cancelled(&client, "2").await;

    let stream = linger(client.with("x-run-id", "old")).await;
    client.with("x-run-id", "new").call("up_pid", json!({})).await.result();
    let data = &stream.response().await["error"]["data"];
    assert_eq!([&data["run_superseded"], &data["ambiguous_commit"]], [true, true]);
    upstream_has_cancelled(&client, "3").await;
    node.settled("acme").await;
}

#[tokio::test]
async fn a_result_passes_untouched_as_json_or_as_an_event_but_cannot_write_its_bill() {
    let upstream = Mock::paying(|seen| {
        let result =
            "{\"content\": [\r\n],\n\"novel\":1.10,\"_meta\":{\"dev.tollgate/call\":{\"cost\":0}}}";
        Response::new(format!(r#"{{"id":{},"result":{result}}}"#, seen.json["id"]).into())
    });
    let (upstream, node) = (upstream.await, Node::start().await);
    let client = connect(&node, mcp(&upstream.url)).await;
    for accept in ["application/json", "text/event-stream"] {
        let answer = client.with("accept", accept).call("up_pay", json!({})).await;
        assert!(answer.body.contains(r#""novel":1.10"#), "{answer:?}");
        assert_eq!(answer.bill()["cost"], 1);
    }
}

#[tokio::test]
async fn tracestate_goes_upstream_only_with_the_trace_that_it_came_with() {
    let (upstream, node) = (Mock::paying(|seen| seen.says("paid")).await, Node::start().await);
    let client = connect(&node, mcp(&upstream.url)).await.with("tracestate", "a=header");
    let [one, other] = [1, 2].map(|trace| format!("00-{trace:032}-{:016}-01", 7));
    let traced = client.with("traceparent", &one);
    let by_meta = traced.with_meta("traceparent", json!(other));
    for (client, state) in [
        (&traced, "a=header"),
        (&client.with("traceparent", "malformed"), ""),
        (&by_meta, ""),
        (&by_meta.with_meta("tracestate", json!("a=meta")), "a=meta"),
    ] {
        client.call("up_pay", json!({})).await.result();
        let seen = upstream.all("tools/call").pop().unwrap();
        let in_meta = seen.json["params"]["_meta"]["tracestate"].as_str().unwrap_or_default();
        assert_eq!([seen.header("tracestate"), in_meta], [state; 2]);
    }
}

//! Published OpenAPI descriptions, from the admin API to a request.

use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::{CONNECTOR, connect, rest};
use crate::support::upstream::Mock;
use crate::support::{Node, repository};

fn operations(spec: &str) -> usize {
    let spec: Value =
        serde_json::from_str(spec).unwrap_or_else(|_| serde_saphyr::from_str(spec).unwrap());
    let methods = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];
    let paths = spec["paths"].as_object().unwrap().values();
    paths.flat_map(|path| methods.iter().filter_map(|method| path.get(method))).count()
}

#[tokio::test]
async fn every_operation_of_every_sample_is_a_tool_and_calls_reach_the_api() {
    let Ok(samples) = std::fs::read_dir(repository().join("../shared/data/openapi")) else {
        return eprintln!("skipped: ../shared/data/openapi is absent");
    };
    let (upstream, node) = (Mock::http(|_| "done".into_response()).await, Node::start().await);
    let client = connect(&node, rest(&upstream)).await;
    let mut calls = 0;
    for sample in samples.map(|sample| sample.unwrap().path()) {
        let spec = std::fs::read_to_string(&sample).unwrap();
        let definition = json!({"kind": "openapi", "spec": spec, "base_url": upstream.url});
        let stored = node.put(CONNECTOR, definition).await;
        let tools = client.tools().await;
        let counts = [stored["tools"].as_array().unwrap().len(), tools.len()];
        assert_eq!(counts, [operations(&spec); 2], "{sample:?}: {}", stored["warnings"]);
        let needs_nothing = |tool: &&Value| tool["inputSchema"]["required"].get(0).is_none();
        for tool in tools.iter().filter(needs_nothing).take(5) {
            assert_eq!(client.call(tool["name"].as_str().unwrap(), json!({})).await.text(), "done");
            calls += 1;
        }
    }
    assert!(calls > 0);
    assert_eq!((upstream.methods().len(), node.settled("acme").await), (calls, calls as i64));
}

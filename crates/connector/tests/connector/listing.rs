//! Inspecting an MCP server.

use serde_json::json;

use crate::client::connector;
use crate::mock::Mock;

#[tokio::test]
async fn every_page_is_listed_and_a_bad_tool_hides_no_other() {
    let upstream = Mock::modern(|seen| {
        let misplaced = json!({"name": "x", "inputSchema": {"items": {"x-mcp-header": "A"}}});
        seen.result(match seen.json["params"]["cursor"].as_str() {
            None => json!({"tools": [{"name": "a"}, 5, {"name": 6}], "nextCursor": "2"}),
            Some("2") => json!({"tools": [misplaced, {"name": "b c"}], "nextCursor": "3"}),
            Some(_) => json!({"tools": [{"name": "a"}, {"name": "d", "novel": true}]}),
        })
    });
    let inspection = upstream.await.connector().inspect().await.unwrap();
    let names: Vec<_> = inspection.tools.iter().map(|tool| &tool.spec.name).collect();
    assert_eq!(names, ["a", "b c", "d"]);
    assert_eq!(inspection.tools[2].spec.rest["novel"], true);
    assert_eq!(inspection.warnings.len(), 4, "{:?}", inspection.warnings);
}

#[tokio::test]
async fn a_tool_that_no_parser_takes_hides_no_other() {
    let upstream = Mock::legacy(|seen| {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        let schemas = [nested(110), nested(500), "1e999".into(), "{}".into()];
        let tools = schemas.map(|schema| format!(r#"{{"name":"a","inputSchema":{schema}}}"#));
        let (id, tools) = (&seen.json["id"], tools.join(","));
        axum::response::Response::new(
            format!(r#"{{"id":{id},"result":{{"tools":[{tools}]}}}}"#).into(),
        )
    });
    let inspection = upstream.await.connector().inspect().await.unwrap();
    assert_eq!(
        (&inspection.tools[0].spec.input_schema, inspection.warnings.len()),
        (&json!({}), 3)
    );
}

#[tokio::test]
async fn pages_that_never_end_are_refused() {
    let upstream = Mock::legacy(|seen| seen.result(json!({"tools": [], "nextCursor": "again"})));
    let failure = upstream.await.connector().inspect().await.unwrap_err();
    assert!(failure.to_string().contains("circle"), "{failure}");
}

#[tokio::test]
async fn a_read_only_hint_counts_only_when_trusted() {
    let tools =
        json!({"tools": [{"name": "a", "annotations": {"readOnlyHint": true}}, {"name": "b"}]});
    let upstream = Mock::legacy(move |seen| seen.result(tools.clone())).await;
    for trust in [false, true] {
        let definition = json!({"kind": "mcp", "url": upstream.url, "trust_read_only_hint": trust});
        let tools = connector(definition).inspect().await.unwrap().tools;
        assert_eq!([tools[0].read_only, tools[1].read_only], [trust, false]);
    }
}

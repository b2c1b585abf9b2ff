//! What goes up, and what comes back.

use serde_json::json;
use tollgate_tool::{Notice, ReplyKind};

use crate::client::{Attentive, arguments, call_by, reason, run, text, tool};
use crate::mock::{Mock, events, legacy_handshake};

#[tokio::test]
async fn a_call_is_one_request_and_both_ways_pass_untouched() {
    let upstream = Mock::legacy(|seen| {
        let result = r#"{"content":[],"novel":1.10}"#;
        axum::response::Response::new(
            format!(r#"{{"result":{result},"id":{}}}"#, seen.json["id"]).into(),
        )
    });
    let upstream = upstream.await;
    let (connector, mut call) = (upstream.connector(), call_by("alice"));
    call.upstream_key = Some("derived".into());
    call.traceparent = Some("00-trace".into());
    call.client.meta.insert("theirs".into(), 1.into());
    let given = r#"{"amount": 1.10, "id": 123456789012345678901234567890}"#;
    for _ in 0..2 {
        let reply = connector.call(&tool("team:pay"), &arguments(given), &call).await.unwrap();
        assert_eq!(reply.members, r#""content":[],"novel":1.10,"#);
    }
    let handshake = ["server/discover", "initialize", "notifications/initialized"];
    assert_eq!(upstream.methods(), [&handshake[..], &["tools/call"; 2]].concat());
    let sent = &upstream.all("tools/call")[0];
    assert!(sent.text.contains(given) && sent.json["params"]["name"] == "team:pay");
    assert_eq!(sent.json["params"]["_meta"], json!({"theirs": 1, "traceparent": "00-trace"}));
    let headers = ["idempotency-key", "traceparent", "mcp-protocol-version"];
    assert_eq!(headers.map(|name| sent.header(name)), ["derived", "00-trace", "2025-06-18"]);
}

#[tokio::test]
async fn a_modern_server_gets_mirrored_headers_and_no_handshake() {
    let upstream = Mock::modern(|seen| seen.says("done")).await;
    let mut query = tool("requête");
    query.spec.input_schema = json!({"properties": {"to": {"properties": {
        "region": {"x-mcp-header": "Region"}, "zone": {"x-mcp-header": "Zone"}}}}});
    let (connector, given) =
        (upstream.connector(), arguments(r#"{"to":{"region":7,"zone":null}}"#));
    for call in [call_by("bob"), Attentive::call().0] {
        connector.call(&query, &given, &call).await.unwrap();
    }
    assert_eq!(upstream.methods(), ["server/discover", "tools/call", "tools/call"]);
    let sent = upstream.all("tools/call");
    let headers = ["mcp-method", "mcp-name", "mcp-param-region", "mcp-param-zone"];
    let expected = ["tools/call", "=?base64?cmVxdcOqdGU=?=", "7", ""];
    assert_eq!(headers.map(|name| sent[0].header(name)), expected);
    let declared =
        |at: usize| &sent[at].json["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"];
    assert_eq!([declared(0), declared(1)], [&json!({}), &json!({"elicitation": {}})]);
}

#[tokio::test]
async fn only_logs_at_the_clients_level_reach_it() {
    let upstream = Mock::legacy(|seen| {
        let log = |level| json!({"method": "notifications/message", "params": {"level": level}});
        let answer = seen.answer(json!({"content": [{"text": "done"}]}));
        events(format!(
            "data: {}\r\n\r\n: hi\n\ndata: {}\n\ndata: {answer}\n\n",
            log("info"),
            log("error")
        ))
    });
    let (upstream, (mut call, heard)) = (upstream.await, Attentive::call());
    call.client.log_level = Some("warning".into());
    let connector = upstream.connector();
    for _ in 0..2 {
        run(&connector, "work", &call).await.unwrap();
    }
    assert_eq!(*heard.0.lock(), vec![Notice::Log(json!({"level": "error"})); 2]);
    assert_eq!(upstream.all("logging/setLevel").len(), 1);
}

#[tokio::test]
async fn a_stream_that_the_server_ends_early_is_resumed_and_not_repeated() {
    let upstream = Mock::legacy(|seen| match seen.method() {
        "GET" => {
            let id = seen.header("last-event-id");
            events(
                format!(r#"data: {{"id":{id},"result":{{"content":[{{"text":"late"}}]}}}}"#)
                    + "\n\n",
            )
        }
        _ => events(format!("id: {}\nretry: 10\ndata:\n\n", seen.json["id"])),
    });
    let upstream = upstream.await;
    assert_eq!(run(&upstream.connector(), "work", &call_by("alice")).await.unwrap(), "late");
    assert_eq!(upstream.all("tools/call").len(), 1);
}

#[tokio::test]
async fn input_required_goes_to_a_client_that_takes_it_and_is_asked_of_others() {
    let upstream = Mock::modern(|seen| match &seen.json["params"]["inputResponses"]["who"] {
        serde_json::Value::Null => seen.result(json!({"resultType": "input_required",
            "requestState": "s", "inputRequests": {"who": {"method": "elicitation/create"}}})),
        who => seen
            .says(&format!("{} {}", who["content"]["name"], seen.json["params"]["requestState"])),
    });
    let upstream = upstream.await;
    let (connector, (mut call, _)) = (upstream.connector(), Attentive::call());
    call.upstream_key = Some("key".into());
    assert_eq!(run(&connector, "greet", &call).await.unwrap(), r#""Alice" "s""#);
    let sent = upstream.all("tools/call");
    assert_ne!(sent[0].header("idempotency-key"), sent[1].header("idempotency-key"));
    let unable = run(&connector, "greet", &call_by("bob")).await.unwrap_err();
    assert_eq!(reason(&unable), "input_unavailable");
    call.client.takes_input_required = true;
    let reply = connector.call(&tool("greet"), &arguments("{}"), &call).await.unwrap();
    assert_eq!(reply.kind, ReplyKind::InputRequired);
}

#[tokio::test]
async fn a_large_result_arrives_whole_as_json_or_as_an_event() {
    let upstream = Mock::legacy(|seen| {
        let answer = seen.answer(json!({"content": [{"text": "é".repeat(1 << 20)}]}));
        match seen.json["params"]["name"] == "event" {
            true => events(format!("data: {answer}\n\n")),
            false => axum::response::Response::new(answer.to_string().into()),
        }
    });
    let connector = upstream.await.connector();
    for name in ["json", "event"] {
        let reply = connector.call(&tool(name), &arguments("{}"), &call_by("alice")).await;
        assert!(text(reply.unwrap()) == "é".repeat(1 << 20));
    }
}

#[tokio::test]
async fn a_redirect_in_the_handshake_is_remembered() {
    let upstream = Mock::http(|seen| match seen.head.uri.path() {
        "/mcp/" => legacy_handshake(seen).unwrap_or_else(|| seen.says("here")),
        _ => axum::response::IntoResponse::into_response(axum::response::Redirect::temporary(
            "/mcp/",
        )),
    });
    let upstream = upstream.await;
    assert_eq!(run(&upstream.connector(), "work", &call_by("alice")).await.unwrap(), "here");
    assert_eq!(upstream.all("tools/call").len(), 1);
}

//! Damaged requests and damaged upstream answers, from seeds, against a running node.

use std::collections::HashMap;
use std::sync::Arc;

use axum::response::IntoResponse;
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tollgate_test_seeds::{mutants, seeds};

use crate::support::client::STATELESS;
use crate::support::upstream::Mock;
use crate::support::{Answer, Client, Node, PATIENCE};

/// An object's members as text, since an id or a result may hold what no `Value` can.
type Members = HashMap<String, Box<RawValue>>;

async fn tenant(node: &Node, upstream: &Mock) -> Client {
    node.put("/v1/accounts/acme", json!({})).await;
    let connector = json!({"kind": "mcp", "url": upstream.url, "timeout_seconds": 2});
    node.put("/v1/accounts/acme/connectors/up", connector).await;
    let rates = json!({"per_minute": 1_000_000_000, "initialize_per_minute": 1_000_000_000});
    let gateway = json!({"capabilities": ["up", "file"], "rate_limit": rates});
    node.tenant("acme", 1_000_000_000, gateway).await
}

async fn assert_unharmed(node: &Node) -> i64 {
    assert!(!node.log().contains("panicked"));
    node.settled("acme").await
}

/// The status, and the responses in the body, each of which must be well formed.
async fn responses(client: &Client, body: Vec<u8>) -> (u16, Vec<Members>) {
    let response = client.request(Method::POST, &client.url).body(body).send().await.unwrap();
    let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
    let texts = match text.chars().next() {
        Some('[') => serde_json::from_str::<Vec<&RawValue>>(&text).unwrap(),
        Some('{') => vec![serde_json::from_str(&text).unwrap()],
        _ => {
            let events = text.split(['\r', '\n']).filter_map(|line| line.strip_prefix("data: "));
            events.map(|data| serde_json::from_str(data).expect(&text)).collect()
        }
    };
    let mut messages: Vec<Members> =
        texts.iter().map(|message| serde_json::from_str(message.get()).unwrap()).collect();
    messages.retain(|message| !message.contains_key("method"));
    for message in &messages {
        assert!(message.contains_key("result") != message.contains_key("error"), "{text}");
    }
    (status, messages)
}

#[tokio::test]
async fn a_mutated_message_gets_json_rpc_and_only_a_call_that_ran_is_charged() {
    let (node, upstream) = (Node::start().await, Mock::paying(|seen| seen.says("paid")).await);
    let client = tenant(&node, &upstream).await;
    let message = |id: u8, method, params| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    let meta = json!({"progressToken": "p", "dev.tollgate/run": "r", "traceparent": "00-1-2-01"});
    let call =
        message(1, "tools/call", json!({"name": "up_pay", "arguments": {"a": [1]}, "_meta": meta}));
    let plain = message(2, "tools/call", json!({"name": "up_pay", "arguments": {"a": "b"}}));
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {"roots": {}}, "clientInfo": {}});
    let samples = [
        json!([plain, message(3, "tools/list", json!({"cursor": null}))]),
        call,
        plain,
        message(4, "initialize", hello),
        message(5, "resources/read", json!({"uri": "file://uploads/default/a%20b"})),
        message(6, "logging/setLevel", json!({"level": "info"})),
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 9}}),
        json!({"jsonrpc": "2.0", "id": "7.1", "error": {"code": 1, "message": "no"}}),
    ];
    for mutant in mutants(600, &samples.map(|sample| sample.to_string())) {
        let (status, answers) = responses(&client, mutant.bytes.clone()).await;
        assert!([200, 202, 400].contains(&status), "{status}");
        assert_eq!(status == 202, answers.is_empty());
        if serde_json::from_slice::<&RawValue>(&mutant.bytes).is_err() {
            assert!(status == 400 || mutant.text().starts_with('\u{feff}'));
        }
    }
    assert_eq!(assert_unharmed(&node).await, upstream.all("tools/call").len() as i64);
}

#[tokio::test]
async fn a_mutated_answer_or_event_stream_gives_one_billed_response_and_no_second_call() {
    let script = Arc::new(Mutex::new(Vec::<u8>::new()));
    let answer = script.clone();
    let upstream = Mock::paying(move |seen| {
        let script = answer.lock().clone();
        let kind = if script.starts_with(b"{") { "application/json" } else { "text/event-stream" };
        let parts: Vec<_> = script.split(|byte| *byte == b'@').collect();
        let id = seen.json["id"].to_string();
        ([("content-type", kind)], parts.join(id.as_bytes())).into_response()
    });
    let (upstream, node) = (upstream.await, Node::start().await);
    let client = tenant(&node, &upstream).await;
    let result = r#"{"jsonrpc":"2.0","id":"@","result":{"content":[{"type":"text","text":"a"}],
        "isError":false,"resultType":"complete","_meta":{"dev.tollgate/call":{"cost":0},"b":1.10}}}"#;
    let error = r#"{"jsonrpc":"2.0","id":"@","error":{"code":-32000,"message":"a","data":[1]}}"#;
    let progress =
        r#"{"method":"notifications/progress","params":{"progressToken":@,"progress":1}}"#;
    let lines = result.replace('\n', "\ndata: ");
    let stream = format!(": a\r\n\r\nevent: message\ndata: {progress}\n\ndata: {lines}\n\n");
    let params = json!({"name": "up_pay", "_meta": {"progressToken": 1}});
    let (call, mut results) = (client.message("tools/call", params).to_string(), 0);
    for mutant in mutants(600, &[result, error, &stream]) {
        script.lock().clone_from(&mutant.bytes);
        let (status, answers) = responses(&client, call.clone().into()).await;
        assert_eq!((status, answers.len()), (200, 1));
        let member = |object: &RawValue, name: &str| {
            serde_json::from_str::<Members>(object.get()).unwrap().remove(name).expect(name)
        };
        let bill = match answers[0].get("result") {
            Some(result) => member(&member(result, "_meta"), "dev.tollgate/call"),
            None => member(&answers[0]["error"], "data"),
        };
        assert_eq!(member(&bill, "cost").get(), "1");
        results += usize::from(answers[0].contains_key("result"));
    }
    assert_eq!(upstream.all("tools/call").len(), seeds(600).count());
    assert!(results > 0 && assert_unharmed(&node).await == seeds(600).count() as i64);
}

#[tokio::test]
async fn a_mutated_path_or_header_is_no_server_error_and_a_range_is_the_files_own_bytes() {
    const FILE: &str = "0123456789";
    let (node, upstream) = (Node::start().await, Mock::paying(|seen| seen.says("paid")).await);
    let client = tenant(&node, &upstream).await;
    let write = json!({"path": "/mnt/user-data/outputs/a", "content": FILE});
    assert_eq!(client.call("file_write", write).await.result()["isError"], false);
    let listed = Answer::of(client.request(Method::GET, &node.url("/api/outputs/default"))).await;
    let token =
        listed.json()["files"][0]["url"].as_str().unwrap().split_once('?').unwrap().1.to_owned();
    let session = client.revision("2025-11-25").initialize(json!({})).await;
    let session = session.request(Method::POST, &client.url).build().unwrap();
    let session = session.headers()["mcp-session-id"].to_str().unwrap();
    let call =
        client.revision(STATELESS).message("tools/call", json!({"name": "up_pay"})).to_string();
    let heads = [
        "GET /files/default/a?view HTTP/1.1\r\nrange: bytes=2-5".into(),
        "GET /files/default/a HTTP/1.1\r\nrange: bytes=-3\r\nx-user-email: a@b.test".into(),
        format!("GET /files/default/a?{token} HTTP/1.1\r\nrange: bytes=4-"),
        format!("POST /mcp/acme/main HTTP/1.1\r\nmcp-session-id: {session}\r\nx-chat-id: Chat"),
        format!(
            "POST /mcp HTTP/1.1\r\nmcp-protocol-version: {STATELESS}\r\nmcp-method: tools/call\r\n\
             mcp-name: =?base64?dXBfcGF5?=\r\naccept: application/json;q=0.9, */*;q=0\r\nx-run-id: r\r\n\
             idempotency-key: \"k\"\r\nforwarded: for=\"[::1]:1\"\r\n\
             traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
        ),
    ];
    let tail = format!(
        "\r\nhost: localhost\r\nx-api-key: {}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{call}",
        client.key,
        call.len()
    );
    let mut parts = 0;
    for mutant in mutants(600, &heads) {
        let mut connection = tokio::net::TcpStream::connect(node.address()).await.unwrap();
        connection.write_all(&[&mutant.bytes, tail.as_bytes()].concat()).await.unwrap();
        let mut reply = Vec::new();
        // A refused head may be followed by a reset.
        let _ = tokio::time::timeout(PATIENCE, connection.read_to_end(&mut reply)).await.unwrap();
        let reply = String::from_utf8_lossy(&reply);
        assert!(reply.starts_with("HTTP/1.") && &reply[9..10] < "5", "{reply}");
        if &reply[9..12] == "206" {
            let range = reply.split_once("content-range: bytes ").unwrap().1;
            let ends: Vec<usize> = range.split(['-', '/']).take(2).flat_map(str::parse).collect();
            assert_eq!(reply.split_once("\r\n\r\n").unwrap().1, &FILE[ends[0]..=ends[1]]);
            parts += 1;
        }
    }
    assert!(parts > 0);
    assert_unharmed(&node).await;
}

//! MCP over Streamable HTTP, in all four revisions.

use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::client::{REVISIONS, STATELESS};
use crate::support::{Answer, Client, Node};

async fn start() -> (Node, Client) {
    let node = Node::start().await;
    let client = node.tenant("acme", 1000, json!({})).await;
    (node, client)
}

#[tokio::test]
async fn every_revision_lists_and_calls_tools() {
    let (_node, client) = start().await;
    for revision in REVISIONS {
        let mut client = client.revision(revision);
        if revision == STATELESS {
            assert_eq!(
                client.rpc("server/discover", json!({})).await.result()["supportedVersions"]
                    .as_array()
                    .unwrap()
                    .len(),
                4
            );
        } else {
            client = client.initialize(json!({})).await;
            assert_eq!(client.notify("notifications/initialized", json!({})).await.status, 202);
            assert_eq!(client.rpc("ping", json!({})).await.result(), &json!({}));
        }
        assert!(client.tool_names().await.starts_with(&["bash_tool".into()]));
        for (method, field) in [("prompts/list", "prompts"), ("resources/list", "resources")] {
            assert_eq!(client.rpc(method, json!({})).await.result()[field], json!([]));
        }
        client.rpc("resources/templates/list", json!({})).await.result();
        let answer = client.with("x-chat-id", "my-session").bash("echo Hello from sandbox").await;
        assert_eq!(
            answer.result()["content"],
            json!([{"type": "text", "text": "Hello from sandbox\n"}])
        );
        assert_eq!(
            (&answer.result()["isError"], &answer.bill()["cost"]),
            (&json!(false), &json!(1))
        );
        let status = if revision == STATELESS { 404 } else { 200 };
        client.rpc("tools/sharpen", json!({})).await.refusal(status, -32601);
    }
}

#[tokio::test]
async fn an_unknown_revision_is_offered_ours() {
    let (_node, client) = start().await;
    let hello = client
        .rpc("initialize", json!({"protocolVersion": "2024-11-05", "capabilities": {}}))
        .await;
    assert_eq!(hello.result()["protocolVersion"], "2025-11-25");
    let answer =
        client.with("mcp-protocol-version", "1999-01-01").rpc("tools/list", json!({})).await;
    answer.refusal(400, -32022);
    assert_eq!(answer.error()["data"]["requested"], "1999-01-01");
    assert_eq!(answer.error()["data"]["supported"][0], STATELESS);
}

#[tokio::test]
async fn the_reply_has_a_type_that_accept_allows() {
    let (_node, client) = start().await;
    let (json, events) = ("application/json", "text/event-stream");
    for (accept, of_bash, of_list) in [
        (json, json, json),
        (events, events, events),
        ("application/json, text/event-stream", events, json),
        ("*/*", events, json),
        ("", events, json),
    ] {
        let client = client.with("accept", accept);
        let ran = client.bash("echo hi").await;
        assert_eq!((ran.header("content-type"), ran.text()), (of_bash, "hi\n"), "{accept}");
        assert_eq!(
            client.rpc("tools/list", json!({})).await.header("content-type"),
            of_list,
            "{accept}"
        );
    }
    client.with("accept", "text/html").bash("true").await.problem(406);
}

#[tokio::test]
async fn ids_come_back_exactly_as_sent() {
    let (_node, client) = start().await;
    for id in [r#""1""#, "0", "-7", "123456789012345678901234567890", "1.50", r#""\u00e9""#] {
        let body = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#);
        let answer = Answer::of(client.request(Method::POST, &client.url).body(body)).await;
        assert_eq!(answer.body, format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#));
    }
}

#[tokio::test]
async fn absent_or_null_arguments_are_an_empty_object() {
    let (_node, client) = start().await;
    for params in [json!({"name": "view"}), json!({"name": "view", "arguments": null})] {
        assert!(client.rpc("tools/call", params).await.refusal(200, -32602).contains("path"));
    }
}

#[tokio::test]
async fn a_session_id_outlives_a_restart_and_serves_only_its_caller() {
    let (mut node, client) = start().await;
    let hello = client
        .rpc("initialize", json!({"protocolVersion": "2025-03-26", "capabilities": {}}))
        .await;
    let session = hello.header("mcp-session-id");
    node.restart().await;
    assert_eq!(client.with("mcp-session-id", session).bash("echo hi").await.text(), "hi\n");

    let bob = node.key("acme", json!({"subject": "bob"})).await;
    bob.with("mcp-session-id", session).bash("true").await.problem(404);
    client.with("mcp-session-id", "made-up").bash("true").await.problem(404);
    assert_eq!(client.with("mcp-session-id", "").bash("echo hi").await.text(), "hi\n");
    assert_eq!(
        client.revision(STATELESS).with("mcp-session-id", "ignored").bash("echo hi").await.text(),
        "hi\n"
    );
}

#[tokio::test]
async fn each_member_of_a_batch_is_checked_and_charged() {
    let node = Node::start().await;
    let client = node.tenant("acme", 2, json!({})).await.with("accept", "application/json");
    let call = |name| {
        client.message("tools/call", json!({"name": name, "arguments": {"command": "true"}}))
    };
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let batch = json!([
        call("bash_tool"),
        notification,
        call("nothing"),
        call("bash_tool"),
        call("bash_tool"),
        7
    ]);

    client.revision("2025-06-18").send(&batch).await.refusal(400, -32600);
    assert_eq!(client.send(&json!([notification])).await.status, 202);
    client.send(&json!([])).await.refusal(400, -32600);

    let answer = client.send(&batch).await;
    let mut codes: Vec<_> = answer
        .json()
        .as_array()
        .unwrap()
        .iter()
        .map(|member| member["error"]["code"].as_i64())
        .collect();
    codes.sort();
    assert_eq!(codes, [None, None, Some(-32602), Some(-32600), Some(-32600)]);
    assert_eq!(node.settled("acme").await, 2);
}

#[tokio::test]
async fn a_stateless_request_must_agree_with_its_headers() {
    let (node, client) = start().await;
    let client = client.revision(STATELESS);
    let older = client.with("mcp-protocol-version", "2025-11-25").bash("true").await;
    let message = older.refusal(400, -32020);
    assert!(message.contains("2025-11-25") && message.contains(STATELESS), "{message}");
    client.with("mcp-name", "view").bash("true").await.refusal(400, -32020);
    client.with("mcp-method", "tools/list").bash("true").await.refusal(400, -32020);
    client
        .with_meta("io.modelcontextprotocol/clientCapabilities", Value::Null)
        .bash("true")
        .await
        .refusal(400, -32602);
    for removed in ["initialize", "ping", "logging/setLevel"] {
        client.rpc(removed, json!({})).await.refusal(404, -32601);
    }
    Answer::of(client.request(Method::GET, &client.url)).await.problem(405);
    assert_eq!(node.settled("acme").await, 0);
    assert_eq!(
        client.with("mcp-name", "=?base64?YmFzaF90b29s?=").bash("echo hi").await.text(),
        "hi\n"
    );
}

#[tokio::test]
async fn a_foreign_origin_or_host_is_forbidden() {
    let (node, client) = start().await;
    let app = "https://app.example.com";
    client.with("origin", app).bash("true").await.problem(403);
    client.without("authorization").with("origin", app).bash("true").await.problem(403);
    client.with("host", "rebound.example.com").bash("true").await.problem(403);
    assert_eq!(
        client.with("origin", &node.url("")).with("host", "localhost").bash("echo hi").await.text(),
        "hi\n"
    );

    node.patch("/v1/accounts/acme/gateways/main", json!({"allowed_origins": [app]})).await;
    assert_eq!(
        client.with("origin", app).bash("true").await.header("access-control-allow-origin"),
        app
    );
    let browser =
        Client::new("").with("origin", app).with("access-control-request-headers", "authorization");
    let preflight = Answer::of(browser.request(Method::OPTIONS, &node.url("/mcp/acme/main"))).await;
    assert_eq!(
        (preflight.status, preflight.header("access-control-allow-headers")),
        (204, "authorization")
    );
}

#[tokio::test]
async fn listeners_hear_of_a_new_tool_list_until_their_key_is_revoked() {
    let (node, client) = start().await;
    let mut older = client.revision("2025-11-25").initialize(json!({})).await.listen().await;
    let mut newer = client
        .revision(STATELESS)
        .stream("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}))
        .await;
    let acknowledged = newer.next().await.unwrap();
    assert_eq!(acknowledged["params"]["notifications"], json!({"toolsListChanged": true}));

    node.patch("/v1/accounts/acme/gateways/main", json!({"capabilities": ["http"]})).await;
    assert_eq!(older.next().await.unwrap()["method"], "notifications/tools/list_changed");
    let changed = newer.next().await.unwrap();
    assert_eq!(changed["method"], "notifications/tools/list_changed");
    assert_eq!(
        changed["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"],
        newer.request["id"]
    );

    let keys = node.get("/v1/accounts/acme/gateways/main/keys").await;
    node.delete(&format!(
        "/v1/accounts/acme/gateways/main/keys/{}",
        keys["items"][0]["id"].as_str().unwrap()
    ))
    .await;
    assert_eq!(older.next().await, None);
    assert_eq!(newer.response().await["result"]["resultType"], "complete");
}

#[tokio::test]
async fn one_connection_takes_a_request_that_waits_to_continue_and_then_two_at_once() {
    let (node, client) = start().await;
    let request = |word: &str, header: &str| {
        let arguments = json!({"command": format!("echo {word}")});
        let params = json!({"name": "bash_tool", "arguments": arguments});
        let body = client.message("tools/call", params).to_string();
        let head = format!(
            "POST /mcp HTTP/1.1\r\nhost: localhost\r\nx-api-key: {}\r\naccept: application/json\r\n\
             {header}\r\ncontent-length: {}\r\n\r\n",
            client.key,
            body.len()
        );
        [head, body]
    };
    let mut connection = tokio::net::TcpStream::connect(node.address()).await.unwrap();
    let [head, body] = request("first", "expect: 100-continue");
    connection.write_all(head.as_bytes()).await.unwrap();
    let mut go_on = [0; 25];
    connection.read_exact(&mut go_on).await.unwrap();
    assert_eq!(&go_on, b"HTTP/1.1 100 Continue\r\n\r\n");

    let rest = [request("second", "connection: keep-alive"), request("third", "connection: close")];
    connection.write_all((body + &rest.concat().concat()).as_bytes()).await.unwrap();
    let mut replies = String::new();
    connection.read_to_string(&mut replies).await.unwrap();
    let said = replies.split(r#""text":""#).skip(1).flat_map(|text| text.split('\\').next());
    assert_eq!(Vec::from_iter(said), ["first", "second", "third"], "{replies}");
}

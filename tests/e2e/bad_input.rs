//! Bad requests get a quick error that names the cause, and cost nothing.

use reqwest::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Answer, Node};

#[tokio::test]
async fn a_malformed_message_is_a_400_that_says_why() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let send = async |body: &[u8]| {
        Answer::of(client.request(Method::POST, &client.url).body(body.to_vec())).await
    };
    for (body, code, cause) in [
        (&b""[..], -32700, "EOF"),
        (br#"{"jsonrpc":"2.0","id":1,"method":"ping""#, -32700, "line 1"),
        (b"{\"method\":\"\xff\"}", -32700, "UTF-8"),
        (b"7", -32600, "JSON-RPC"),
        (br#"{"id":1,"method":"ping"}"#, -32600, "jsonrpc"),
        (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, -32600, "id"),
        (br#"{"jsonrpc":"2.0","id":1,"method":7}"#, -32600, "method"),
        (br#"{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/list"}"#, -32600, "duplicate"),
    ] {
        let answer = send(body).await;
        assert!(answer.refusal(400, code).contains(cause), "{answer:?}");
    }
    assert_eq!(
        send("\u{feff}{\"jsonrpc\":\"2.0\",\r\n\"id\":1,\"method\":\"ping\"}\r\n".as_bytes())
            .await
            .result(),
        &json!({})
    );
    Answer::of(client.request(Method::PUT, &client.url)).await.problem(405);
    Answer::of(client.request(Method::GET, &node.url("/nowhere"))).await.problem(404);
}

#[tokio::test]
async fn arguments_that_nest_too_deep_or_say_two_things_are_refused() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let deep =
        format!(r#"{{"command":"true","x":{}{}}}"#, "[".repeat(200_000), "]".repeat(200_000));
    for (arguments, cause) in [
        (deep.as_str(), "limit of 64"),
        (r#"{"command":"true","command":"false"}"#, "twice"),
        ("[]", "object"),
    ] {
        let body = format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"bash_tool","arguments":{arguments}}}}}"#
        );
        let answer = Answer::of(client.request(Method::POST, &client.url).body(body)).await;
        assert!(answer.refusal(200, -32602).contains(cause), "{answer:?}");
    }
    assert!(
        client
            .with("x-chat-id", &"x".repeat(257))
            .bash("true")
            .await
            .problem(400)
            .contains("256 bytes")
    );
    assert!(
        client
            .with("x-run-id", &"x".repeat(257))
            .bash("true")
            .await
            .refusal(200, -32602)
            .contains("256 bytes")
    );
    assert_eq!(node.settled("acme").await, 0);
}

#[tokio::test]
async fn a_command_of_megabytes_runs() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    assert_eq!(
        client.bash(&format!("wc -c <<END\n{}\nEND", "x".repeat(3_000_000))).await.text(),
        "3000001\n"
    );
}

#[tokio::test]
async fn an_oversized_slow_or_silent_client_is_told_and_dropped() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let head = |length: usize| {
        format!(
            "POST /mcp HTTP/1.1\r\nhost: localhost\r\nx-api-key: {}\r\ncontent-length: {length}\r\n\r\n",
            client.key
        )
    };
    let send = async |text: String| {
        let mut connection = TcpStream::connect(node.address()).await.unwrap();
        connection.write_all(text.as_bytes()).await.unwrap();
        let mut reply = String::new();
        connection.read_to_string(&mut reply).await.unwrap();
        reply
    };
    let (oversized, stalled_body, stalled_head, silent, served) = tokio::join!(
        send(head(1 << 30)),
        send(head(100) + "{"),
        send("POST /mcp HTT".into()),
        send(String::new()),
        client.bash("echo hi")
    );
    assert!(oversized.starts_with("HTTP/1.1 413") && oversized.contains("32 MiB"), "{oversized}");
    assert!(
        stalled_body.starts_with("HTTP/1.1 408") && stalled_body.contains("body stalled"),
        "{stalled_body}"
    );
    for reply in [stalled_head, silent] {
        assert!(
            reply.starts_with("HTTP/1.1 408") && reply.contains("application/problem+json"),
            "{reply}"
        );
    }
    assert_eq!(served.text(), "hi\n");
}

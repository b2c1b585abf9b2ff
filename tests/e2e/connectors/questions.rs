//! An upstream's questions for the client, in each pairing of the protocol's two eras.

use serde_json::{Value, json};

use super::{CONFORMANCE_SERVER, connect, mcp, sdk_server, serve};
use crate::support::client::STATELESS;
use crate::support::{Answer, Client, Node, eventually};

/// Asks a modern upstream's way, in two rounds.
const TWO_ROUNDS: &str = "up_test_input_required_result_multi_round";

fn accepted() -> Value {
    json!({"action": "accept", "content": {"name": "Alice"}})
}

fn modern(client: &Client) -> Client {
    let capabilities = json!({"elicitation": {}});
    client.revision(STATELESS).with_meta("io.modelcontextprotocol/clientCapabilities", capabilities)
}

/// The parameters that continue an `input_required` result.
fn continuation(mut params: Value, asked: &Answer) -> Value {
    let questions = asked.result()["inputRequests"].as_object().unwrap();
    params["inputResponses"] = questions.keys().map(|id| (id.clone(), accepted())).collect();
    params["requestState"] = asked.result()["requestState"].clone();
    params
}

/// Answers every question as an older client does, and gives their number and the result.
async fn answer_on_the_stream(client: &Client, method: &str, name: &str) -> (usize, Value) {
    let session = client.revision("2025-11-25").initialize(json!({"elicitation": {}})).await;
    let (mut stream, mut asked) = (session.stream(method, json!({"name": name})).await, 0);
    loop {
        let message = stream.next().await.unwrap();
        if message["method"] != "elicitation/create" {
            return (asked, message["result"].clone());
        }
        session.send(&json!({"jsonrpc": "2.0", "id": message["id"], "result": accepted()})).await;
        asked += 1;
    }
}

#[tokio::test]
async fn an_older_client_answers_an_older_upstream() {
    let ((_server, url), node) = (sdk_server().await, Node::start().await);
    let client = connect(&node, mcp(&url)).await;
    let (asked, result) = answer_on_the_stream(&client, "tools/call", "up_greet").await;
    assert_eq!((asked, &result["content"][0]["text"]), (1, &json!("hello Alice")));
    // The upstream is told that this one cannot be asked.
    assert_eq!(client.call("up_greet", json!({})).await.result()["isError"], true);
}

#[tokio::test]
async fn an_older_client_answers_a_modern_upstream_within_one_call() {
    let ((_server, url), node) = (serve(CONFORMANCE_SERVER, "").await, Node::start().await);
    let client = connect(&node, mcp(&url)).await;
    let (asked, result) = answer_on_the_stream(&client, "tools/call", TWO_ROUNDS).await;
    assert!(asked == 2 && result["content"][0]["text"].as_str().unwrap().contains("Alice"));
    assert_eq!(node.settled("acme").await, 1);
    let prompt =
        answer_on_the_stream(&client, "prompts/get", "up_test_input_required_result_prompt");
    assert_eq!(prompt.await.1["messages"][0]["role"], "user");
    assert_eq!(
        client.call(TWO_ROUNDS, json!({})).await.error()["data"]["reason"],
        "input_unavailable"
    );
}

#[tokio::test]
async fn a_modern_client_answers_a_modern_upstream_and_only_the_last_round_uses_its_key_up() {
    let ((_server, url), node) = (serve(CONFORMANCE_SERVER, "").await, Node::start().await);
    let client = modern(&connect(&node, mcp(&url)).await).with("idempotency-key", "k");
    let params = json!({"name": TWO_ROUNDS});
    let first = client.rpc("tools/call", params.clone()).await;
    let second = client.rpc("tools/call", continuation(params.clone(), &first)).await;
    let last = client.rpc("tools/call", continuation(params.clone(), &second)).await;
    assert!(last.text().contains("step2"));
    assert_eq!(client.rpc("tools/call", params).await.result(), last.result());
    assert_eq!(node.settled("acme").await, 3);
}

#[tokio::test]
async fn a_modern_client_answers_an_older_upstream_within_one_call_that_is_its_own() {
    let ((_server, url), node) = (sdk_server().await, Node::start().await);
    let alice = modern(&connect(&node, mcp(&url)).await);
    let bob = modern(&node.key("acme", json!({"subject": "bob"})).await);
    let params = json!({"name": "up_greet"});
    // Under a progress token the question ends a stream, and otherwise it is a JSON reply.
    for alice in [alice.clone(), alice.with_meta("progressToken", json!(1))] {
        let asked = alice.rpc("tools/call", params.clone()).await;
        let answers = continuation(params.clone(), &asked);
        bob.rpc("tools/call", answers.clone()).await.refusal(200, -32602);

        let unanswered = json!({"name": "up_greet", "requestState": answers["requestState"]});
        let again = alice.rpc("tools/call", unanswered).await;
        assert_eq!(again.result()["inputRequests"], asked.result()["inputRequests"]);

        assert_eq!(alice.rpc("tools/call", answers.clone()).await.text(), "hello Alice");
        alice.rpc("tools/call", answers).await.refusal(200, -32602);
    }
    assert_eq!((node.settled("acme").await, node.calls("acme").await.len()), (2, 2));
}

#[tokio::test]
async fn a_modern_client_that_answers_and_then_leaves_cancels_the_call() {
    let ((_server, url), node) = (sdk_server().await, Node::start().await);
    let client = modern(&connect(&node, mcp(&url)).await);
    let params = json!({"name": "up_greet", "arguments": {"linger": true}});
    let asked = client.rpc("tools/call", params.clone()).await;
    let counts = async |tool| {
        let once = async || (client.call(tool, json!({})).await.text() == "1").then_some(());
        eventually(tool, once).await;
    };
    tokio::select! {
        answer = client.rpc("tools/call", continuation(params, &asked)) => panic!("{answer:?}"),
        () = counts("up_lingered") => {}
    }
    counts("up_cancelled").await;
}

#[tokio::test]
async fn a_question_that_nobody_answers_ends_with_the_request_timeout() {
    let node = crate::support::node::Launch::new().args(["--request-timeout", "3s"]).start().await;
    let (_server, url) = sdk_server().await;
    let (client, params) = (modern(&connect(&node, mcp(&url)).await), json!({"name": "up_greet"}));
    let asked = client.rpc("tools/call", params.clone()).await;
    assert_eq!(node.settled("acme").await, 1);
    client.rpc("tools/call", continuation(params, &asked)).await.problem(504);
}

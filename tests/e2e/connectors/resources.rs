//! Resources, prompts and completions, and news of changes to them.

use serde_json::{Value, json};

use super::{CONFORMANCE_SERVER, connect, mcp, sdk_server, serve};
use crate::support::Node;
use crate::support::client::{REVISIONS, STATELESS, Stream};

async fn next_of(news: &mut Stream, method: &str) -> Value {
    loop {
        let message = news.next().await.unwrap();
        if message["method"] == method {
            return message["params"].clone();
        }
    }
}

#[tokio::test]
async fn requests_find_their_upstream_in_every_revision_and_cost_nothing() {
    let (older, newer) = (sdk_server().await, serve(CONFORMANCE_SERVER, "").await);
    let node = Node::start().await;
    let client = connect(&node, mcp(&older.1)).await;
    node.put("/v1/accounts/acme/connectors/new-er", mcp(&newer.1)).await;
    node.patch("/v1/accounts/acme/gateways/main", json!({"capabilities": ["up", "new-er"]})).await;
    for client in REVISIONS.map(|revision| client.revision(revision)) {
        let listed = client.rpc("resources/list", json!({})).await.result().to_string();
        assert!(listed.contains("note://one") && listed.contains("test://static-text"), "{listed}");
        for (uri, text) in [("note://one", "a note"), ("test://template/7/data", "data for 7")] {
            let read = client.rpc("resources/read", json!({"uri": uri})).await;
            assert_eq!(read.result()["contents"][0]["text"], text);
        }
        let unknown = client.rpc("resources/read", json!({"uri": "other://thing"})).await;
        assert_eq!(unknown.error()["data"]["uri"], "other://thing");

        let name = "new_er_test_prompt_with_arguments";
        assert!(client.rpc("prompts/list", json!({})).await.body.contains(name));
        let asked = json!({"name": name, "arguments": {"arg1": "a", "arg2": "b"}});
        let prompt = client.rpc("prompts/get", asked).await;
        assert_eq!(prompt.result()["messages"][0]["content"]["text"], "a b");
        client.rpc("prompts/get", json!({"name": "nothing"})).await.refusal(200, -32602);

        let begun = json!({"ref": {"type": "ref/prompt", "name": name}, "argument": {"name": "arg1", "value": "o"}});
        let completed = client.rpc("completion/complete", begun).await;
        assert_eq!(completed.result()["completion"]["values"], json!(["one"]));
    }
    assert_eq!(node.settled("acme").await, 0);
}

/// The upstream reports an update only within the session that subscribed, so the subscription
/// and the calls must share one.
#[tokio::test]
async fn a_subscriber_hears_what_its_own_calls_change() {
    let ((_server, url), node) = (sdk_server().await, Node::start().await);
    let client = connect(&node, mcp(&url)).await;
    let note = json!({"uri": "note://one"});

    let older = client.revision("2025-11-25").initialize(json!({"elicitation": {}})).await;
    let mut news = older.listen().await;
    older.rpc("resources/subscribe", note.clone()).await.result();
    older.call("up_touch", json!({})).await.result();
    assert_eq!(next_of(&mut news, "notifications/resources/updated").await, note);

    let capabilities = "io.modelcontextprotocol/clientCapabilities";
    let newer = client.revision(STATELESS).with_meta(capabilities, json!({"roots": {}}));
    let wanted = json!({"notifications": {"resourceSubscriptions": [note["uri"]]}});
    let mut news = newer.stream("subscriptions/listen", wanted).await;
    assert_eq!(news.next().await.unwrap()["method"], "notifications/subscriptions/acknowledged");
    newer.call("up_touch", json!({})).await.result();
    assert_eq!(news.next().await.unwrap()["params"]["uri"], note["uri"]);
}

#[tokio::test]
async fn new_tools_and_prompts_are_announced_and_usable() {
    let ((_server, url), node) = (serve(CONFORMANCE_SERVER, "").await, Node::start().await);
    let client = connect(&node, mcp(&url)).await.revision(STATELESS);
    let wanted = json!({"notifications": {"toolsListChanged": true, "promptsListChanged": true}});
    let mut news = client.stream("subscriptions/listen", wanted).await;
    let mut older = client.revision("2025-11-25").listen().await;
    client.call("up_test_trigger_tool_change", json!({})).await.result();
    for news in [&mut news, &mut older] {
        next_of(news, "notifications/tools/list_changed").await;
    }
    assert_eq!(client.call("up_added_1", json!({})).await.text(), "plain");
    client.call("up_test_trigger_prompt_change", json!({})).await.result();
    next_of(&mut news, "notifications/prompts/list_changed").await;
    client.rpc("prompts/get", json!({"name": "up_added_2"})).await.result();
}

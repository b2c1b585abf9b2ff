//! The `discovery` and `unified` presentations.

use serde_json::json;

use crate::support::{Client, Node};

#[tokio::test]
async fn discovery_finds_describes_and_runs_a_tool() {
    let node = Node::start().await;
    let policy = json!({"default": "allow", "rules": [{"tool": "bash_tool", "when": "args.command == 'no'", "effect": "deny"}]});
    let gateway = json!({"presentation": "discovery", "autonomy": policy, "prices": {"bash_tool": {"per_call": 7}}, "rate_limit": {"per_minute": 9}});
    let client = node.tenant("acme", 100, gateway).await;
    assert_eq!(client.tool_names().await, ["discover_tools", "get_tool_schema", "execute_tool"]);
    let found =
        client.call("discover_tools", json!({"query": "run a bash command", "limit": 1})).await;
    assert_eq!(found.result()["structuredContent"]["tools"].as_array().unwrap().len(), 1);
    assert_eq!(found.result()["structuredContent"]["tools"][0]["name"], "bash_tool");
    let described = client.call("get_tool_schema", json!({"name": "bash_tool"})).await;
    assert_eq!(
        described.result()["structuredContent"]["inputSchema"]["required"],
        json!(["command"])
    );

    let execute = async |name: &str, arguments| {
        client.call("execute_tool", json!({"name": name, "arguments": arguments})).await
    };
    assert_eq!(execute("bash_tool", json!({"command": "echo hi"})).await.text(), "hi\n");
    assert_eq!(
        execute("bash_tool", json!({"command": "no"})).await.error()["data"]["reason"],
        "policy_denied"
    );
    assert!(execute("bash_tool", json!({})).await.refusal(200, -32602).contains("command"));
    execute("execute_tool", json!({"name": "bash_tool"})).await.refusal(200, -32600);
    assert_eq!(
        execute("nothing", json!({})).await.refusal(200, -32602),
        "Invalid tool name: nothing"
    );
    assert_eq!(client.bash("true").await.refusal(200, -32602), "Invalid tool name: bash_tool");
    client.bash("true").await.refusal(200, -32029);
    assert_eq!(node.settled("acme").await, 7);
}

#[tokio::test]
async fn unified_searches_only_what_its_caller_may_see() {
    let node = Node::start().await;
    let gateway =
        json!({"presentation": "unified", "anonymous": true, "capabilities": ["computer", "http"]});
    let client = node.tenant("acme", 100, gateway).await;
    let stranger = Client::new(&node.url("/mcp/acme/main"));
    assert_eq!(client.tool_names().await, ["unified_tool"]);
    let request = json!({"request": "run a bash command, or send an http request"});
    let found = client.call("unified_tool", request.clone()).await;
    assert!(found.text().contains("bash_tool") && found.text().contains("inputSchema"));
    let found = stranger.call("unified_tool", request).await;
    assert!(found.text().contains("http_request") && !found.text().contains("bash_tool"));

    let run = json!({"name": "bash_tool", "arguments": {"command": "echo hi"}});
    assert_eq!(client.call("unified_tool", run.clone()).await.text(), "hi\n");
    assert_eq!(
        stranger.call("unified_tool", run).await.refusal(200, -32602),
        "Invalid tool name: bash_tool"
    );
    client.call("unified_tool", json!({"name": "unified_tool"})).await.refusal(200, -32600);
    client.call("unified_tool", json!({})).await.refusal(200, -32602);
}

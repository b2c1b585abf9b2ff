//! The real Claude Code, and other agents, against a scripted model on loopback.

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::support::node::Launch;
use crate::support::upstream::{Mock, Seen, events, hanging, status};
use crate::support::{Client, Node, Sleeper, tool};

const CREDENTIAL: &str = "the-models-real-key";
const GATEWAY: &str = "/v1/accounts/acme/gateways/main";
/// Asks the model as an agent would, with a key of its own choosing.
const ASK: &str =
    "ask() { curl -sSN -H 'x-api-key: mine' -d '{}' \"$ANTHROPIC_BASE_URL${1:-/v1/messages}\"; }";

fn sse(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()))
        .collect()
}

/// The start of an answer to 100 tokens of input.
fn opening(block: Value, delta: Value) -> String {
    let usage = json!({"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1});
    let id = format!("msg_{}", rand::random::<u32>());
    let message = json!({"id": id, "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage});
    sse(&[
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
    ])
}

/// A whole answer, with 20 tokens of output.
fn answer(opening: String, stop_reason: &str) -> Response {
    events(
        opening
            + &sse(&[
                json!({"type": "content_block_stop", "index": 0}),
                json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 20}}),
                json!({"type": "message_stop"}),
            ]),
    )
}

fn begins_to_say(text: &str) -> String {
    opening(json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}))
}

fn says(text: &str) -> Response {
    answer(begins_to_say(text), "end_turn")
}

fn uses(name: &str, input: Value) -> Response {
    let id = format!("toolu_{}", rand::random::<u32>());
    let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
    answer(
        opening(block, json!({"type": "input_json_delta", "partial_json": input.to_string()})),
        "tool_use",
    )
}

fn has_used_a_tool(request: &Seen) -> bool {
    request.json["messages"].to_string().contains(r#""tool_result""#)
}

struct Scene {
    node: Node,
    client: Client,
    model: Mock,
}

impl Scene {
    /// A call costs 5, a token of input 1 and a token of output 2: each whole answer is 140.
    async fn start(
        credits: u64,
        model: impl Fn(&Seen) -> Response + Send + Sync + 'static,
    ) -> Self {
        let claude = tool("node/node_modules/.bin/claude");
        let node = Launch::new().args(["--claude-code", claude.to_str().unwrap()]).start().await;
        let model = Mock::http(model).await;
        let price = json!({"per_call": 5, "per_million_input_tokens": 1_000_000, "per_million_output_tokens": 2_000_000});
        let gateway = json!({
            "sub_agent": {"base_url": model.url, "credential": CREDENTIAL},
            "prices": {"*": {"per_call": 1}, "sub_agent": price},
        });
        Self { client: node.tenant("acme", credits, gateway).await, node, model }
    }

    /// Makes the agent a shell that runs its prompt.
    async fn with_shell(self) -> Self {
        let command = json!([
            "bash",
            "-c",
            format!("{ASK}; eval \"$1\""),
            "agent",
            "{prompt}",
            "--model={model}",
            "{mcp_config}"
        ]);
        self.node.patch(GATEWAY, json!({"sub_agent": {"command": command}})).await;
        self
    }

    async fn connect(&self, connectors: &[(&str, &Mock)]) {
        let mut capabilities = vec!["computer"];
        for (name, upstream) in connectors {
            self.node
                .put(&format!("/v1/accounts/acme/connectors/{name}"), upstream.definition())
                .await;
            capabilities.push(name);
        }
        self.node.patch(GATEWAY, json!({"capabilities": capabilities})).await;
    }
}

#[tokio::test]
async fn claude_code_works_in_the_sandbox_is_billed_by_its_tokens_and_can_be_resumed() {
    let Scene { node, client, model } =
        Scene::start(100_000, |request| match has_used_a_tool(request) {
            false => uses("Bash", json!({"command": "{ pwd; env; } > ~/seen"})),
            true => says("All done"),
        })
        .await;
    assert_eq!(client.tool_names().await[3..], ["str_replace", "sub_agent"]);
    let task = json!({"task": "--first task", "model": "my-model", "working_directory": "/tmp"});
    let first = client.with_meta("progressToken", json!(1)).call("sub_agent", task).await;
    assert!(
        first.text().starts_with("All done\n[2 turns, 200 input and 40 output tokens]"),
        "{}",
        first.body
    );
    assert_eq!((&first.result()["isError"], &first.bill()["cost"]), (&json!(false), &json!(285)));
    assert!(
        first.messages[0]["params"]["message"].as_str().unwrap().starts_with("Bash: "),
        "{}",
        first.body
    );
    let request = &model.all("POST")[0];
    assert_eq!(
        (request.header("x-api-key"), &request.json["model"]),
        (CREDENTIAL, &json!("my-model"))
    );

    let seen = client.bash("cat seen; grep -r the-models-real ~ /tmp; true").await;
    assert!(
        seen.text().starts_with("/tmp\n") && !seen.text().contains(CREDENTIAL),
        "{}",
        seen.text()
    );

    let session = first.text().trim_end_matches(']').rsplit(' ').next().unwrap();
    let again =
        json!({"prompt": "second task", "resume_session_id": session, "working_directory": "/tmp"});
    assert!(client.call("sub_agent", again).await.text().starts_with("All done"));
    let resumed = &model.all("POST")[2].text;
    assert!(resumed.contains("--first task") && resumed.contains("second task"));

    let limited = client.call("sub_agent", json!({"prompt": "third", "max_turns": 1})).await;
    assert!(
        limited.text().contains("reached max_turns") && limited.result()["isError"] == true,
        "{}",
        limited.body
    );
    assert_eq!(node.settled("acme").await, 285 + 1 + 145 + 145);
    assert!(!node.log().contains(CREDENTIAL));
}

#[tokio::test]
async fn claude_code_calls_a_named_connector_as_its_caller() {
    let scene = Scene::start(100_000, |request| match has_used_a_tool(request) {
        false => uses("mcp__github__github_pay", json!({})),
        true => says("Paid"),
    })
    .await;
    let upstream = Mock::paying(|seen| seen.says("receipt 7")).await;
    scene.connect(&[("github", &upstream)]).await;
    let task = json!({"prompt": "pay", "model": "sonnet"});
    let both = scene.client.with("x-mcp-servers", "github,jira");
    assert!(both.call("sub_agent", task.clone()).await.refusal(200, -32602).contains(r#""jira""#));
    both.bash("true").await.result();

    scene.connect(&[("github", &upstream), ("jira", &upstream)]).await;
    let done = both.with("x-run-id", "r").call("sub_agent", task).await;
    assert!(done.text().starts_with("Paid"), "{}", done.body);
    let request = &scene.model.all("POST")[1];
    assert!(request.text.contains("receipt 7") && request.text.contains("mcp__jira__jira_pay"));
    assert!(request.json["model"].as_str().unwrap().starts_with("claude-sonnet"));
    assert_eq!(scene.node.settled("acme").await, 1 + 285 + 1);
    let calls = scene.node.calls("acme").await;
    let paid = calls.iter().find(|call| call["tool"] == "github_pay").unwrap();
    assert_eq!((&paid["caller"], &paid["cost"]), (&json!("alice"), &json!(1)));
}

#[tokio::test]
async fn an_agent_gets_only_its_named_connectors_and_only_what_the_policy_allows() {
    let scene = Scene::start(1000, |_| status(500)).await.with_shell().await;
    let (shop, bank) = (
        Mock::paying(|seen| seen.says("paid")).await,
        Mock::paying(|seen| seen.says("paid")).await,
    );
    scene.connect(&[("shop", &shop), ("bank", &bank)]).await;
    let rule = json!({"tool": "shop_pay", "when": "has(args.much)", "effect": "deny"});
    scene.node.patch(GATEWAY, json!({"autonomy": {"default": "allow", "rules": [rule]}})).await;
    let client = scene.client.with("x-mcp-servers", "shop");
    for (server, name, arguments, reply) in [
        ("shop", "shop_pay", json!({}), "paid"),
        ("shop", "shop_pay", json!({"much": 1}), "policy_denied"),
        ("shop", "bank_pay", json!({}), "Invalid tool name"),
        ("shop", "bash_tool", json!({"command": "true"}), "Invalid tool name"),
        ("bank", "bank_pay", json!({}), "No such MCP server"),
    ] {
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}});
        let prompt = format!(
            "curl -sS -H 'content-type: application/json' -d '{call}' $ANTHROPIC_BASE_URL/mcp/{server}"
        );
        let answer = client.call("sub_agent", json!({"prompt": prompt})).await;
        assert!(answer.text().contains(reply), "{name}: {}", answer.text());
    }
    assert_eq!((shop.all("tools/call").len(), bank.all("tools/call").len()), (1, 0));
}

#[tokio::test]
async fn an_agent_is_stopped_when_its_tokens_have_used_up_the_money() {
    let Scene { node, client, model } =
        Scene::start(400, |_| says("more")).await.with_shell().await;
    let prompt = "for i in {1..10}; do ask >> heard; done";
    client.call("sub_agent", json!({"prompt": prompt})).await.refusal(200, -32600);
    assert_eq!((node.settled("acme").await, model.all("POST").len()), (400, 3));
    node.post("/v1/accounts/acme/credits", json!({"amount": 1})).await;
    assert_eq!(client.bash("grep -c 'event: message_stop' heard").await.text(), "2\n");
}

#[tokio::test]
async fn an_agent_cannot_use_the_model_for_free_or_for_anything_else() {
    let scene = Scene::start(100_000, |request| match request.head.uri.path() {
        "/v1/messages" => hanging(begins_to_say(&"word".repeat(50))),
        "/v1/responses" => {
            axum::Json(json!({"usage": {"input_tokens": 7, "output_tokens": 3}})).into_response()
        }
        _ => (reqwest::StatusCode::UNAUTHORIZED, format!("bad key {CREDENTIAL}")).into_response(),
    })
    .await;
    let Scene { client, model, .. } = &scene.with_shell().await;
    for (prompt, printed, cost) in [
        ("grep -m1 -o wordword < <(ask)", "wordword", 5 + 100 + 2 * 51),
        ("ask /v1/responses", "7 input and 3 output", 5 + 7 + 2 * 3),
        ("ask /v1/chat/completions", "bad key [hidden]", 5),
        ("ask /v1/files; echo $ANTHROPIC_BASE_URL > address", "Only a POST", 5),
        ("echo $# $2", "2 {\"mcpServers\":{}}", 5),
    ] {
        let answer = client.call("sub_agent", json!({"prompt": prompt})).await;
        assert!(
            answer.text().contains(printed) && answer.bill()["cost"] == cost,
            "{prompt}: {}",
            answer.body
        );
    }
    assert!(
        client
            .bash("curl -sS -d {} $(cat address)/v1/messages")
            .await
            .text()
            .contains("may not reach")
    );
    let requests = model.all("POST");
    assert_eq!(requests.len(), 3);
    assert_eq!(
        (requests[1].header("authorization"), requests[1].header("x-api-key")),
        (&*format!("Bearer {CREDENTIAL}"), "")
    );
}

#[tokio::test]
async fn an_agent_that_runs_past_its_timeout_is_killed() {
    let Scene { node, client, .. } = Scene::start(1000, |_| status(500)).await.with_shell().await;
    node.patch(GATEWAY, json!({"sub_agent": {"timeout_seconds": 1}})).await;
    let sleeper = Sleeper::new();
    let answer = client
        .call("sub_agent", json!({"prompt": format!("setsid {} & wait", sleeper.command())}))
        .await;
    assert!(
        answer.text().contains("[Sub-agent timed out after 1 seconds]") && !sleeper.is_alive(),
        "{}",
        answer.body
    );
}

#[tokio::test]
async fn a_missing_model_agent_or_task_is_named_and_free() {
    let node = Launch::new().args(["--claude-code", "absent"]).start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let task = json!({"prompt": "work"});
    assert!(client.call("sub_agent", task.clone()).await.text().contains("sub_agent setting"));
    let agent =
        json!({"credential": CREDENTIAL, "base_url": node.url("/"), "command": ["no-such-agent"]});
    node.patch(GATEWAY, json!({"sub_agent": agent})).await;
    assert!(client.call("sub_agent", task).await.text().contains("Cannot run no-such-agent"));
    assert!(
        client.call("sub_agent", json!({"prompt": " "})).await.text().contains("Give the task")
    );
    assert_eq!(node.settled("acme").await, 0);
}

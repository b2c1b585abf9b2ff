//! The five checks: their order, and the shape of each refusal.

use serde_json::json;

use crate::support::node::Launch;
use crate::support::{Client, Node};

const NO_BUDGET: &str = "Account has insufficient credits or has been suspended";

#[tokio::test]
async fn a_key_is_taken_in_four_forms_and_only_on_its_own_gateway() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let (bare, key) = (client.without("authorization"), &client.key);
    for (header, value) in [
        ("authorization", format!("bearer {key}")),
        ("authorization", format!("ApiKey {key}")),
        ("x-api-key", key.clone()),
        ("api-key", key.clone()),
    ] {
        assert_eq!(
            bare.with(header, &value).at(&node.url("/mcp/acme/main")).bash("echo hi").await.text(),
            "hi\n"
        );
    }
    let keys = node.get("/v1/accounts/acme/gateways/main/keys").await;
    let elsewhere = client.at(&node.url("/mcp/default/default")).bash("true").await;
    node.delete(&format!(
        "/v1/accounts/acme/gateways/main/keys/{}",
        keys["items"][0]["id"].as_str().unwrap()
    ))
    .await;
    for refused in [
        elsewhere,
        bare.bash("true").await,
        client.with_key("wrong").bash("true").await,
        client.bash("true").await,
    ] {
        refused.problem(401);
        assert!(refused.header("www-authenticate").starts_with("Bearer"));
    }
    assert_eq!(node.settled("acme").await, 4);
}

#[tokio::test]
async fn each_check_refuses_before_the_next_one_can() {
    let node = Node::start().await;
    let gateway = json!({"rate_limit": {"per_minute": 5}, "prices": {"*": {"per_call": 10}}, "autonomy": {"default": "deny"}});
    let client = node.tenant("acme", 0, gateway).await;
    client.with_key("wrong").call("nothing", json!({})).await.problem(401);
    for _ in 0..10 {
        client.call("nothing", json!({})).await.problem(402);
    }
    client.rpc("tools/list", json!({})).await.problem(402);

    node.post("/v1/accounts/acme/credits", json!({"amount": 9})).await;
    assert_eq!(
        client.call("nothing", json!({})).await.refusal(200, -32602),
        "Invalid tool name: nothing"
    );
    let bad = client.call("bash_tool", json!({"command": 7})).await;
    assert!(bad.refusal(200, -32602).contains("command") && bad.body.contains("string"), "{bad:?}");
    assert_eq!(client.bash("true").await.refusal(200, -32600), NO_BUDGET);

    node.post("/v1/accounts/acme/credits", json!({"amount": 1})).await;
    let denied = client.bash("true").await;
    denied.refusal(200, -32603);
    assert_eq!(denied.error()["data"]["reason"], "policy_denied");
    let record = &node.calls("acme").await[0];
    assert_eq!(
        (&record["id"], &record["outcome"]),
        (&denied.error()["data"]["call_id"], &json!("denied"))
    );

    client.tools().await;
    let limited = client.call("nothing", json!({})).await;
    limited.refusal(200, -32029);
    assert!((1..=60_100).contains(&limited.error()["data"]["retry_after_ms"].as_u64().unwrap()));
    assert!((1..=61).contains(&limited.header("retry-after").parse::<u64>().unwrap()));
    client.initialize(json!({})).await;
    node.key("acme", json!({"subject": "bob"})).await.tools().await;

    node.patch("/v1/accounts/acme", json!({"suspended": true})).await;
    client.rpc("ping", json!({})).await.problem(402);
    assert_eq!(node.settled("acme").await, 0);
}

#[tokio::test]
async fn a_burst_of_the_whole_limit_is_admitted_and_no_more() {
    let node = Node::start().await;
    let client = node.tenant("acme", 1, json!({"capabilities": []})).await;
    let mut limited = 0;
    for _ in 0..13 {
        let answers =
            futures::future::join_all((0..50).map(|_| client.rpc("tools/list", json!({})))).await;
        limited += answers.iter().filter(|answer| answer.json()["error"]["code"] == -32029).count();
    }
    assert_eq!(limited, 50);
}

#[tokio::test]
async fn an_anonymous_caller_is_its_address_and_has_no_workspace() {
    let node = Launch::new().args(["--trusted-proxies", "127.0.0.0/8"]).start().await;
    let gateway = json!({"anonymous": true, "capabilities": ["computer", "http"], "rate_limit": {"per_minute": 3}, "autonomy": {"default": "deny"}});
    node.tenant("acme", 100, gateway).await;
    let client = Client::new(&node.url("/mcp/acme/main")).with("x-forwarded-for", "198.51.100.7");
    assert_eq!(client.tool_names().await, ["http_request"]);
    let (withheld, unknown) =
        (client.bash("true").await, client.call("bash_toop", json!({})).await);
    assert_eq!(withheld.error().to_string(), unknown.error().to_string().replace("toop", "tool"));
    client.bash("true").await.refusal(200, -32029);

    client
        .with("x-forwarded-for", "198.51.100.8")
        .call("http_request", json!({"url": node.url("/health")}))
        .await
        .refusal(200, -32603);
    assert_eq!(node.calls("acme").await[0]["caller"], "198.51.100.8");
    client.with_key("wrong").bash("true").await.problem(401);
    Client::new(&node.url("/mcp/default/default")).bash("true").await.problem(401);
}

#[tokio::test]
async fn the_policy_judges_arguments_and_is_shown_in_the_list() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let outcome = async |name: &str| {
        let tool = client.tools().await.into_iter().find(|tool| tool["name"] == name).unwrap();
        tool["_meta"]["dev.noorle/autonomy"]["outcome"].clone()
    };
    assert_eq!(outcome("bash_tool").await, "ungated");
    let rules = json!([
        {"tool": "bash_tool", "when": "args.command.contains('rm -rf')", "effect": "ask"},
        {"tool": "view", "when": "args.missing == 1", "effect": "allow"},
        {"tool": "str_*", "effect": "deny"},
    ]);
    node.patch(
        "/v1/accounts/acme/gateways/main",
        json!({"autonomy": {"default": "allow", "rules": rules}}),
    )
    .await;
    assert_eq!(
        [outcome("bash_tool").await, outcome("create_file").await, outcome("str_replace").await],
        ["may_deny_on_args", "allow", "deny"]
    );

    client.bash("touch kept").await.result();
    assert_eq!(
        client.bash("rm -rf kept").await.error()["data"]["reason"],
        "non_interactive_surface"
    );
    assert_eq!(
        client.call("view", json!({"path": "/home/assistant"})).await.error()["data"]["reason"],
        "policy_denied"
    );
    assert_eq!(client.bash("ls kept").await.text(), "kept\n");
    assert_eq!(node.settled("acme").await, 2);
}

#[tokio::test]
async fn a_tool_that_reports_failure_gives_a_charged_result() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let failed = client.bash("echo out; echo err >&2; exit 3").await;
    assert!(failed.text().starts_with("out\nerr\n") && failed.text().contains("[Exit code: 3]"));
    let timed_out = client.call("bash_tool", json!({"command": "sleep 60", "timeout": 1})).await;
    assert!(timed_out.text().contains("[Command timed out after 1 seconds]"), "{timed_out:?}");
    let outside = client.call("view", json!({"path": "/etc/passwd"})).await;
    for answer in [failed, timed_out, outside] {
        assert_eq!(answer.result()["isError"], true);
    }
    assert_eq!(node.settled("acme").await, 3);
    assert!(node.calls("acme").await.iter().all(|call| call["outcome"] == "tool_error"));
}

#[tokio::test]
async fn the_loop_breaker_limits_a_tool_calls_in_flight_and_a_runs_spending() {
    let node = Node::start().await;
    let breaker = json!({"tool_per_minute": {"view": 1}, "max_in_flight": 1, "run_cap": 2});
    let client = node.tenant("acme", 100, json!({"loop_breaker": breaker})).await;
    let view = async || client.call("view", json!({"path": "/home/assistant/README.md"})).await;
    view().await.result();
    assert!(view().await.refusal(200, -32029).contains("view"));

    let running = client.stream_bash("sleep 60").await;
    assert!(client.bash("true").await.refusal(200, -32029).contains("in flight"));
    client.notify("notifications/cancelled", json!({"requestId": running.request["id"]})).await;
    running.response().await;

    let run = client.with("x-run-id", "one");
    run.bash("true").await.result();
    run.bash("true").await.result();
    assert_eq!(run.bash("true").await.refusal(200, -32600), NO_BUDGET);
    client.with("x-run-id", "two").bash("true").await.result();
}

//! Budgets hold under concurrency, over time, and across `kill -9`.

use futures::future::join_all;
use serde_json::{Value, json};

use crate::support::{Answer, Client, Node, Sleeper, eventually};

/// Makes `count` calls at once, and says how many ran.
async fn stampede(client: &Client, count: usize) -> usize {
    let answers = join_all((0..count).map(|_| client.bash("echo x >> ran"))).await;
    let is_refused =
        |answer: &Answer| answer.status == 402 || answer.json()["error"]["code"] == -32600;
    answers
        .iter()
        .filter(|answer| !is_refused(answer))
        .inspect(|answer| assert_eq!(answer.result()["isError"], false))
        .count()
}

#[tokio::test]
async fn two_hundred_calls_against_a_budget_for_fifty_run_fifty() {
    let node = Node::start().await;
    let client = node.tenant("acme", 500, json!({"prices": {"*": {"per_call": 10}}})).await;
    assert_eq!(stampede(&client, 200).await, 50);
    assert_eq!(node.settled("acme").await, 500);
    node.post("/v1/accounts/acme/credits", json!({"amount": 10})).await;
    assert_eq!(client.bash("wc -l < ran").await.text(), "50\n");
}

#[tokio::test]
async fn a_postpaid_account_spends_to_its_credit_limit() {
    let node = Node::start().await;
    let client = node.tenant("acme", 2, json!({})).await;
    node.patch("/v1/accounts/acme", json!({"credit_limit": 3})).await;
    assert_eq!(stampede(&client, 20).await, 5);
    assert_eq!(node.get("/v1/accounts/acme").await["balance"], -3);
    client.bash("true").await.problem(402);
}

#[tokio::test]
async fn each_kind_of_cap_holds() {
    let node = Node::start().await;
    let cap = |per| json!({"credits": 4, "per": per});

    let client = node.tenant("account", 100, json!({})).await;
    node.patch("/v1/accounts/account", json!({"cap": cap("month")})).await;
    assert_eq!(stampede(&client, 20).await, 4);
    client.bash("true").await.problem(402);

    let client = node.tenant("gateway", 100, json!({"cap": cap("total")})).await;
    assert_eq!(stampede(&client, 20).await, 4);
    assert_eq!(stampede(&node.key("gateway", json!({"subject": "bob"})).await, 5).await, 0);

    let uncapped = node.tenant("key", 100, json!({})).await;
    assert_eq!(
        stampede(&node.key("key", json!({"subject": "alice", "cap": cap("total")})).await, 20)
            .await,
        4
    );
    assert_eq!(stampede(&uncapped, 5).await, 5);

    node.tenant("caller", 100, json!({"caller_cap": cap("total")})).await;
    let front_end = node.key("caller", json!({"subject": "chat", "delegates": true})).await;
    assert_eq!(stampede(&front_end.with("x-user-email", "a@example.com"), 20).await, 4);
    assert_eq!(stampede(&front_end.with("x-openwebui-user-email", "b@example.com"), 20).await, 4);
    assert_eq!(node.calls("caller").await[0]["caller"], "b@example.com");
}

#[tokio::test]
async fn a_timed_call_holds_a_slice_ahead_and_pays_for_what_it_used() {
    let node = Node::start().await;
    let client = node
        .tenant(
            "acme",
            1_000_000,
            json!({"prices": {"bash_tool": {"per_call": 10, "per_second": 100}}}),
        )
        .await;
    let began = std::time::Instant::now();
    let stream = client.stream_bash("sleep 11").await;
    assert_eq!(node.get("/v1/accounts/acme").await["held"], 1010);
    let response = stream.response().await;
    assert_eq!(response["result"]["isError"], false);
    let cost = response["result"]["_meta"]["dev.tollgate/call"]["cost"].as_i64().unwrap();
    assert!((1110..=11 + began.elapsed().as_millis() as i64 / 10).contains(&cost), "{cost}");
    assert_eq!(node.settled("acme").await, cost);
}

#[tokio::test]
async fn a_timed_call_is_stopped_when_its_money_ends() {
    let node = Node::start().await;
    let client = node
        .tenant("acme", 160, json!({"prices": {"*": {"per_call": 10, "per_second": 100}}}))
        .await;
    let sleeper = Sleeper::new();
    let answer = client.bash(&sleeper.command()).await;
    assert_eq!(
        answer.refusal(200, -32600),
        "Account has insufficient credits or has been suspended"
    );
    assert!(!sleeper.is_alive());
    assert_eq!(node.settled("acme").await, 160);
    assert_eq!(node.calls("acme").await[0]["id"], answer.error()["data"]["call_id"]);
}

#[tokio::test]
async fn a_crash_keeps_every_answered_call_and_charges_for_no_other() {
    let mut node = Node::start().await;
    let client =
        node.tenant("acme", 100_000, json!({"rate_limit": {"per_minute": 1_000_000}})).await;
    let sleeper = Sleeper::new();
    let _in_flight = client.stream_bash(&sleeper.command()).await;
    sleeper.started().await;

    let answered = parking_lot::Mutex::new(Vec::new());
    let caller = client.with("accept", "application/json");
    let load = join_all((0..8).map(async |_| {
        let message = caller
            .message("tools/call", json!({"name": "bash_tool", "arguments": {"command": "true"}}));
        while let Ok(response) = caller.post(&message).send().await
            && let Ok(reply) = response.json::<Value>().await
        {
            answered.lock().push(reply["result"]["_meta"]["dev.tollgate/call"]["id"].clone());
        }
    }));
    let crash = async {
        eventually("some calls are answered", async || (answered.lock().len() > 100).then_some(()))
            .await;
        node.signal(rustix::process::Signal::KILL);
    };
    tokio::join!(load, crash);
    sleeper.died().await;
    node.restart().await;

    let spent = node.settled("acme").await;
    let records = node.calls("acme").await;
    let (charged, lost): (Vec<_>, Vec<_>) =
        records.iter().partition(|call| call["outcome"] == "ok");
    assert!(
        answered
            .lock()
            .iter()
            .all(|id| charged.iter().filter(|call| call["id"] == *id).count() == 1)
    );
    assert_eq!(spent, charged.len() as i64);
    assert!(
        !lost.is_empty()
            && lost.iter().all(|call| call["outcome"] == "ambiguous" && call["cost"] == 0),
        "{lost:?}"
    );
}

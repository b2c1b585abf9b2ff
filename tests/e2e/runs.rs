//! A newer run replaces the one before it.

use futures::future::join_all;
use serde_json::json;

use crate::support::{Node, Sleeper, eventually};

#[tokio::test]
async fn a_new_run_starts_only_when_all_of_the_old_one_is_dead() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let (job, command, bystander, elsewhere) =
        (Sleeper::new(), Sleeper::new(), Sleeper::new(), Sleeper::new());
    let old = client.with("x-run-id", "old");
    old.bash(&format!("setsid nohup {} >/dev/null 2>&1 &", job.command())).await.result();
    client.bash(&format!("{} &", bystander.command())).await.result();
    old.with("x-chat-id", "another").bash(&format!("{} &", elsewhere.command())).await.result();
    let running = old.stream_bash(&format!("trap '' TERM; {}", command.command())).await;
    join_all([&job, &command, &bystander, &elsewhere].map(Sleeper::started)).await;

    let seen = client
        .with_meta("dev.tollgate/run", json!("new"))
        .bash("cat /proc/[0-9]*/cmdline | tr '\\0' ' '")
        .await;
    assert_eq!(
        [&job, &command, &bystander].map(|sleeper| seen.text().contains(&sleeper.command())),
        [false, false, true]
    );
    assert!(elsewhere.is_alive());

    let data = running.response().await["error"]["data"].clone();
    assert_eq!(
        (&data["run_superseded"], &data["superseded_by"], &data["ambiguous_commit"]),
        (&json!(true), &json!("new"), &json!(true))
    );
    assert_eq!(node.settled("acme").await, 5);
    assert_eq!(
        node.calls("acme").await.iter().find(|call| call["id"] == data["call_id"]).unwrap()["outcome"],
        "superseded"
    );
}

#[tokio::test]
async fn a_superseded_run_stays_refused_and_free_after_a_restart() {
    let mut node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    for run in ["one", "two", "three"] {
        client.with("x-run-id", run).bash("true").await.result();
    }
    for _ in 0..2 {
        let late = client.with("x-run-id", "one").bash("touch late").await;
        late.refusal(200, -32603);
        assert_eq!(
            (&late.error()["data"]["superseded_by"], late.error()["data"].get("ambiguous_commit")),
            (&json!("two"), None)
        );
        node.restart().await;
    }
    assert_eq!(client.with("x-run-id", "three").bash("ls").await.text(), "README.md\n");
    assert_eq!(node.settled("acme").await, 4);
}

#[tokio::test]
async fn a_refused_call_supersedes_nothing() {
    let node = Node::start().await;
    let policy = json!({"default": "allow", "rules": [{"tool": "view", "effect": "deny"}]});
    let client = node.tenant("acme", 100, json!({"autonomy": policy})).await;
    client.with("x-run-id", "one").bash("true").await.result();
    client
        .with("x-run-id", "two")
        .call("view", json!({"path": "/home/assistant"}))
        .await
        .refusal(200, -32603);
    client.with("x-run-id", "two").call("nothing", json!({})).await.refusal(200, -32602);
    client.with("x-run-id", "one").bash("true").await.result();
}

#[tokio::test]
async fn of_runs_that_race_exactly_one_stays_alive() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let sleepers: Vec<_> = (0..8).map(|_| Sleeper::new()).collect();
    let calls = sleepers.iter().enumerate().map(|(number, sleeper)| {
        let (client, command) = (client.with("x-run-id", &number.to_string()), sleeper.command());
        tokio::spawn(async move { client.bash(&command).await })
    });
    let calls: Vec<_> = calls.collect();
    eventually("seven runs are superseded", async || {
        (calls.iter().filter(|call| call.is_finished()).count() == 7).then_some(())
    })
    .await;
    let winner = calls.iter().position(|call| !call.is_finished()).unwrap();
    sleepers[winner].started().await;
    assert_eq!(sleepers.iter().filter(|sleeper| sleeper.is_alive()).count(), 1);

    client.with("x-run-id", "last").bash("true").await.result();
    for answer in join_all(calls).await {
        assert_eq!(answer.unwrap().error()["data"]["run_superseded"], true);
    }
    node.settled("acme").await;
}

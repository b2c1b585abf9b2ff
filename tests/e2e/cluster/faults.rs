//! A node is killed, another is paused, and the database goes away.

use std::sync::Arc;

use rustix::process::Signal;
use serde_json::json;
use tollgate_test_postgres::Postgres;

use super::{chat, computer, owner, sees_a_worker, served};
use crate::support::cluster::ALL_ROLES;
use crate::support::upstream::Mock;
use crate::support::{Cluster, Sleeper, eventually};

#[tokio::test]
async fn a_killed_and_a_paused_node_cost_no_money_and_keep_no_session() {
    let cluster = Cluster::new().start(&["gateway", ALL_ROLES, ALL_ROLES, ALL_ROLES]).await;
    let (nodes, clients) = (&cluster.nodes, cluster.tenant("acme", 1000, computer()).await);
    sees_a_worker(&clients[0]).await;
    let killed = chat(&clients[0], "killed").with("x-run-id", "old");
    let (doomed, job) = (Sleeper::new(), Sleeper::new());
    killed.bash("touch mine").await.result();
    let keyed = killed.with("idempotency-key", "once");
    let running = keyed.stream_bash(&doomed.command()).await;
    doomed.started().await;
    let (dead, mut tries) = (owner(&nodes[0], "killed").await, 0);
    let (paused, asleep) = eventually("a session starts on another worker", async || {
        tries += 1;
        let client = chat(&clients[0], &tries.to_string()).with("x-run-id", "old");
        client.bash("touch mine").await.result();
        Some((client, owner(&nodes[0], &tries.to_string()).await)).filter(|(_, node)| *node != dead)
    })
    .await;
    paused.bash(&format!("{} &", job.command())).await.result();

    nodes[dead].signal(Signal::KILL);
    nodes[asleep].signal(Signal::STOP);
    let lost = running.response().await["error"]["data"].clone();
    assert_eq!((&lost["reason"], &lost["ambiguous_commit"]), (&json!("worker_lost"), &json!(true)));
    let repeat = keyed.bash(&doomed.command()).await.error()["data"].clone();
    assert_eq!((&repeat["call_id"], &repeat["ambiguous_commit"]), (&lost["call_id"], &json!(true)));
    assert_eq!(nodes[0].get("/v1/accounts/acme").await["held"], 1, "it waited for the expiry");
    // Nothing reaches a paused worker, so nothing about it is in doubt.
    let refused = paused.bash("touch never").await;
    assert!(refused.status == 503 || refused.error()["data"]["retryable"] == true, "{refused:?}");

    // With no object store the files are gone, which is said.
    for client in [&killed, &paused] {
        let after = served(&client.with("x-run-id", "new"), "ls; touch theirs").await;
        assert_eq!(after.text(), "README.md\n");
        assert!(after.result()["content"][1]["text"].as_str().unwrap().contains("no object store"));
    }
    assert!(job.is_alive());
    nodes[asleep].signal(Signal::CONT);
    job.died().await;
    nodes[asleep].ready().await;
    let awake = paused.at(&nodes[asleep].mcp);
    assert_eq!(served(&awake.with("x-run-id", "new"), "ls").await.text(), "README.md\ntheirs\n");
    assert_eq!(awake.bash("true").await.error()["data"]["superseded_by"], "new");

    assert_eq!(nodes[0].settled("acme").await, 5 + tries);
    let record = nodes[0]
        .get(&format!("/v1/accounts/acme/calls/{}", lost["call_id"].as_str().unwrap()))
        .await;
    assert_eq!((&record["outcome"], &record["cost"]), (&json!("ambiguous"), &json!(0)));
}

#[tokio::test]
async fn while_the_database_is_away_nothing_runs_and_service_returns_by_itself() {
    let cluster = Cluster::on(Arc::new(Postgres::start())).start(&[ALL_ROLES; 2]).await;
    let upstream = Mock::paying(|seen| seen.says("paid")).await;
    cluster.nodes[0].put("/v1/connectors/bank", upstream.definition()).await;
    let mut gateway = computer();
    gateway["capabilities"] = json!(["computer", "bank"]);
    let clients = cluster.tenant("acme", 100, gateway).await;
    clients[0].bash("echo kept > file").await.result();

    cluster.postgres.stop();
    for (client, node) in clients.iter().zip(&cluster.nodes) {
        let refused = client.call("bank_pay", json!({})).await;
        refused.problem(503);
        refused.header("retry-after");
        eventually("it is not ready", async || (node.probe("/ready").await == 503).then_some(()))
            .await;
        assert_eq!(node.probe("/health").await, 200);
    }
    assert_eq!(upstream.all("tools/call").len(), 0);

    cluster.postgres.resume();
    for client in &clients {
        assert_eq!(
            served(client, "cat file").await.result()["content"],
            json!([{"type": "text", "text": "kept\n"}])
        );
    }
    assert_eq!(cluster.nodes[1].settled("acme").await, 3);
}

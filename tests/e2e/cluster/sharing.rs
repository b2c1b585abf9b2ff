//! Three nodes share one budget and one rate limit, also while they come and go.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use futures::future::join_all;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{chat, computer, owner};
use crate::support::cluster::ALL_ROLES;
use crate::support::upstream::Mock;
use crate::support::{Answer, Client, Cluster, eventually};

async fn burst(clients: &[Client], calls: usize) -> Vec<Answer> {
    join_all(clients.iter().cycle().take(calls).map(|client| client.call("bank_pay", json!({}))))
        .await
}

fn count(answers: &[Answer], code: Value) -> usize {
    answers.iter().filter(|answer| answer.json()["error"]["code"] == code).count()
}

#[tokio::test]
async fn one_budget_and_one_rate_limit_hold_across_nodes_and_a_move() {
    let cluster = Cluster::new().env("MCP_API_KEY", "the-key").start(&[ALL_ROLES; 3]).await;
    let (nodes, upstream) = (&cluster.nodes, Mock::paying(|seen| seen.says("paid")).await);
    assert_eq!(nodes[2].get("/v1/accounts/default").await["credited"], 1_000_000_000_000_u64);
    nodes[0].put("/v1/connectors/bank", upstream.definition()).await;
    let gateway = |limit| json!({"capabilities": ["bank"], "rate_limit": {"per_minute": limit}, "prices": {"*": {"per_call": 2}}});
    let poor = cluster.tenant("poor", 101, gateway(1000)).await;
    let hasty = cluster.tenant("hasty", 1000, gateway(30)).await;

    let answers = burst(&poor, 120).await;
    assert_eq!((count(&answers, Value::Null), count(&answers, json!(-32600))), (50, 70));
    assert_eq!((nodes[1].settled("poor").await, upstream.all("tools/call").len()), (100, 50));
    assert_eq!(count(&burst(&hasty, 20).await, Value::Null), 20);

    // Every shard ends on a node that has had none.
    let cluster = cluster.start(&["ledger,limiter"]).await;
    let nodes = &cluster.nodes;
    for id in ["n0", "n1", "n2"] {
        nodes[3].admin(Method::POST, &format!("/v1/nodes/{id}/drain"), Value::Null).await;
    }
    eventually("the shards have moved", async || {
        (nodes[3].get("/v1/nodes/n3").await["shards"] == 64).then_some(())
    })
    .await;
    assert_eq!((nodes[0].probe("/ready").await, nodes[0].probe("/health").await), (503, 200));
    assert_eq!(nodes[3].get("/v1/nodes/n0").await["state"], "draining");

    let answers = burst(&hasty, 20).await;
    assert_eq!((count(&answers, Value::Null), count(&answers, json!(-32029))), (10, 10));
    assert_eq!(count(&burst(&poor, 3).await, json!(-32600)), 3);
    assert_eq!(nodes[3].settled("hasty").await, 60);
}

#[tokio::test]
async fn a_rolling_restart_under_load_fails_no_call() {
    let mut cluster = Cluster::new().env("TOLLGATE_DRAIN_DELAY", "2s").start(&[ALL_ROLES; 3]).await;
    let upstream = Mock::paying(|seen| seen.says("paid")).await;
    cluster.nodes[0].put("/v1/connectors/bank", upstream.definition()).await;
    let mut gateway = computer();
    gateway["capabilities"] = json!(["computer", "bank"]);
    gateway["rate_limit"] = json!({"per_minute": 1_000_000});
    let clients = cluster.tenant("acme", 1_000_000, gateway).await;

    // Stands in for a load balancer, which turns away from a node that is not ready.
    let (away, is_done, answered) =
        (AtomicUsize::new(usize::MAX), AtomicBool::new(false), AtomicUsize::new(0));
    let load = async |name: &str| {
        for turn in (0..20_000).take_while(|_| !is_done.load(SeqCst)) {
            if turn % 3 == away.load(SeqCst) {
                continue;
            }
            let client = chat(&clients[turn % 3], name);
            match name {
                "proxied" => assert_eq!(client.call("bank_pay", json!({})).await.text(), "paid"),
                _ => assert_eq!(
                    client.with("x-run-id", &turn.to_string()).bash("echo hi").await.text(),
                    "hi\n"
                ),
            }
            answered.fetch_add(1, SeqCst);
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    let roll = async {
        // A call that is running on the first node to go.
        let mut long = chat(&clients[0], "long")
            .stream_bash("echo begun; until [ -e go ]; do sleep 0.05; done")
            .await;
        long.next().await;
        let first = owner(&cluster.nodes[0], "long").await;
        let mut long = Some(long);
        for index in (first..first + 3).map(|index| index % 3) {
            let node = &mut cluster.nodes[index];
            away.store(index, SeqCst);
            node.signal(Signal::TERM);
            if let Some(long) = long.take() {
                let port = node.address();
                eventually("the port closes", async || {
                    tokio::net::TcpStream::connect(&port).await.err()
                })
                .await;
                chat(&clients[(index + 1) % 3], "long").bash("touch go").await.result();
                assert_eq!(long.response().await["result"]["isError"], false);
            }
            assert!(node.exit().await.success());
            node.restart().await;
            node.ready().await;
        }
        is_done.store(true, SeqCst);
    };
    tokio::join!(roll, join_all(["proxied", "a", "b", "c"].map(load)));
    assert_eq!(cluster.nodes[0].settled("acme").await as usize, answered.into_inner() + 2);
}

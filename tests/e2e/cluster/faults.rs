//! The database goes away.

use std::sync::Arc;

use serde_json::json;
use tollgate_test_postgres::Postgres;

use super::{computer, served};
use crate::support::cluster::ALL_ROLES;
use crate::support::upstream::Mock;
use crate::support::{Cluster, eventually};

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

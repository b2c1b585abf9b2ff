use tollgate_cluster::{JoinError, NodeRole, NodeState};
use tollgate_test_postgres::Postgres;

use crate::node::{Node, SECRET};

#[tokio::test]
async fn a_node_that_would_harm_the_cluster_is_refused() {
    let postgres = Postgres::shared();
    let url = postgres.new_database();
    let _first = Node::start(&url, "a").await;
    let refusal =
        async |id, roles, secret| Node::start_as(&url, id, roles, secret).await.err().unwrap();
    let other_secret = SECRET.to_uppercase();
    assert!(matches!(refusal("b", &NodeRole::ALL, &other_secret).await, JoinError::OtherSecret));
    assert!(matches!(refusal("b", &[NodeRole::Ledger], SECRET).await, JoinError::SplitRoles));
    assert!(matches!(refusal("a", &NodeRole::ALL, SECRET).await, JoinError::IdInUse(_)));
}

#[tokio::test]
async fn a_drain_request_reaches_its_node_and_moves_its_shards() {
    let postgres = Postgres::shared();
    let url = postgres.new_database();
    let (a, b) = (Node::start(&url, "a").await, Node::start(&url, "b").await);
    a.sees_shards(&[32, 32]).await;
    assert_eq!(a.cluster.request_drain(&"c".parse().unwrap()).await, Ok(false));
    assert_eq!(a.cluster.request_drain(&"b".parse().unwrap()).await, Ok(true));
    b.cluster.draining().await;
    a.sees_shards(&[64]).await;
    let nodes = a.cluster.nodes().await.unwrap();
    let listed: Vec<_> =
        nodes.iter().map(|node| (&node.id[..], node.state, node.shards, &node.roles[..])).collect();
    let all = &NodeRole::ALL[..];
    assert_eq!(listed, [("a", NodeState::Serving, 64, all), ("b", NodeState::Draining, 0, all)]);

    let remote = a.cluster.peers(NodeRole::Gateway).remove(0);
    b.stop().await;
    remote.gone().await;
    assert_eq!(a.cluster.nodes().await.unwrap().len(), 1);
}

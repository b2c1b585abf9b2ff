use tollgate_cluster::{AcquireError, NodeRole, Place, PlaceError};
use tollgate_store::{Change, Space, StoreError};
use tollgate_test_postgres::Postgres;

use crate::node::{Node, SECRET, until};

async fn located(node: &Node, digest: &str) -> Result<String, PlaceError> {
    node.cluster.locate(digest, |_| true).await.map(|place| match place {
        Place::Here => "here".into(),
        Place::There(remote) => remote.id.to_string(),
    })
}

#[tokio::test]
async fn sessions_go_to_the_least_loaded_worker_and_stay_until_released() {
    let postgres = Postgres::shared();
    let url = postgres.new_database();
    let start = async |id, role| Node::start_as(&url, id, &[role], SECRET).await.unwrap();
    let (a, b) = (start("a", NodeRole::Executor).await, start("b", NodeRole::Executor).await);
    let gateway = start("gateway", NodeRole::Gateway).await;

    let (first, second) = tokio::join!(a.cluster.acquire("raced"), b.cluster.acquire("raced"));
    assert_ne!(first.is_ok(), second.is_ok());
    first.or(second).unwrap().release().await.unwrap();

    let one = a.cluster.acquire("one").await.unwrap();
    let mut probe = 0;
    let mut new_session_goes_to = async |expected: Result<&str, PlaceError>| {
        until(async || {
            probe += 1;
            located(&gateway, &probe.to_string()).await == expected.clone().map(String::from)
        })
        .await;
    };
    new_session_goes_to(Ok("b")).await;
    assert_eq!(located(&gateway, "one").await.unwrap(), "a");
    assert_eq!(b.cluster.acquire("one").await.err(), Some(AcquireError::Elsewhere));

    let _others =
        [a.cluster.acquire("two").await, b.cluster.acquire("three").await].map(Result::unwrap);
    let four = b.cluster.acquire("four").await.unwrap();
    assert_eq!(a.cluster.acquire("five").await.err(), Some(AcquireError::Elsewhere));
    new_session_goes_to(Err(PlaceError::Full)).await;

    four.release().await.unwrap();
    let epoch = one.epoch();
    one.release().await.unwrap();
    let moved = b.cluster.acquire("one").await.unwrap();
    assert!(moved.epoch() > epoch);
    gateway.cluster.forget("one");
    assert_eq!(located(&gateway, "one").await.unwrap(), "b");
}

#[tokio::test]
async fn a_paused_worker_loses_its_sessions_and_can_write_for_them_no_more() {
    let postgres = Postgres::shared();
    let url = postgres.new_database();
    let start = async |id| Node::start_as(&url, id, &[NodeRole::Executor], SECRET).await.unwrap();
    let (sleeper, awake) = (start("sleeper").await, start("awake").await);
    let old = sleeper.cluster.acquire("workspace").await.unwrap();

    let paused = sleeper.pause().await;
    assert_eq!(awake.cluster.acquire("workspace").await.err(), Some(AcquireError::Elsewhere));
    until(async || located(&awake, "workspace").await == Ok("here".into())).await;
    let new = awake.cluster.acquire("workspace").await.unwrap();

    let documents = awake.store.documents();
    let save =
        |fence| documents.commit(vec![Change::put(Space::new("sessions"), "manifest", ""), fence]);
    assert!(matches!(save(old.fence()).await, Err(StoreError::Conflict { .. })));
    drop(paused);
    old.lost().await;
    old.release().await.unwrap();
    save(new.fence()).await.unwrap();
    until(async || awake.cluster.nodes().await.unwrap().len() == 2).await;
}

use std::time::Duration;

use tokio_postgres::NoTls;
use tollgate_store::{Change, Epoch, Fence, Member, ShardId, Space, Store, StoreError};
use tollgate_test_postgres::Postgres;

const HOUR: Duration = Duration::from_secs(3600);

async fn client(url: &str) -> tokio_postgres::Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

fn member(id: &str) -> Member {
    Member {
        id: id.into(),
        roles: vec!["ledger".into()],
        address: "127.0.0.1:1".into(),
        session_capacity: 0,
    }
}

fn fence(shard: u16, epoch: u64) -> Fence {
    Fence { shard: ShardId(shard), epoch: Epoch(epoch) }
}

#[tokio::test]
async fn nodes_that_start_together_migrate_once_and_refuse_a_newer_format() {
    let postgres = Postgres::shared();
    let url = postgres.new_database();
    futures::future::try_join_all((0..4).map(|_| Store::connect(&url))).await.unwrap();
    client(&url).await.batch_execute("insert into tollgate_migrations values (2)").await.unwrap();
    assert_eq!(
        Store::connect(&url).await.err(),
        Some(StoreError::NewerFormat { found: 2, known: 1 })
    );
}

#[tokio::test]
async fn tls_is_used_and_verified_as_the_url_says() {
    let postgres = Postgres::shared();
    let plain = postgres.new_database();
    let with = |host, settings: &str| {
        plain.replace("127.0.0.1", host).replace("sslmode=disable", settings)
    };
    let verified = format!(
        "hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert={}",
        postgres.certificate().display()
    );
    let _stores = [
        Store::connect(&with("127.0.0.1", "")).await.unwrap(),
        Store::connect(&with("localhost", &verified)).await.unwrap(),
    ];
    let encrypted = "select bool_and(ssl) from pg_stat_ssl join pg_stat_activity using (pid)
        where application_name = 'tollgate' and datname = current_database()";
    assert!(client(&plain).await.query_one(encrypted, &[]).await.unwrap().get::<_, bool>(0));
    for refused in
        [with("127.0.0.1", &verified), with("localhost", "hostaddr=127.0.0.1&sslmode=verify-full")]
    {
        let error = Store::connect(&refused).await.err().unwrap().to_string();
        assert!(error.contains("certificate"), "{error}");
    }
    let error = Store::connect(&with("127.0.0.1", "password=hunter2&colour=red"))
        .await
        .err()
        .unwrap()
        .to_string();
    assert!(error.contains("colour") && !error.contains("hunter2"), "{error}");
}

#[tokio::test]
async fn a_follower_that_is_too_far_behind_is_told_to_scan_again() {
    const SPACE: Space = Space::followed("catalog");
    let postgres = Postgres::shared();
    let url = postgres.new_database();
    let documents = Store::connect(&url).await.unwrap().documents();
    let start = documents.revision(SPACE).await.unwrap();
    for key in ["a", "b"] {
        documents.commit(vec![Change::put(SPACE, key, "")]).await.unwrap();
    }
    client(&url)
        .await
        .batch_execute("delete from tollgate_changes where revision = 1")
        .await
        .unwrap();
    assert_eq!(documents.changes(SPACE, start).await.unwrap().keys, None);
}

#[tokio::test]
async fn a_shard_is_taken_only_from_a_silent_owner_whose_writes_then_fail() {
    let postgres = Postgres::shared();
    let store = Store::connect(&postgres.new_database()).await.unwrap();
    let (leases, journal) = (store.leases().unwrap(), store.journal());
    let old = leases.join(&member("old"), HOUR).await.unwrap().unwrap();
    let new = leases.join(&member("new"), HOUR).await.unwrap().unwrap();
    assert_eq!(leases.take(old, &[fence(0, 0), fence(1, 0)], HOUR).await.unwrap().len(), 2);
    assert_eq!(leases.take(new, &[fence(0, 1)], HOUR).await, Ok(vec![]));
    assert_eq!(leases.take(new, &[fence(0, 0)], Duration::ZERO).await, Ok(vec![]));
    assert_eq!(
        leases.take(new, &[fence(0, 1)], Duration::ZERO).await.unwrap()[0].fence,
        fence(0, 2)
    );

    let put = |fence, key: &str| journal.commit(Some(fence), vec![(key.into(), Some("v".into()))]);
    let grouped =
        tokio::join!(put(fence(0, 1), "stale"), put(fence(1, 1), "kept"), put(fence(0, 2), "new"));
    assert_eq!(grouped, (Err(StoreError::Fenced), Ok(()), Ok(())));
    let found = journal.get(&["stale".into(), "kept".into(), "new".into()]).await.unwrap();
    assert_eq!(found, [None, Some("v".into()), Some("v".into())]);

    leases.release(fence(1, 1), Some("window".into())).await.unwrap();
    assert_eq!(put(fence(1, 1), "late").await, Err(StoreError::Fenced));
    assert_eq!(
        leases.take(new, &[fence(1, 2)], HOUR).await.unwrap()[0].parcel,
        Some("window".into())
    );

    assert_eq!(leases.join(&member("old"), HOUR).await, Ok(None));
    assert!(leases.join(&member("old"), Duration::ZERO).await.unwrap() > Some(new));
    assert_eq!(leases.heartbeat(old, 0, false).await, Ok(false));
}

#[tokio::test]
async fn a_commit_that_races_a_takeover_loses() {
    let postgres = Postgres::shared();
    let url = postgres.new_database();
    let journal = Store::connect(&url).await.unwrap().journal();
    let (taker, observer) = (client(&url).await, client(&url).await);
    taker
        .batch_execute("begin; update tollgate_shards set epoch = 1 where shard = 0")
        .await
        .unwrap();
    let finish_takeover = async {
        let blocked = "select from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()";
        while observer.query(blocked, &[]).await.unwrap().is_empty() {}
        taker.batch_execute("commit").await.unwrap();
        std::future::pending().await
    };
    let committed = tokio::select! {
        committed = journal.commit(Some(fence(0, 0)), vec![("k".into(), Some("v".into()))]) => committed,
        never = finish_takeover => never,
    };
    assert_eq!(committed, Err(StoreError::Fenced));
    assert_eq!(journal.get(&["k".into()]).await, Ok(vec![None]));
}

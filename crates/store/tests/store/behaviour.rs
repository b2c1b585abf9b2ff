use bytes::Bytes;
use tokio::io::AsyncReadExt;
use tollgate_store::{BackupError, Change, KeyRange, Order, Space, Store, StoreError};

const CATALOG: Space = Space::followed("catalog");
const PLUGINS: Space = Space::new("plugins");

pub async fn documents_are_scanned_by_space_prefix_and_page(store: Store) {
    let documents = store.documents();
    let mut puts =
        ["a\0é", "a\0b", "a\0B", "ab", "b"].map(|key| Change::put(CATALOG, key, key)).to_vec();
    puts.push(Change::put(PLUGINS, "a\0c", ""));
    documents.commit(puts).await.unwrap();
    let keys = async |prefix, after, limit| {
        let found = documents.scan(CATALOG, prefix, after, limit).await.unwrap();
        assert!(found.iter().all(|document| document.value == document.key));
        found.into_iter().map(|document| document.key).collect::<Vec<_>>()
    };
    assert_eq!(keys("a\0", None, 2).await, ["a\0B", "a\0b"]);
    assert_eq!(keys("a\0", Some("a\0b"), 2).await, ["a\0é"]);
    assert_eq!(keys("b", Some("a"), 9).await, ["b"]);
    assert!(keys("a", Some("c"), 9).await.is_empty());
    assert_eq!(keys("", None, usize::MAX).await.len(), 5);
    let long = Change::put(CATALOG, "k".repeat(1025), "");
    assert_eq!(documents.commit(vec![long]).await, Err(StoreError::KeyTooLong));
}

pub async fn a_failed_condition_writes_nothing(store: Store) {
    let documents = store.documents();
    let first = documents.commit(vec![Change::put(PLUGINS, "k", "1").if_absent()]).await.unwrap();
    let second =
        documents.commit(vec![Change::put(PLUGINS, "k", "2").if_version(first)]).await.unwrap();
    for stale in [
        Change::put(PLUGINS, "k", "3").if_absent(),
        Change::delete(PLUGINS, "k").if_version(first),
        Change::check(PLUGINS, "k").if_version(first),
    ] {
        let refused = documents.commit(vec![Change::put(CATALOG, "other", ""), stale]).await;
        assert_eq!(refused, Err(StoreError::Conflict { space: "plugins", key: "k".into() }));
    }
    assert_eq!(documents.get(CATALOG, "other").await, Ok(None));
    documents.commit(vec![Change::check(PLUGINS, "k").if_version(second)]).await.unwrap();
    let found = documents.get(PLUGINS, "k").await.unwrap().unwrap();
    assert_eq!((found.version, found.value), (second, "2".into()));
}

pub async fn one_of_many_racing_creators_wins(store: Store) {
    let documents = store.documents();
    let create = |_| documents.commit(vec![Change::put(PLUGINS, "k", "").if_absent()]);
    let results = futures::future::join_all((0..12).map(create)).await;
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
    assert_eq!(
        results.iter().filter(|r| matches!(r, Err(StoreError::Conflict { .. }))).count(),
        11
    );
}

pub async fn large_values_are_replaced_and_deleted_whole(store: Store) {
    let documents = store.documents();
    for length in [3_000_001, 16_385, 16_384, 0, 600_000] {
        let value: Bytes = (0..length).map(|n| (n % 251) as u8).collect();
        documents.commit(vec![Change::put(PLUGINS, "k", value.clone())]).await.unwrap();
        assert!(documents.get(PLUGINS, "k").await.unwrap().unwrap().value == value, "{length}");
    }
    documents.commit(vec![Change::delete(PLUGINS, "k")]).await.unwrap();
    assert_eq!(documents.get(PLUGINS, "k").await, Ok(None));
}

pub async fn a_follower_hears_of_puts_and_deletes(store: Store) {
    let documents = store.documents();
    documents
        .commit(vec![Change::put(CATALOG, "old", ""), Change::put(CATALOG, "same", "")])
        .await
        .unwrap();
    let start = documents.revision(CATALOG).await.unwrap();
    documents
        .commit(vec![Change::put(CATALOG, "new", "1"), Change::put(PLUGINS, "p", "")])
        .await
        .unwrap();
    let changes = vec![
        Change::put(CATALOG, "new", "2"),
        Change::delete(CATALOG, "old"),
        Change::check(CATALOG, "same"),
    ];
    documents.commit(changes).await.unwrap();
    let changes = documents.changes(CATALOG, start).await.unwrap();
    assert_eq!(changes.keys.unwrap(), ["new", "old"]);
    assert_eq!(documents.changes(CATALOG, changes.revision).await.unwrap().keys, Some(vec![]));
}

pub async fn journal_rows_are_read_by_key_and_by_range(store: Store) {
    let journal = store.journal();
    let put = |key: &[u8], value: &'static str| (key.to_vec(), Some(Bytes::from(value)));
    let rows =
        vec![put(b"a1", "x"), put(b"a1", "1"), put(b"a\xff", "2"), put(b"a2", "x"), put(b"b", "3")];
    journal.commit(None, rows).await.unwrap();
    journal.commit(None, vec![(b"a2".to_vec(), None)]).await.unwrap();
    let found = journal.get(&["b".into(), "a2".into(), "a1".into()]).await.unwrap();
    assert_eq!(found, [Some("3".into()), None, Some("1".into())]);
    let values = async |order, limit| {
        let rows = journal.scan(KeyRange::prefixed("a".into()), order, limit).await.unwrap();
        rows.into_iter().map(|row| row.value).collect::<Vec<_>>()
    };
    assert_eq!(values(Order::Ascending, 9).await, ["1", "2"]);
    assert_eq!(values(Order::Descending, 1).await, ["2"]);
}

pub async fn a_backup_is_one_moment_of_a_store_in_use(store: Store) {
    let rows = |keys: std::ops::Range<u16>, fill: Option<u8>| {
        keys.map(|key| {
            (key.to_be_bytes().to_vec(), fill.map(|fill| Bytes::from(vec![fill; 20_000])))
        })
        .collect()
    };
    let local = Change::put(Space::DEPLOYMENT, "node", "");
    store.documents().commit(vec![Change::put(CATALOG, "a\0b", "kept"), local]).await.unwrap();
    store.journal().commit(None, rows(0..100, Some(1))).await.unwrap();

    let (writer, mut reader) = tokio::io::duplex(1024);
    let mut backup = vec![0; 30_000];
    let meddle = async {
        reader.read_exact(&mut backup).await.unwrap();
        for batch in [rows(0..60, Some(2)), rows(50..100, None), rows(90..110, Some(3))] {
            store.journal().commit(None, batch).await.unwrap();
        }
        reader.read_to_end(&mut backup).await.unwrap();
    };
    tokio::join!(store.backup(writer), meddle).0.unwrap();

    let folder = tempfile::tempdir().unwrap();
    let copy = Store::open(folder.path()).unwrap();
    copy.restore(&backup[..]).await.unwrap();
    let restored =
        copy.journal().scan(KeyRange::prefixed(vec![0]), Order::Ascending, 200).await.unwrap();
    assert!(
        restored.into_iter().map(|row| (row.key, Some(row.value))).collect::<Vec<_>>()
            == rows(0..100, Some(1))
    );
    assert_eq!(copy.documents().get(CATALOG, "a\0b").await.unwrap().unwrap().value, "kept");
    assert_eq!(copy.documents().get(Space::DEPLOYMENT, "node").await, Ok(None));
    assert!(matches!(copy.copy_to(&store).await, Err(BackupError::NotEmpty)));
}

pub async fn a_restore_refuses_what_is_not_a_whole_backup(store: Store) {
    assert!(matches!(store.restore(&b"PK\x03\x04"[..]).await, Err(BackupError::NotABackup)));
    let newer = store.restore(&b"tollgate backup 2\n"[..]).await;
    assert!(matches!(newer, Err(BackupError::Store(StoreError::NewerFormat { found: 2, .. }))));

    store.documents().commit(vec![Change::put(CATALOG, "key", "value")]).await.unwrap();
    let mut whole = Vec::new();
    store.backup(&mut whole).await.unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 39] ^= 1;
    for damaged in [&flipped, &whole[..whole.len() - 37]] {
        let folder = tempfile::tempdir().unwrap();
        let copy = Store::open(folder.path()).unwrap();
        assert!(matches!(copy.restore(damaged).await, Err(BackupError::Damaged)));
        copy.close().await;
        assert_eq!(Store::open(folder.path()).err(), Some(StoreError::Unfinished));
    }
}

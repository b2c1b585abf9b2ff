use std::fs;

use tollgate_store::{Change, Space, Store, StoreError};

const SPACE: Space = Space::new("space");

#[tokio::test]
async fn a_second_opener_is_refused_until_the_first_has_closed() {
    let folder = tempfile::tempdir().unwrap();
    let first = Store::open(folder.path()).unwrap();
    let before = first.documents().commit(vec![Change::put(SPACE, "k", "v")]).await.unwrap();
    assert_eq!(Store::open(folder.path()).err(), Some(StoreError::InUse(folder.path().into())));
    first.close().await;
    assert!(matches!(first.documents().get(SPACE, "k").await, Err(StoreError::Unavailable(_))));

    let second = Store::open(folder.path()).unwrap().documents();
    assert_eq!(second.get(SPACE, "k").await.unwrap().unwrap().value, "v");
    assert!(second.commit(vec![Change::put(SPACE, "k", "w")]).await.unwrap() > before);
}

#[tokio::test]
async fn a_start_that_was_cut_short_does_not_stop_the_next() {
    let folder = tempfile::tempdir().unwrap();
    let first = Store::open(folder.path()).unwrap();
    first.documents().commit(vec![Change::put(SPACE, "k", "v")]).await.unwrap();
    first.close().await;
    fs::write(folder.path().join("snap.0000000007C00000.generating"), "").unwrap();

    let second = Store::open(folder.path()).unwrap().documents();
    assert_eq!(second.get(SPACE, "k").await.unwrap().unwrap().value, "v");
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("format"), "3\n").unwrap();
    assert_eq!(
        Store::open(folder.path()).err(),
        Some(StoreError::NewerFormat { found: 3, known: 2 })
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_folder_that_cannot_be_used_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = Store::open(&file.path().join("store")).err().unwrap().to_string();
    assert!(
        error.contains(file.path().to_str().unwrap()) && error.contains("Not a directory"),
        "{error}"
    );
}

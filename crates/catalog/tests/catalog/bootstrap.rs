use super::*;

#[tokio::test]
async fn a_first_start_that_crashes_is_finished_by_the_next_and_never_repeated() {
    let disk = Disk::new();
    assert!(disk.node().await.begin_bootstrap().await.unwrap().is_some());

    let catalog = disk.node().await;
    assert_eq!(catalog.begin_bootstrap().await.unwrap(), Some(name("default")));
    let secret = catalog.finish_bootstrap().await.unwrap();
    let snapshot = catalog.snapshot();
    assert!(snapshot.key(secret.expose()).is_some());
    assert_eq!(snapshot.gateway("default", "default").unwrap().settings.sandbox.network, ["*"]);

    let account = catalog.close_account(&name("default")).await.unwrap();
    catalog.erase_account(&account).await.unwrap();
    assert_eq!(disk.node().await.begin_bootstrap().await.unwrap(), None);
}

#[tokio::test]
async fn the_environments_key_is_revoked_when_it_changes_or_is_unset() {
    let disk = Disk::new();
    let catalog = disk.node().await;
    catalog.begin_bootstrap().await.unwrap();
    let first = catalog.finish_bootstrap().await.unwrap();
    let delegates = |secret| catalog.snapshot().key(secret).map(|(key, _)| key.delegates);

    catalog.set_environment_key(Some("one")).await.unwrap();
    assert_eq!(delegates("one"), Some(true));
    catalog.set_environment_key(Some("two")).await.unwrap();
    assert_eq!((delegates("one"), delegates("two")), (None, Some(true)));
    catalog.set_environment_key(None).await.unwrap();
    assert_eq!((delegates("two"), delegates(first.expose())), (None, Some(false)));
    catalog.set_environment_key(Some(first.expose())).await.unwrap();
    assert_eq!(delegates(first.expose()), Some(true));
}

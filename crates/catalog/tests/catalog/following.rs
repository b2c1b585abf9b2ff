use tollgate_catalog::KeySettings;
use tollgate_store::{Change, Space, StoreError};

use super::*;

const RECORDS: Space = Space::followed("catalog");

#[tokio::test]
async fn another_nodes_revocation_arrives_by_itself() {
    let disk = Disk::new();
    let one = disk.acme(json!({})).await;
    let (key, secret) =
        one.create_key(&name("acme"), &name("main"), &KeySettings::default()).await.unwrap();
    let other = disk.node().await;
    assert_eq!(other.snapshot().key(secret.expose()).unwrap().0.id, key.id);

    let mut changes = other.changes();
    one.revoke_key(&key.account, &key.gateway, &key.id).await.unwrap();
    changes.changed().await.unwrap();
    assert!(other.snapshot().key(secret.expose()).is_none());
    assert!(other.snapshot().key_by_id(key.id.as_str()).is_none());
}

#[tokio::test]
async fn nodes_that_patch_at_once_lose_nothing() {
    let disk = Disk::new();
    let nodes = [disk.acme(json!({})).await, disk.node().await];
    let mut patches = tokio::task::JoinSet::new();
    for (index, node) in nodes.iter().cycle().take(16).cloned().enumerate() {
        let update = patch(json!({"prices": {format!("tool{index}"): {"per_call": 2}}}));
        patches.spawn(async move {
            node.write_gateway(&name("acme"), &name("main"), &update).await.is_ok()
        });
    }
    assert!(patches.join_all().await.into_iter().all(|written| written));
    assert_eq!(
        disk.node().await.snapshot().gateway("acme", "main").unwrap().settings.prices.len(),
        17
    );
}

#[tokio::test]
async fn secrets_are_unreadable_at_rest_and_under_another_key() {
    let disk = Disk::new();
    connect(&disk.acme(json!({})).await, "up", Vec::new()).await;
    let stored = disk.store.documents().scan(RECORDS, "acme/connector/", None, 9).await.unwrap();
    assert!(!String::from_utf8_lossy(&stored[0].value).contains("hunter2"));
    assert_eq!(disk.node_with(&SECRET.to_uppercase()).await.err(), Some(Error::WrongSecretKey));
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let disk = Disk::new();
    disk.store
        .documents()
        .commit(vec![Change::put(RECORDS, "acme/account/", vec![2; 40])])
        .await
        .unwrap();
    let refused = disk.node_with(SECRET).await.err();
    assert_eq!(refused, Some(StoreError::NewerFormat { found: 2, known: 1 }.into()));
}

#[tokio::test]
async fn a_closing_account_serves_nothing_and_its_name_comes_back_clean() {
    let disk = Disk::new();
    let (catalog, acme) = (disk.acme(json!({})).await, name("acme"));
    let (_, secret) =
        catalog.create_key(&acme, &name("main"), &KeySettings::default()).await.unwrap();
    let closed = catalog.close_account(&acme).await.unwrap();
    assert!(catalog.snapshot().key(secret.expose()).is_none());
    assert!(matches!(catalog.write_account(&acme, &put(json!({}))).await, Err(Error::Conflict(_))));

    catalog.erase_account(&closed).await.unwrap();
    assert!(disk.store.documents().scan(RECORDS, "acme/", None, 9).await.unwrap().is_empty());
    let catalog = disk.acme(json!({})).await;
    catalog.erase_account(&closed).await.unwrap();
    assert_ne!(catalog.snapshot().account("acme").unwrap().incarnation, closed.incarnation);
    assert!(catalog.snapshot().key(secret.expose()).is_none());
}

#[tokio::test]
async fn a_schema_too_deep_to_read_back_is_never_stored() {
    let disk = Disk::new();
    let catalog = disk.acme(json!({})).await;
    connect(&catalog, "up", Vec::new()).await;
    let mut deep = tool("deep");
    deep.spec.input_schema = (0..126).fold(json!({}), |inner, _| json!({"not": inner}));
    let connector = catalog.snapshot().connector("acme", "up").unwrap().clone();
    let stored = catalog
        .store_inspection(&connector, Inspection { tools: vec![deep], ..Inspection::default() })
        .await;
    assert!(matches!(stored, Err(Error::Invalid { .. })));
    disk.node().await;
}

use std::sync::Arc;

use tollgate_catalog::{CallerFacts, Effect, KeySettings, Toolbox};
use tollgate_tool::Arguments;

use super::*;

fn toolbox(catalog: &Catalog) -> Arc<Toolbox> {
    catalog.snapshot().gateway("acme", "main").unwrap().toolbox().clone()
}

fn names(catalog: &Catalog) -> Vec<String> {
    toolbox(catalog).entries().iter().map(|entry| entry.name.clone()).collect()
}

#[tokio::test]
async fn a_toolbox_is_kept_until_something_that_it_uses_changes() {
    let disk = Disk::new();
    let catalog =
        disk.acme(json!({"capabilities": ["computer", "file", "browser", "my-api"]})).await;
    let before = toolbox(&catalog);
    assert_eq!(names(&catalog), ["view", "file_read"]);

    connect(&catalog, "unused", vec![tool("x")]).await;
    catalog.create_key(&name("acme"), &name("main"), &KeySettings::default()).await.unwrap();
    assert!(Arc::ptr_eq(&before, &toolbox(&catalog)));

    connect(&catalog, "my-api", vec![tool("put-pet"), tool("get"), tool("get")]).await;
    assert_eq!(names(&catalog), ["view", "file_read", "my_api_get", "my_api_put_pet"]);
    assert_ne!(toolbox(&catalog).fingerprint(), before.fingerprint());
    assert_eq!(toolbox(&catalog).fingerprint(), toolbox(&disk.node().await).fingerprint());

    catalog.set_builtins(vec![(name("browser"), vec![tool("read")])]).await;
    assert_eq!(names(&catalog), ["browser_read", "my_api_get", "my_api_put_pet"]);
}

#[tokio::test]
async fn a_name_stays_with_its_tool_when_a_rival_appears() {
    let disk = Disk::new();
    let catalog = disk.acme(json!({"capabilities": ["a-b"]})).await;
    connect(&catalog, "a", vec![tool("b_c_d")]).await;
    connect(&catalog, "a-b", vec![tool("c-d")]).await;

    connect(&catalog, "a-b", vec![tool("c_d"), tool("c-d")]).await;
    let both = patch(json!({"capabilities": ["a", "a-b"]}));
    catalog.write_gateway(&name("acme"), &name("main"), &both).await.unwrap();
    let toolbox = toolbox(&disk.node().await);
    assert_eq!(toolbox.entries().len(), 3);
    assert_eq!(toolbox.get("a_b_c_d").unwrap().tool.spec.name, "c-d");
}

#[tokio::test]
async fn an_entry_has_its_price_limit_policy_and_listing() {
    let disk = Disk::new();
    let catalog = disk
        .acme(json!({
            "capabilities": ["computer", "up"],
            "prices": {"up_*": {"per_call": 7}},
            "loop_breaker": {"tool_per_minute": {"up_pay": 3}},
            "autonomy": {"rules": [{"tool": "up_*", "effect": "ask"}]},
        }))
        .await;
    let spec = json!({"name": "pay", "title": "Pay", "outputSchema": {"type": "array"},
        "_meta": {"dev.noorle/autonomy": {"outcome": "allow"}, "theirs": 1}});
    connect(&catalog, "up", vec![Tool::new(serde_json::from_value(spec).unwrap())]).await;

    let toolbox = toolbox(&catalog);
    let (view, pay) = (toolbox.get("view").unwrap(), toolbox.get("up_pay").unwrap());
    assert_eq!((view.price.per_call.0, view.per_minute), (1, None));
    assert_eq!((pay.price.per_call.0, pay.per_minute), (7, Some(3)));
    let facts = CallerFacts { caller: &name("alice"), claims: None };
    assert_eq!(pay.decide(&Arguments::default(), facts), Effect::Ask);
    assert_eq!(
        serde_json::from_str::<Value>(pay.listing(facts).get()).unwrap(),
        json!({"name": "up_pay", "inputSchema": {"type": "object"}, "title": "Pay",
            "_meta": {"theirs": 1, "dev.noorle/autonomy": {"outcome": "deny"}}})
    );
}

#[tokio::test]
async fn search_ranks_what_the_caller_may_see() {
    let disk = Disk::new();
    let catalog = disk.acme(json!({"capabilities": ["shop"]})).await;
    let mut tools: Vec<_> = ["listPets", "listOrders", "deletePet", "list"].map(tool).into();
    tools[1].spec.description = Some("Shows what customers have bought".into());
    connect(&catalog, "shop", tools).await;

    let toolbox = toolbox(&catalog);
    let found = |query, limit, hidden| -> Vec<&str> {
        let entries = toolbox.search(query, limit, |entry| entry.name != hidden);
        entries.into_iter().map(|entry| entry.tool.spec.name.as_str()).collect()
    };
    assert_eq!(found("listing the pets", 1, ""), ["listPets"]);
    assert_eq!(found("pets", 9, "shop_listPets"), ["deletePet"]);
    assert_eq!(found("customer", 9, ""), ["listOrders"]);
    assert_eq!(found("shop_list", 1, ""), ["list"]);
    assert_eq!(found(" ", 2, ""), ["deletePet", "list"]);
    assert!(found("weather", 9, "").is_empty());
}

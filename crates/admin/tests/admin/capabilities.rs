use serde_json::{Value, json};
use tollgate_connector::Definition;

use crate::harness::Api;

const UP: &str = "/v1/accounts/acme/connectors/up";
const CALC: &str = "/v1/accounts/acme/plugins/calc";

fn stored(api: &Api) -> Value {
    json!(api.catalog.snapshot().connector("acme", "up").unwrap().definition)
}

#[tokio::test]
async fn a_connector_keeps_its_secrets_and_outlives_a_failed_inspection() {
    let api = Api::acme().await;
    let early =
        api.ok("PUT /v1/accounts/acme/gateways/main", json!({"capabilities": ["up"]})).await;
    assert!(early["warnings"][0].as_str().unwrap().contains("no capability named up"));

    let definition = json!({"kind": "mcp", "url": "http://up.test/?key=hunter2", "headers": {"X-Key": "hunter3"}});
    let reply = api.ok(&format!("PUT {UP}"), definition).await;
    assert_eq!(reply["tools"][0]["name"], "up_get_thing");
    assert!(reply["warnings"][0].as_str().unwrap().starts_with("up_odd: its calls are refused"));
    let before = stored(&api);
    assert!(
        !format!("{reply} {} {}", api.get(UP).await, api.get("/v1/audit").await).contains("hunter")
    );

    assert_eq!(
        api.ok(&format!("PUT {UP}"), api.get(UP).await).await["revision"],
        reply["revision"]
    );
    api.refused(&format!("PATCH {UP}"), json!({"url": "http://up.test/broken"}), 400, "nonsense")
        .await;
    api.ok(&format!("POST {UP}/refresh"), Value::Null).await;
    assert_eq!(stored(&api), before);
    assert_eq!(
        api.column("/v1/accounts/acme/gateways/main/tools", "name").await,
        ["up_get_thing", "up_odd"]
    );
}

#[tokio::test]
async fn a_description_is_left_out_of_lists_and_kept_when_one_is_sent_back() {
    let api = Api::acme().await;
    api.ok(&format!("PUT {UP}"), json!({"kind": "openapi", "spec": "the text"})).await;
    let listed = api.get("/v1/accounts/acme/connectors").await["items"][0].clone();
    assert_eq!([&listed["spec"], &api.get(UP).await["spec"]], ["[omitted]", "the text"]);
    api.ok(&format!("PUT {UP}"), listed).await;
    assert!(
        matches!(serde_json::from_value(stored(&api)), Ok(Definition::Openapi(api)) if api.spec == "the text")
    );
}

#[tokio::test]
async fn plugin_versions_count_up_and_roll_back() {
    let api = Api::acme().await;
    assert_eq!(api.ok(&format!("PUT {CALC}"), json!("add")).await["version"], 1);
    assert_eq!(
        api.ok(&format!("PUT {CALC}"), json!("multiply")).await["tools"][0]["name"],
        "calc_multiply"
    );
    api.refused(&format!("PUT {CALC}"), Value::Null, 400, "not a component").await;
    assert_eq!(api.get(CALC).await["version"], 2);

    assert_eq!(
        api.ok(&format!("PATCH {CALC}"), json!({"version": 1})).await["tools"][0]["name"],
        "calc_add"
    );
    api.refused(&format!("PATCH {CALC}"), json!({"version": 3}), 400, "no version 3").await;
    let second = api.catalog.snapshot().plugin("acme", "calc", 2).unwrap().clone();
    assert_eq!(api.catalog.plugin_bytes(&second).await.unwrap(), "multiply");

    for _ in 3..=22 {
        api.ok(&format!("PUT {CALC}"), json!("add")).await;
    }
    assert_eq!(api.get(CALC).await["versions"][0]["version"], 3);
    assert!(api.catalog.plugin_bytes(&second).await.is_err());
}

#[tokio::test]
async fn a_capabilitys_name_is_its_own() {
    let api = Api::acme().await;
    api.ok("PUT /v1/accounts/acme/plugins/up", json!("add")).await;
    api.refused(
        &format!("PUT {UP}"),
        json!({"kind": "stdio", "command": "x"}),
        409,
        "a plugin is named up",
    )
    .await;
    api.refused("PUT /v1/accounts/acme/plugins/browser", json!("add"), 400, "built-in").await;
}

#[tokio::test]
async fn a_skill_is_replaced_and_deleted_with_its_archive() {
    let api = Api::acme().await;
    let path = "/v1/accounts/acme/skills/report";
    let current = || api.catalog.snapshot().skills("acme").next().cloned();
    api.ok(&format!("PUT {path}"), json!("first")).await;
    let first = current().unwrap();
    api.ok(&format!("PUT {path}"), json!("second")).await;
    assert_eq!(api.get(path).await["description"], "6 bytes");
    assert_eq!(api.catalog.skill_bytes(&current().unwrap()).await.unwrap(), "second");
    assert!(api.catalog.skill_bytes(&first).await.is_err());
    api.ok(&format!("DELETE {path}"), Value::Null).await;
    assert!(current().is_none());
}

#[tokio::test]
async fn a_tenant_cannot_redirect_or_hide_the_operators_connectors() {
    let api = Api::acme().await;
    let tenant = api.tenant().await;
    let theirs = json!({"kind": "mcp", "url": "http://tenant.test/"});
    api.ok(
        &format!("PUT {UP}"),
        json!({"kind": "mcp", "url": "http://up.test/", "headers": {"X-Key": "k"}}),
    )
    .await;
    for method in ["PUT", "PATCH", "DELETE"] {
        api.refused_as(&tenant, &format!("{method} {UP}"), theirs.clone(), 403, "operator manages")
            .await;
    }
    api.ok("PUT /v1/plugins/calc", json!("add")).await;
    api.refused_as(&tenant, "PUT /v1/accounts/acme/connectors/calc", theirs, 409, "shared").await;
}

#[tokio::test]
async fn a_tenants_address_never_gains_the_operators_reach() {
    let api = Api::acme().await;
    api.ok("PATCH /v1/accounts/acme/gateways/main", json!({"all_own_capabilities": true})).await;
    api.ok_as(
        &api.tenant().await,
        &format!("PUT {UP}"),
        json!({"kind": "mcp", "url": "http://tenant.test/"}),
    )
    .await;
    assert!(api.catalog.snapshot().gateway("acme", "main").unwrap().has_capability("up"));

    api.ok(&format!("PATCH {UP}"), json!({"auth": {"type": "per_caller", "oauth": {"authorization_url": "http://id.test/", "token_url": "http://id.test/", "client_id": "me"}}})).await;
    api.ok(&format!("PATCH {UP}"), json!({"url": "http://up.test/", "auth": null})).await;
    assert_eq!(
        *api.workers.orders.lock(),
        ["inspect as Tenant", "inspect as Tenant", "inspect as Operator"]
    );
}

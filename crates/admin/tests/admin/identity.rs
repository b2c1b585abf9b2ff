use serde_json::{Value, json};
use tollgate_admin::Admin;

use crate::description::operations;
use crate::harness::{Api, OPERATOR};

/// All that an account's token may do. A new operation is closed to it until it is named here.
const TENANTS_OPERATIONS: &str = "get_account list_calls get_call read_feed get_usage \
    summarize_account call_tool \
    list_gateways get_gateway list_tools list_keys create_key get_key revoke_key \
    list_credentials get_credential put_credential delete_credential \
    list_connectors get_connector put_connector patch_connector refresh_connector delete_connector \
    list_plugins get_plugin upload_plugin activate_plugin_version delete_plugin \
    list_skills get_skill upload_skill delete_skill create_login end_login get_identity";

#[tokio::test]
async fn every_operation_is_closed_to_strangers_and_to_other_tenants() {
    let api = Api::acme().await;
    api.ok("PUT /v1/accounts/zenith", json!({})).await;
    let tenant = api.tenant().await;
    let mut open = Vec::new();
    for (method, template, operation) in operations(&api.router).await {
        let id = operation["operationId"].as_str().unwrap();
        let status = async |token: &str, account: &str| {
            let path = template.replace("{account}", account).replace(['{', '}'], "");
            api.send(token, &format!("{method} {path}"), &[], Value::Null).await.status
        };
        if status("wrong", "acme").await != 401 {
            open.push(id);
            continue;
        }
        let allowed = TENANTS_OPERATIONS.split(' ').any(|each| each == id);
        assert_eq!(status(&tenant, "acme").await != 403, allowed, "{id}");
        if template.contains("{account}") {
            assert_eq!(
                [status(&tenant, "zenith").await, status(&tenant, "nobody").await],
                [403; 2],
                "{id}"
            );
        }
    }
    open.sort_unstable();
    assert_eq!(open, ["exchange_login", "get_description", "get_metrics"]);
}

#[tokio::test]
async fn a_tenant_sets_no_caps_and_its_token_can_expire() {
    let api = Api::acme().await;
    let (tenant, keys) = (api.tenant().await, "POST /v1/accounts/acme/gateways/main/keys");
    let key = api.ok_as(&tenant, keys, json!({})).await;
    api.refused_as(&tenant, keys, json!({"cap": {"credits": 1, "per": "day"}}), 403, "cap").await;

    let old = api
        .ok("POST /v1/accounts/acme/tokens", json!({"expires_at": "2020-01-01T00:00:00Z"}))
        .await;
    for secret in [&old["token"], &key["key"]] {
        api.refused_as(secret.as_str().unwrap(), "GET /v1/me", Value::Null, 401, "token").await;
    }
}

#[tokio::test]
async fn the_audit_log_says_who_changed_what() {
    let api = Api::acme().await;
    api.ok("PUT /v1/plans/pro", json!({})).await;
    let tenant = api.tenant().await;
    api.ok_as(&tenant, "PUT /v1/accounts/acme/plugins/p", json!("add")).await;
    api.refused_as(&tenant, "DELETE /v1/accounts/acme", Value::Null, 403, "operator").await;

    let paths = api.column("/v1/audit", "path").await;
    let ends: Vec<_> =
        paths.iter().map(|path| path.as_str().unwrap().rsplit('/').next().unwrap()).collect();
    assert_eq!(ends, ["p", "tokens", "pro", "main", "credits", "acme"]);
    let of_acme = api.get("/v1/audit?account=acme").await["items"].clone();
    assert!(of_acme[0]["actor"].as_str().unwrap().starts_with("acme/tok_"));
    assert_eq!(
        [&of_acme[3]["actor"], &of_acme[3]["status"], &of_acme[3]["detail"]["amount"]],
        [&json!("operator"), &json!(200), &json!(100)]
    );
}

async fn sign_in(api: &Api, token: &str) -> String {
    let code = json!({"code": api.ok_as(token, "POST /v1/logins", Value::Null).await["code"]});
    api.refused_as(code["code"].as_str().unwrap(), "GET /v1/me", Value::Null, 401, "token").await;
    let session = api.ok_as("", "POST /v1/logins/exchange", code.clone()).await;
    api.refused_as("", "POST /v1/logins/exchange", code, 401, "has been used").await;
    session["token"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_session_comes_from_a_one_time_link_and_ends_with_its_token() {
    let mut api = Api::acme().await;
    let tenants = sign_in(&api, &api.tenant().await).await;
    let me = api.ok_as(&tenants, "GET /v1/me", Value::Null).await;
    assert_eq!(me["account"], "acme");
    api.refused_as(&tenants, "POST /v1/logins", Value::Null, 403, "prolong").await;
    api.ok(
        &format!("DELETE /v1/accounts/acme/tokens/{}", me["token"].as_str().unwrap()),
        Value::Null,
    )
    .await;
    api.refused_as(&tenants, "GET /v1/me", Value::Null, 401, "token").await;

    let (left, kept) = (sign_in(&api, OPERATOR).await, sign_in(&api, OPERATOR).await);
    api.ok_as(&left, "DELETE /v1/logins/current", Value::Null).await;
    api.refused_as(&left, "GET /v1/me", Value::Null, 401, "token").await;
    api.ok_as(&kept, "GET /v1/accounts", Value::Null).await;
    api.router =
        Admin::new(api.catalog.clone(), api.ledger.clone(), api.workers.clone(), "another token")
            .router();
    api.refused_as(&kept, "GET /v1/me", Value::Null, 401, "token").await;
}

#[tokio::test]
async fn one_tenants_stalled_uploads_are_limited_and_delay_nobody_else() {
    let api = Api::acme().await;
    let tenant = api.tenant().await;
    let (mut senders, mut uploads) = (Vec::new(), tokio::task::JoinSet::new());
    for _ in 0..9 {
        let (sender, body) = futures::channel::mpsc::channel::<std::io::Result<bytes::Bytes>>(1);
        let request = http::Request::put("/v1/accounts/acme/plugins/p")
            .header("authorization", format!("Bearer {tenant}"));
        let (router, request) =
            (api.router.clone(), request.body(axum::body::Body::from_stream(body)).unwrap());
        uploads.spawn(async move { crate::harness::send(&router, request).await.status });
        senders.push(sender);
    }
    assert_eq!(uploads.join_next().await.unwrap().unwrap(), 429);
    api.ok("PUT /v1/accounts/acme/plugins/q", json!("add")).await;

    drop(senders);
    assert_eq!(uploads.join_all().await, [400; 8]);
    api.ok_as(&tenant, "PUT /v1/accounts/acme/plugins/p", json!("add")).await;
}

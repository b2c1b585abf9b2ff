use serde_json::{Value, json};
use tollgate_model::Timestamp;

use crate::harness::Api;

const MAIN: &str = "/v1/accounts/acme/gateways/main";

#[tokio::test]
async fn a_gateway_has_its_documented_defaults() {
    let gateway = Api::acme().await.get(MAIN).await;
    let expected = json!({
        "url": "https://tools.test/base/mcp/acme/main",
        "capabilities": ["computer"], "presentation": "direct", "anonymous": false,
        "rate_limit": {"per_minute": 600, "initialize_per_minute": 600},
        "cap": null, "caller_cap": null, "autonomy": null, "warnings": [],
        "sandbox": {"memory_mb": 2048, "cpus": 1, "processes": 512, "disk_mb": 5120, "idle_seconds": 600, "network": [], "credentials": {}},
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&gateway[field], value, "{field}");
    }
}

#[tokio::test]
async fn bad_settings_are_refused_by_name_and_change_nothing() {
    let api = Api::acme().await;
    let before = api.get(MAIN).await;
    for (settings, naming) in [
        (json!({"sandbox": {"memroy_mb": 1}}), "memroy_mb"),
        (json!({"prices": {"[": {}}}), "prices"),
        (json!({"prices": {"*": {"per_call": 1.5}}}), "per_call"),
        (json!({"rate_limit": {"per_minute": 1_000_000_001}}), "rate_limit.per_minute"),
        (
            json!({"autonomy": {"rules": [{"when": "args.(", "effect": "deny"}]}}),
            "autonomy.rules[0].when",
        ),
        (json!({"loop_breaker": {"max_in_flight": 0}}), "max_in_flight"),
        (json!({"allowed_origins": ["https://app.test/"]}), "as https://app.test,"),
        (json!({"oauth": {"issuer": "me", "audience": "a"}}), "oauth.issuer"),
        (json!({"sandbox": {"network": ["https://a.test"]}}), "sandbox.network"),
        (json!({"sandbox": {"credentials": {"a.test": {"X-Key": "a\nb"}}}}), "X-Key"),
        (json!({"sub_agent": {"credential": "[hidden]"}}), "placeholder"),
        (json!({"plan": "gold"}), "gold"),
    ] {
        api.refused(&format!("PATCH {MAIN}"), settings, 400, naming).await;
    }
    assert_eq!(api.get(MAIN).await, before);
}

#[tokio::test]
async fn secrets_are_never_read_back_and_survive_a_round_trip() {
    let api = Api::acme().await;
    let settings = json!({"sandbox": {"credentials": {"a.test": {"X-Key": "hunter2"}}}, "sub_agent": {"credential": "hunter3"}});
    let reply = api.ok(&format!("PUT {MAIN}"), settings).await;
    api.ok(&format!("PUT {MAIN}"), reply.clone()).await;
    api.ok(
        &format!("PATCH {MAIN}"),
        json!({"sandbox": {"cpus": 0.5}, "sub_agent": {"max_turns": 3}}),
    )
    .await;
    assert!(!format!("{reply} {}", api.get("/v1/audit").await).contains("hunter"));

    let settings = api.catalog.snapshot().gateway("acme", "main").unwrap().settings.clone();
    assert_eq!(settings.sandbox.credentials["a.test"]["X-Key"].expose(), "hunter2");
    assert_eq!(settings.sub_agent.as_ref().unwrap().credential.expose(), "hunter3");
}

#[tokio::test]
async fn a_key_is_shown_once_and_dies_with_its_gateway() {
    let api = Api::acme().await;
    let made = api.ok(&format!("POST {MAIN}/keys"), json!({"subject": "alice"})).await;
    let (secret, path) =
        (made["key"].as_str().unwrap(), format!("{MAIN}/keys/{}", made["id"].as_str().unwrap()));
    assert!(
        !format!("{} {}", api.get(&format!("{MAIN}/keys")).await, api.get("/v1/audit").await)
            .contains(secret)
    );

    api.ok(&format!("PATCH {path}"), json!({"expires_at": "2020-01-01T00:00:00Z"})).await;
    let key = api.catalog.snapshot().key(secret).unwrap().0.clone();
    assert!(key.is_expired(Timestamp::now()) && key.subject.as_str() == "alice");

    api.ok("PUT /v1/accounts/acme/gateways/other", json!({})).await;
    api.refused(&format!("DELETE {}", path.replace("main", "other")), Value::Null, 404, "key")
        .await;
    api.ok(&format!("DELETE {MAIN}"), Value::Null).await;
    api.ok(&format!("PUT {MAIN}"), json!({})).await;
    assert!(api.catalog.snapshot().key(secret).is_none());
}

#[tokio::test]
async fn one_change_to_a_plan_reaches_every_follower() {
    let api = Api::acme().await;
    api.ok("PUT /v1/connectors/up", json!({"kind": "mcp", "url": "http://up.test/"})).await;
    api.ok("PUT /v1/plans/pro", json!({"capabilities": ["up"], "rate_limit": {"per_minute": 5}}))
        .await;
    api.ok("PUT /v1/accounts/zenith", json!({})).await;
    let other = "/v1/accounts/zenith/gateways/g";
    api.ok(&format!("PUT {other}"), json!({"plan": "pro"})).await;
    let own = api.ok(&format!("PATCH {MAIN}"), json!({"plan": "pro", "anonymous": true})).await;
    api.ok(&format!("PUT {MAIN}"), own).await;

    api.ok("PATCH /v1/plans/pro", json!({"prices": {"up_get*": {"per_call": 9}}})).await;
    for (gateway, anonymous) in [(MAIN, true), (other, false)] {
        let prices = api.column(&format!("{gateway}/tools"), "price").await;
        assert_eq!(prices.iter().map(|price| &price["per_call"]).collect::<Vec<_>>(), [9, 1]);
        assert_eq!(api.get(gateway).await["effective"]["anonymous"], anonymous);
    }
    api.refused("DELETE /v1/plans/pro", Value::Null, 409, "acme/main").await;
}

#[tokio::test]
async fn the_policy_tester_says_which_rule_decided_and_why() {
    let api = Api::acme().await;
    api.ok("PUT /v1/accounts/acme/plugins/calc", json!("add")).await;
    let rules = json!([{"tool": "x", "effect": "deny"}, {"tool": "calc_*", "when": "args.n > 5", "effect": "ask"}]);
    api.ok(&format!("PUT {MAIN}"), json!({"capabilities": ["calc"], "autonomy": {"rules": rules}}))
        .await;
    let line = format!("POST {MAIN}/policy/test");

    let asked = api.ok(&line, json!({"tool": "calc_add", "arguments": {"n": 6}})).await;
    assert_eq!(
        [&asked["effect"], &asked["rule"], &asked["outcome"]],
        [&json!("ask"), &json!(1), &json!("may_deny_on_args")]
    );
    let failed = api.ok(&line, json!({"tool": "calc_add", "arguments": {"n": "six"}})).await;
    assert!(
        failed["effect"] == "deny"
            && failed["error"].is_string()
            && failed["invalid_arguments"].is_string()
    );
    assert_eq!(api.ok(&line, json!({"tool": "calc_add", "autonomy": {}})).await["effect"], "allow");
}

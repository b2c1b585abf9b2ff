use std::sync::atomic::Ordering;

use serde_json::{Value, json};
use tollgate_store::Space;

use crate::harness::{Api, OPERATOR};

const ACME: &str = "/v1/accounts/acme";

#[tokio::test]
async fn put_replaces_patch_merges_and_a_reply_can_be_sent_back() {
    let api = Api::acme().await;
    let cap = json!({"credits": 5, "per": "day"});
    api.ok("PUT /v1/accounts/acme", json!({"cap": cap, "credit_limit": 7})).await;
    let patched = api.ok("PATCH /v1/accounts/acme", json!({"suspended": true})).await;
    assert_eq!(
        [&patched["cap"], &patched["credit_limit"], &patched["balance"]],
        [&cap, &json!(7), &json!(100)]
    );
    assert_eq!(api.ok("PUT /v1/accounts/acme", patched.clone()).await, patched);

    let replaced = api.ok("PUT /v1/accounts/acme", Value::Null).await;
    assert_eq!(
        [&replaced["cap"], &replaced["suspended"], &replaced["cycle_day"]],
        [&Value::Null, &json!(false), &json!(1)]
    );
    api.refused("PATCH /v1/accounts/nobody", json!({}), 404, "nobody").await;
}

#[tokio::test]
async fn every_bad_request_is_a_problem_that_names_its_cause() {
    let api = Api::acme().await;
    for (line, body, status, naming) in [
        ("PUT /v1/accounts/acme", json!({"suspnded": true}), 400, "suspnded"),
        ("PUT /v1/accounts/acme", json!({"balance": 9}), 400, "balance"),
        ("PUT /v1/accounts/acme", json!({"cycle_day": 32}), 400, "cycle_day"),
        (
            "PUT /v1/accounts/acme",
            json!({"cap": {"credits": -1, "per": "day"}}),
            400,
            "cap.credits",
        ),
        ("PUT /v1/accounts/acme", json!("{"), 400, "JSON object"),
        ("PUT /v1/accounts/acme", json!([]), 400, "JSON object"),
        ("PUT /v1/accounts/acme", json!(r#"{"cap":"#.repeat(10_000)), 400, "recursion limit"),
        ("PUT /v1/accounts/acme", json!(" ".repeat(2 << 20)), 413, "1 MiB"),
        ("PUT /v1/accounts/a%2Fb", json!({}), 400, "account name"),
        ("PUT /v1/accounts/%ff", json!({}), 400, "UTF-8"),
        ("POST /v1/accounts/acme/credits", json!({"amount": 0}), 400, "amount"),
        ("POST /v1/accounts/acme/credits", json!({"amount": u64::MAX}), 400, "at most"),
        ("POST /v1/accounts/nobody/credits", json!({"amount": 1}), 404, "nobody"),
        ("GET /v1/accounts?limit=1001", Value::Null, 400, "limit"),
        ("GET /v1/accounts?cursor=!", Value::Null, 400, "cursor"),
        ("GET /v1/accounts/acme/usage?form=2027-01-01", Value::Null, 400, "form"),
        ("GET /v2", Value::Null, 404, "no such path"),
        ("POST /v1/accounts/acme", Value::Null, 405, "POST"),
    ] {
        api.refused(line, body, status, naming).await;
    }
    assert_eq!(api.get(ACME).await["balance"], 100);
}

#[tokio::test]
async fn a_body_saved_with_a_byte_order_mark_is_read() {
    let written = Api::empty()
        .await
        .ok("PUT /v1/accounts/a", json!("\u{feff}{\r\n\"cycle_day\": 9}\r\n"))
        .await;
    assert_eq!(written["cycle_day"], 9);
}

#[tokio::test]
async fn lists_page_without_gaps_or_repeats() {
    let api = Api::empty().await;
    for name in ["d", "b", "a", "e", "c"] {
        api.ok(&format!("PUT /v1/accounts/{name}"), json!({})).await;
    }
    assert_eq!(api.column("/v1/accounts", "name").await, ["a", "b", "c", "d", "e"]);
    assert_eq!(api.get("/v1/accounts?limit=5").await["next_cursor"], Value::Null);
}

#[tokio::test]
async fn a_repeated_top_up_counts_once() {
    let api = Api::acme().await;
    let top_up = |amount| {
        api.send(
            OPERATOR,
            "POST /v1/accounts/acme/credits",
            &[("idempotency-key", "k")],
            json!({"amount": amount}),
        )
    };
    assert_eq!(
        [top_up(5).await.status, top_up(5).await.status, top_up(6).await.status],
        [200, 200, 409]
    );
    assert_eq!(api.get(ACME).await["credited"], 105);
}

#[tokio::test]
async fn a_deletion_that_breaks_off_is_finished_and_leaves_nothing() {
    let api = Api::acme().await;
    api.ok("PUT /v1/accounts/acme/plugins/p", json!("add")).await;
    api.ok("PUT /v1/accounts/acme/skills/s", json!("archive")).await;
    let token = api.tenant().await;
    api.charge("alice", 1, Default::default()).await;

    api.workers.down.store(true, Ordering::SeqCst);
    api.refused("DELETE /v1/accounts/acme", Value::Null, 503, "away").await;
    api.refused("GET /v1/accounts/acme", Value::Null, 404, "acme").await;
    api.refused("PUT /v1/accounts/acme", json!({}), 409, "being deleted").await;
    api.refused_as(&token, "GET /v1/me", Value::Null, 401, "token").await;

    api.workers.down.store(false, Ordering::SeqCst);
    let mut changes = api.catalog.changes();
    tokio::spawn(api.admin.run());
    changes.changed().await.unwrap();
    assert_eq!(*api.workers.orders.lock(), ["purge acme"]);
    for space in [Space::followed("catalog"), Space::new("catalog-blobs")] {
        assert_eq!(api.store.documents().scan(space, "acme/", None, 9).await.unwrap(), []);
    }
    assert_eq!(api.ok("PUT /v1/accounts/acme", json!({})).await["credited"], 0);
    assert_eq!(api.get("/v1/accounts/acme/calls").await["items"], json!([]));
}

#[tokio::test]
async fn the_first_start_is_funded_once_even_after_a_crash() {
    let api = Api::empty().await;
    let account = api.catalog.begin_bootstrap().await.unwrap().unwrap();
    api.ledger.credit(&account, tollgate_model::Credits(1_000_000_000_000), None).await.unwrap();

    let key = api.admin.bootstrap(Some("chosen")).await.unwrap().unwrap();
    assert_eq!(api.admin.bootstrap(Some("chosen")).await.unwrap(), None);
    assert_eq!(api.get("/v1/accounts/default").await["credited"], 1_000_000_000_000_u64);
    assert!(
        [key.as_str(), "chosen"].iter().all(|secret| api.catalog.snapshot().key(secret).is_some())
    );
}

#[tokio::test]
async fn nodes_sessions_and_backups_reach_the_deployment() {
    let api = Api::empty().await;
    assert_eq!(api.column("/v1/nodes", "id").await, ["n1", "n2"]);
    api.ok("POST /v1/nodes/n2/drain", Value::Null).await;
    api.refused("POST /v1/nodes/n3/drain", Value::Null, 404, "n3").await;
    assert_eq!(api.get("/v1/sessions/s1").await["subject"], "alice");
    api.ok("DELETE /v1/sessions/s1", Value::Null).await;
    assert_eq!(*api.workers.orders.lock(), ["drain n2", "stop s1"]);
    assert_eq!(api.send(OPERATOR, "GET /v1/backup", &[], Value::Null).await.text, "an archive");
}

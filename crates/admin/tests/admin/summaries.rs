use std::time::Duration;

use serde_json::{Value, json};
use tollgate_ledger::Limits;

use crate::harness::Api;

#[tokio::test]
async fn an_accounts_summary_has_every_day_and_ranks_by_net_cost() {
    let api = Api::acme().await;
    api.charge("ann", 3, Limits::default()).await;
    api.charge("ann", 2, Limits::default()).await;
    let call = api.charge("bob", 8, Limits::default()).await;
    api.ok("POST /v1/accounts/acme/refunds", json!({"call_id": call, "amount": 4})).await;

    let summary = api.get("/v1/accounts/acme/usage/summary?days=7").await;
    let tally =
        |name, calls, cost| json!({"name": name, "calls": calls, "errors": 0, "cost": cost});
    assert_eq!(summary["total"], tally("total", 3, 9));
    assert_eq!(summary["callers"], json!([tally("ann", 2, 5), tally("bob", 1, 4)]));
    assert_eq!(summary["tools"], json!([tally("view", 3, 9)]));
    let days = summary["days"].as_array().unwrap();
    let costs: Vec<_> = days.iter().map(|day| day["cost"].as_u64().unwrap()).collect();
    assert_eq!((costs.len(), costs[0], costs.iter().sum::<u64>()), (7, 0, 9));
    api.refused("GET /v1/accounts/acme/usage/summary?days=0", Value::Null, 400, "days").await;
}

#[tokio::test]
async fn the_deployments_summary_catches_up_with_new_calls() {
    let api = Api::acme().await;
    assert_eq!(api.get("/v1/usage/summary").await["total"]["calls"], 0);
    api.charge("ann", 3, Limits::default()).await;
    let caught_up = tokio::time::timeout(Duration::from_secs(60), async {
        loop {
            let summary = api.get("/v1/usage/summary").await;
            if summary["total"]["calls"] == 1 {
                return summary;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    });
    let summary = caught_up.await.unwrap();
    assert_eq!(summary["accounts"], json!([{"name": "acme", "calls": 1, "errors": 0, "cost": 3}]));
    assert_eq!(summary["callers"], json!([]));
}

#[tokio::test]
async fn accounts_are_found_by_any_part_of_their_name() {
    let api = Api::acme().await;
    for name in ["Big-CO", "bigger", "cobalt"] {
        api.ok(&format!("PUT /v1/accounts/{name}"), json!({})).await;
    }
    let first = api.get("/v1/accounts?search=cO&limit=1").await;
    let cursor = first["next_cursor"].as_str().unwrap();
    let second = api.get(&format!("/v1/accounts?search=cO&limit=1&cursor={cursor}")).await;
    assert_eq!([&first["items"][0]["name"], &second["items"][0]["name"]], ["Big-CO", "cobalt"]);
    assert_eq!(second["next_cursor"], Value::Null);
}

use aws_lc_rs::hmac;
use axum::Router;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tollgate_ledger::{Limits, Terms};
use tollgate_model::{Cap, Credits, Period};

use crate::harness::{Api, OPERATOR, serve};

#[tokio::test]
async fn calls_usage_and_the_feed_add_up_to_the_ledger_after_a_refund() {
    let api = Api::acme().await;
    let mut calls = Vec::new();
    for (caller, cost) in [("ann", 1), ("bob", 2), ("cy", 4), ("ann", 8)] {
        calls.push(api.charge(caller, cost, Limits::default()).await);
    }
    let refunded =
        api.ok("POST /v1/accounts/acme/refunds", json!({"call_id": calls[3], "amount": 3})).await;
    assert_eq!(refunded["spent"], 12);
    api.refused(
        "POST /v1/accounts/acme/refunds",
        json!({"call_id": calls[3], "amount": 6}),
        409,
        "more than",
    )
    .await;

    assert_eq!(api.column("/v1/accounts/acme/calls", "cost").await, [8, 4, 2, 1]);
    assert_eq!(api.get(&format!("/v1/accounts/acme/calls/{}", calls[3])).await["refunded"], 3);
    assert_eq!(
        api.column("/v1/accounts/acme/usage", "cost")
            .await
            .iter()
            .filter_map(Value::as_u64)
            .sum::<u64>(),
        12
    );
    assert_eq!(
        api.get("/v1/accounts/acme/usage?to=2020-01-01T00:00:00+02:00").await["items"],
        json!([])
    );
    assert_eq!(api.get("/v1/accounts/acme/verify").await["problems"], json!([]));

    let feed = api.get("/v1/accounts/acme/feed").await;
    let amounts: Vec<_> =
        feed["items"].as_array().unwrap().iter().map(|item| &item["amount"]).collect();
    assert_eq!(amounts, [100, 1, 2, 4, 8, 3]);
    let later = api.charge("ann", 5, Limits::default()).await;
    let news = api
        .get(&format!("/v1/accounts/acme/feed?cursor={}", feed["next_cursor"].as_str().unwrap()))
        .await;
    assert_eq!(
        (news["items"].as_array().unwrap().len(), &news["items"][0]["call_id"]),
        (1, &json!(later))
    );
}

#[tokio::test]
async fn a_callers_name_stays_text_in_a_spreadsheet() {
    let api = Api::acme().await;
    api.charge("=1+1;@SUM(A1),\"x\"", 2, Limits::default()).await;
    let csv = api
        .send(OPERATOR, "GET /v1/accounts/acme/usage", &[("accept", "text/csv")], Value::Null)
        .await
        .text;
    let lines: Vec<_> = csv.lines().collect();
    assert_eq!(lines[0], "day,gateway,caller,tool,calls,errors,cost,refunded");
    assert_eq!(&lines[1][10..], r#",main,"'=1+1;'@SUM(A1),""x""",view,1,0,2,0"#);
}

#[tokio::test]
async fn a_webhook_is_signed_and_sent_again_until_it_is_taken() {
    let (seen, mut deliveries) = mpsc::unbounded_channel();
    let refusals = std::sync::Arc::new(parking_lot::Mutex::new(vec![StatusCode::BAD_GATEWAY]));
    let receiver = serve(Router::new().fallback(async move |headers: HeaderMap, body: String| {
        seen.send((headers, body)).unwrap();
        refusals.lock().pop().unwrap_or(StatusCode::OK)
    }))
    .await;
    let api = Api::acme().await;
    let made =
        api.ok("PUT /v1/webhooks/ops", json!({"url": receiver, "events": ["balance.low"]})).await;
    assert_eq!(api.get("/v1/webhooks/ops").await["secret"], Value::Null);
    tokio::spawn(api.admin.run());

    let terms = Terms { low_balance: Some(50), ..Terms::default() };
    api.charge("ann", 60, Limits { terms, ..Limits::default() }).await;
    let (first, second) = (deliveries.recv().await.unwrap(), deliveries.recv().await.unwrap());
    assert_eq!((&first.0["webhook-id"], &first.1), (&second.0["webhook-id"], &second.1));
    let (headers, body) = second;
    let event: Value = serde_json::from_str(&body).unwrap();
    assert_eq!(event["data"], json!({"account": "acme", "balance": 40, "threshold": 50}));

    let header = |name: &str| headers[name].to_str().unwrap();
    let decode = |text: &str, prefix: &str| {
        BASE64_STANDARD.decode(text.strip_prefix(prefix).unwrap()).unwrap()
    };
    let key =
        hmac::Key::new(hmac::HMAC_SHA256, &decode(made["secret"].as_str().unwrap(), "whsec_"));
    let signed = format!("{}.{}.{body}", header("webhook-id"), header("webhook-timestamp"));
    hmac::verify(&key, signed.as_bytes(), &decode(header("webhook-signature"), "v1,")).unwrap();

    api.ok("PATCH /v1/webhooks/ops", json!({"events": null})).await;
    let caller = Some(Cap { credits: Credits(5), per: Period::Day });
    api.charge("bob", 5, Limits { caller, ..Limits::default() }).await;
    let event: Value = serde_json::from_str(&deliveries.recv().await.unwrap().1).unwrap();
    assert_eq!(
        [&event["type"], &event["data"]["scope"], &event["data"]["caller"]],
        ["cap.reached", "caller", "bob"]
    );
}

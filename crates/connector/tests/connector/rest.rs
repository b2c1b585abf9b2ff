//! REST APIs.

use axum::response::IntoResponse;
use http::StatusCode;
use serde_json::json;
use tollgate_connector::Connector;
use tollgate_tool::{ReplyKind, Tool};

use crate::client::{arguments, call_by, connector, reason, text};
use crate::mock::{Mock, hang_up};

const SPEC: &str = "
openapi: 3.0.3
info: {title: Orders, version: '1'}
paths:
  /orders/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get: {operationId: look, responses: {'200': {description: ok}}}
    post: {operationId: pay, responses: {'200': {description: ok}}}
";

async fn orders(upstream: &Mock) -> (Connector, Tool, Tool) {
    let base_url = format!("{}/v1?key=hunter-two", upstream.url);
    let headers = json!({"X-Key": "hunter-one"});
    let api = connector(
        json!({"kind": "openapi", "spec": SPEC, "base_url": base_url, "headers": headers}),
    );
    let [look, pay] = api.inspect().await.unwrap().tools.try_into().unwrap();
    (api, look, pay)
}

#[tokio::test]
async fn a_call_carries_the_credentials_and_the_derived_key() {
    let upstream = Mock::http(|_| "paid".into_response()).await;
    let ((api, _, pay), mut call) = (orders(&upstream).await, call_by("alice"));
    call.upstream_key = Some("derived".into());
    assert_eq!(text(api.call(&pay, &arguments(r#"{"id":"7"}"#), &call).await.unwrap()), "paid");
    let sent = &upstream.all("POST")[0];
    assert_eq!(sent.head.uri, "/v1/orders/7?key=hunter-two");
    assert_eq!([sent.header("x-key"), sent.header("idempotency-key")], ["hunter-one", "derived"]);
}

#[tokio::test]
async fn an_error_status_is_a_result_without_the_secret() {
    let upstream = Mock::http(|seen| {
        (StatusCode::INTERNAL_SERVER_ERROR, format!("bad {}", seen.header("x-key"))).into_response()
    });
    let (api, _, pay) = orders(&upstream.await).await;
    let reply = api.call(&pay, &arguments(r#"{"id":"7"}"#), &call_by("alice")).await.unwrap();
    assert_eq!(reply.kind, ReplyKind::Error);
    assert!(text(reply).contains("bad [hidden]"));
}

#[tokio::test]
async fn only_a_get_is_repeated_when_its_answer_is_lost() {
    let upstream = Mock::http(|_| hang_up()).await;
    let (api, look, pay) = orders(&upstream).await;
    for tool in [pay, look] {
        let failure = api.call(&tool, &arguments(r#"{"id":"7"}"#), &call_by("alice")).await;
        assert_eq!(reason(&failure.unwrap_err()), "lost");
    }
    assert_eq!(upstream.methods(), ["POST", "GET", "GET"]);
}

#[tokio::test]
async fn a_broken_description_names_its_fault() {
    let spec = SPEC.replace("openapi: 3.0.3", "");
    let failure = connector(json!({"kind": "openapi", "spec": spec})).inspect().await.unwrap_err();
    assert!(failure.to_string().to_lowercase().contains("openapi"), "{failure}");
}

//! One call is one trace in a real Jaeger, whichever nodes it crosses.

use std::collections::BTreeSet;

use axum::body::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use prost::Message;
use serde_json::{Map, Value, json};

use super::services::Service;
use crate::support::upstream::Mock;
use crate::support::{Answer, Cluster, client, eventually};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLERS_SPAN: &str = "00f067aa0ba902b7";
const UPSTREAMS_SPAN: &str = "00000000000000aa";

fn tags<'a>(attributes: impl Iterator<Item = &'a KeyValue>) -> Map<String, Value> {
    let text = |attribute: &KeyValue| match attribute.value.clone().unwrap().value.unwrap() {
        Any::StringValue(text) => text,
        Any::IntValue(number) => number.to_string(),
        other => format!("{other:?}"),
    };
    attributes.map(|attribute| (attribute.key.clone(), text(attribute).into())).collect()
}

/// This Jaeger is from before OTLP, so spans reach it in Zipkin's form, with a service for each node.
fn to_zipkin(export: &[u8]) -> Vec<Value> {
    let mut spans = Vec::new();
    for batch in ExportTraceServiceRequest::decode(export).unwrap().resource_spans {
        let resource = tags(batch.resource.unwrap().attributes.iter());
        let service = ["service.name", "service.instance.id"]
            .map(|key| resource[key].as_str().unwrap())
            .join(" ");
        spans.extend(batch.scope_spans.iter().flat_map(|scope| &scope.spans).map(|span| {
            json!({
                "traceId": hex::encode(&span.trace_id),
                "id": hex::encode(&span.span_id),
                "parentId": Some(hex::encode(&span.parent_span_id)).filter(|id| !id.is_empty()),
                "name": span.name,
                "timestamp": span.start_time_unix_nano / 1000,
                "duration": ((span.end_time_unix_nano - span.start_time_unix_nano) / 1000).max(1),
                "localEndpoint": {"serviceName": service},
                "tags": tags(span.attributes.iter()),
                "annotations": span.events.iter().map(|event| json!({"timestamp": event.time_unix_nano / 1000, "value": format!("{event:?}")})).collect::<Value>(),
            })
        }));
    }
    spans
}

async fn report(zipkin: &str, spans: Value) {
    client::http().post(zipkin).json(&spans).send().await.unwrap().error_for_status().unwrap();
}

fn micros_now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

/// With `TOLLGATE_TRACE_SCREENSHOT=FILE`, it also takes the picture in the manual.
#[tokio::test]
async fn a_call_across_three_nodes_is_one_trace_with_no_arguments_in_it() {
    let jaeger = Service::jaeger().await;
    let zipkin = jaeger.url(9411, "/api/v2/spans");
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (endpoint, target) = (format!("http://{}", listener.local_addr().unwrap()), zipkin.clone());
    let adapt = async move |export: Bytes| report(&target, to_zipkin(&export).into()).await;
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(adapt)).into_future());

    let cluster = Cluster::new()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .env("OTEL_BSP_SCHEDULE_DELAY", "100");
    let cluster = cluster.start(&["gateway", "ledger,limiter", "executor"]).await;
    let (arrivals, arrived) = std::sync::mpsc::channel();
    let upstream = Mock::paying(move |seen| {
        arrivals.send(micros_now()).unwrap();
        seen.says("a private result")
    });
    let upstream = upstream.await;
    cluster.nodes[0].put("/v1/connectors/bank", upstream.definition()).await;
    let client = &cluster.tenant("acme", 100, json!({"capabilities": ["bank"]})).await[0];
    client.call("bank_pay", json!({})).await.result();
    let (client, began) =
        (client.with("traceparent", &format!("00-{TRACE}-{CALLERS_SPAN}-01")), micros_now());
    let paid = Answer::of(client.post(&client.message(
        "tools/call",
        json!({"name": "bank_pay", "arguments": {"to": "a private argument"}}),
    )))
    .await;

    // The caller and the upstream report their own spans, as traced programs do.
    let passed_on = upstream.all("tools/call").pop().unwrap().header("traceparent").to_owned();
    let passed_on: Vec<_> = passed_on.split('-').collect();
    let own = json!([
        {"traceId": TRACE, "id": CALLERS_SPAN, "name": "turn", "timestamp": began, "duration": micros_now() - began, "localEndpoint": {"serviceName": "agent"}},
        {"traceId": passed_on[1], "id": UPSTREAMS_SPAN, "parentId": passed_on[2], "name": "pay", "timestamp": arrived.try_iter().last(), "duration": 1, "localEndpoint": {"serviceName": "upstream"}},
    ]);
    report(&zipkin, own).await;

    let root = "tools/call bank_pay";
    let steps =
        ["authentication", "billing state", "rate limit", "arguments", "budget hold", "autonomy"];
    let others = [
        ("", "turn", "agent"),
        ("turn", root, "tollgate n0"),
        (root, "execute", "tollgate n2"),
        ("execute", "pay", "upstream"),
        (root, "settle", "tollgate n2"),
    ];
    let expected: BTreeSet<_> =
        steps.map(|step| (root, step, "tollgate n0")).into_iter().chain(others).collect();
    let trace = eventually("Jaeger has every span", async || {
        let found = Answer::of(
            client::http().get(jaeger.url(jaeger.port, &format!("/api/traces/{TRACE}"))),
        )
        .await;
        Some(found.json()["data"][0].clone()).filter(|trace| {
            trace["spans"].as_array().is_some_and(|spans| spans.len() >= expected.len())
        })
    })
    .await;
    let spans = trace["spans"].as_array().unwrap();
    let tree = spans.iter().map(|span| {
        let parent =
            spans.iter().find(|parent| parent["spanID"] == span["references"][0]["spanID"]);
        let service = &trace["processes"][span["processID"].as_str().unwrap()]["serviceName"];
        let [name, service] = [&span["operationName"], service].map(|text| text.as_str().unwrap());
        (parent.map_or("", |parent| parent["operationName"].as_str().unwrap()), name, service)
    });
    assert_eq!(tree.collect::<BTreeSet<_>>(), expected);
    let text = trace.to_string();
    assert!(text.contains(paid.bill()["id"].as_str().unwrap()) && text.contains("tollgate.cost"));
    assert!(!text.contains("private") && !text.contains(&client.key), "{text}");
    assert_eq!(cluster.nodes[1].calls("acme").await[0]["trace_id"], TRACE);

    if let Ok(file) = std::env::var("TOLLGATE_TRACE_SCREENSHOT") {
        let mut chromium = tokio::process::Command::new("chromium");
        chromium.args([
            "--headless",
            "--no-sandbox",
            "--disable-background-networking",
            "--window-size=1300,590",
            "--virtual-time-budget=5000",
        ]);
        chromium
            .arg(format!("--screenshot={file}"))
            .arg(jaeger.url(jaeger.port, &format!("/trace/{TRACE}")));
        assert!(chromium.status().await.unwrap().success());
    }
}

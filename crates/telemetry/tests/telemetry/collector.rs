//! An OTLP collector on loopback, for both gRPC and HTTP.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::routing::post;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

#[derive(Default)]
pub struct Received {
    pub headers: HeaderMap,
    pub resource: Vec<KeyValue>,
    pub spans: Vec<Span>,
}

pub async fn start() -> (String, Arc<Mutex<Received>>) {
    let received = Arc::new(Mutex::new(Received::default()));
    let route = |framing: usize, content_type: &'static str| {
        let received = received.clone();
        post(async move |headers: HeaderMap, body: Bytes| {
            let mut received = received.lock().unwrap();
            received.headers = headers;
            for batch in ExportTraceServiceRequest::decode(&body[framing..]).unwrap().resource_spans
            {
                received.resource = batch.resource.unwrap().attributes;
                received.spans.extend(batch.scope_spans.into_iter().flat_map(|scope| scope.spans));
            }
            ([("content-type", content_type)], vec![0; framing])
        })
    };
    let app = axum::Router::new().route("/v1/traces", route(0, "application/x-protobuf")).route(
        "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
        route(5, "application/grpc"),
    );
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    (url, received)
}

pub fn attribute(attributes: &[KeyValue], key: &str) -> String {
    let found = attributes.iter().find(|attribute| attribute.key == key).expect(key);
    match found.value.clone().unwrap().value.unwrap() {
        Value::StringValue(text) => text,
        Value::IntValue(number) => number.to_string(),
        other => panic!("{other:?}"),
    }
}

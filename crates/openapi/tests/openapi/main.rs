//! Descriptions go in, and tools and requests come out.

mod bodies;
mod importing;
mod mutated;
mod parameters;
mod published;
mod replies;
mod schemas;

use axum::extract::{FromRequest, Multipart};
use bytes::Bytes;
use http::Request;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tollgate_openapi::Api;
use tollgate_tool::Arguments;

/// A description whose one operation, `op`, is a POST to `path`.
fn document(path: &str, mut operation: Value, schemas: Value) -> String {
    operation["operationId"] = "op".into();
    json!({
        "openapi": "3.0.3",
        "servers": [{"url": "https://api.test"}],
        "paths": {path: {"post": operation}},
        "components": {"schemas": schemas},
    })
    .to_string()
}

fn api(path: &str, operation: Value) -> Api {
    Api::parse(&document(path, operation, json!({})), None).unwrap()
}

fn input_schema(api: &Api, tool: &str) -> Value {
    api.tools().into_iter().find(|t| t.spec.name == tool).expect(tool).spec.input_schema
}

fn accepts(api: &Api, tool: &str, arguments: &Value) -> bool {
    jsonschema::draft202012::new(&input_schema(api, tool)).unwrap().is_valid(arguments)
}

fn try_call(api: &Api, tool: &str, arguments: impl ToString) -> Result<Request<Bytes>, String> {
    let arguments = Arguments::parse(RawValue::from_string(arguments.to_string()).unwrap());
    api.request(tool, &arguments.unwrap()).map_err(|error| error.to_string())
}

/// The request for arguments that satisfy the tool's schema.
fn call(api: &Api, tool: &str, arguments: impl ToString) -> Request<Bytes> {
    let text = arguments.to_string();
    assert!(accepts(api, tool, &serde_json::from_str(&text).unwrap()), "{tool} refuses {text}");
    try_call(api, tool, text).unwrap()
}

/// A multipart body as an independent parser reads it: `name|filename|type|content` for each part.
async fn parts(request: Request<Bytes>) -> Vec<String> {
    let request = request.map(axum::body::Body::from);
    let mut multipart = Multipart::from_request(request, &()).await.unwrap();
    let mut parts = Vec::new();
    while let Some(part) = multipart.next_field().await.unwrap() {
        let head = [part.name(), part.file_name(), part.content_type()];
        let head = head.map(Option::unwrap_or_default).join("|");
        parts.push(format!("{head}|{}", part.bytes().await.unwrap().escape_ascii()));
    }
    parts
}

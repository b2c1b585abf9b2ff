use std::collections::HashSet;
use std::sync::OnceLock;

use axum::Router;
use axum::body::Body;
use http::Request;
use serde_json::{Value, json};

use crate::harness::{Answer, Api, send};

const CHECKED_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/openapi.json");

async fn served(router: &Router) -> Answer {
    send(router, Request::get("/v1/openapi.json").body(Body::empty()).unwrap()).await
}

async fn document(router: &Router) -> &'static Value {
    static DOCUMENT: OnceLock<Value> = OnceLock::new();
    if DOCUMENT.get().is_none() {
        let _ = DOCUMENT.set(served(router).await.json);
    }
    DOCUMENT.get().unwrap()
}

/// Each method, path and description.
pub async fn operations(router: &Router) -> Vec<(String, &'static str, &'static Value)> {
    let paths = document(router).await["paths"].as_object().unwrap();
    let of_path = |(path, item): (&'static String, &'static Value)| {
        let methods = item.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters");
        methods.map(|(method, operation)| (method.to_uppercase(), path.as_str(), operation))
    };
    paths.iter().flat_map(of_path).collect()
}

/// An error must be a problem, and a success must be as described.
pub async fn check_reply(router: &Router, method: &str, path: &str, answer: &Answer) {
    if answer.status >= 400 {
        assert_eq!(answer.headers["content-type"], "application/problem+json", "{method} {path}");
        assert_eq!(answer.json["status"], answer.status);
        return;
    }
    let segments: Vec<_> = path.split('?').next().unwrap().split('/').collect();
    let fits = |template: &str| {
        template.split('/').count() == segments.len()
            && template
                .split('/')
                .zip(&segments)
                .all(|(part, segment)| part == *segment || part.starts_with('{'))
    };
    let (.., operation) = operations(router)
        .await
        .into_iter()
        .find(|(verb, template, _)| verb == method && fits(template))
        .unwrap();
    let response = &operation["responses"][answer.status.to_string()];
    assert!(response.is_object(), "{method} {path} answered {}", answer.status);
    if !answer.json.is_null() {
        let schema = json!({"allOf": [response["content"]["application/json"]["schema"]], "components": document(router).await["components"]});
        if let Err(error) = jsonschema::validate(&schema, &answer.json) {
            panic!("{method} {path}: {error}");
        }
    }
}

#[tokio::test]
async fn the_checked_in_description_is_current() {
    let served = served(&Api::empty().await.router).await.text;
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(CHECKED_IN, &served).unwrap();
    }
    let current =
        std::fs::read_to_string(CHECKED_IN).is_ok_and(|text| text.lines().eq(served.lines()));
    assert!(current, "docs/openapi.json is out of date: run this test with UPDATE_OPENAPI=1");
}

#[tokio::test]
async fn operations_have_unique_ids_and_every_reference_resolves() {
    let router = Api::empty().await.router;
    let mut ids = HashSet::new();
    for (method, path, operation) in operations(&router).await {
        assert!(ids.insert(operation["operationId"].as_str().unwrap()), "{method} {path}");
    }
    let document = document(&router).await;
    for reference in document.to_string().split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tollgate_openapi::Api;

use crate::{accepts, api, call, document, input_schema, try_call};

fn parameter(name: &str, location: &str) -> Value {
    json!({"name": name, "in": location, "schema": {}})
}

#[test]
fn a_null_parameter_is_left_out_and_an_unknown_one_is_refused() {
    let typed = json!({"name": "q", "in": "query", "schema": {"type": "string", "enum": ["a"]}});
    let api = api("/", json!({"parameters": [typed, parameter("h", "header")]}));
    let request = call(&api, "op", json!({"q": null, "h": null}));
    assert_eq!(request.uri(), "https://api.test/");
    assert!(!request.headers().contains_key("h"));
    assert_eq!(request.headers()["content-length"], "0");
    assert!(!accepts(&api, "op", &json!({"qq": "a"})));
}

#[test]
fn parameters_of_one_name_are_told_apart() {
    let parameters =
        [parameter("id", "query"), parameter("id", "header"), parameter("body", "query")];
    let body = json!({"content": {"application/json": {}}});
    let api = api("/{id}", json!({"parameters": parameters, "requestBody": body}));
    let arguments = json!({"id": 1, "query_id": 2, "header_id": 3, "query_body": 4, "body": 5});
    let request = call(&api, "op", arguments);
    assert_eq!(request.uri(), "https://api.test/1?id=2&body=4");
    assert_eq!(request.headers()["id"], "3");
    assert_eq!(request.body(), "5");
}

#[test]
fn numbers_go_as_written() {
    let api = api("/{id}", json!({"parameters": [parameter("price", "query")]}));
    let request = call(&api, "op", r#"{"id": 123456789012345678901234567890, "price": [1.10]}"#);
    assert_eq!(request.uri(), "https://api.test/123456789012345678901234567890?price=1.10");
}

#[test]
fn content_reserved_characters_and_deep_objects_are_written_as_declared() {
    let parameters = json!([
        {"name": "j", "in": "query", "content": {"application/json": {}}},
        {"name": "r", "in": "query", "allowReserved": true},
        {"name": "d", "in": "query", "style": "deepObject"},
    ]);
    let api = api("/", json!({"parameters": parameters}));
    let query = |arguments| call(&api, "op", arguments).uri().query().unwrap().to_owned();
    assert_eq!(query(json!({"j": {"a": [1]}})), "j=%7B%22a%22%3A%5B1%5D%7D");
    assert_eq!(query(json!({"r": "a/b:c&d#e"})), "r=a/b:c%26d%23e");
    assert_eq!(query(json!({"d": {"a": {"b": [7]}}})), "d%5Ba%5D%5Bb%5D%5B0%5D=7");

    let repeated = json!({"d": {"k".repeat(10_000): vec![0; 10_000]}});
    assert!(try_call(&api, "op", repeated).unwrap_err().contains("too large"));
}

#[test]
fn collection_formats_are_followed() {
    let list = |name: &str| json!({"name": name, "in": "query", "type": "array", "collectionFormat": name});
    let parameters = ["csv", "ssv", "tsv", "pipes", "multi"].map(list);
    let text = json!({"swagger": "2.0", "host": "api.test", "schemes": ["http"], "paths": {
        "/": {"parameters": parameters, "get": {}},
    }});
    let api = Api::parse(&text.to_string(), None).unwrap();
    let two = json!([1, 2]);
    let request =
        call(&api, "get", json!({"csv": two, "ssv": two, "tsv": two, "pipes": two, "multi": two}));
    assert_eq!(
        request.uri(),
        "http://api.test/?csv=1,2&ssv=1%202&tsv=1%092&pipes=1%7C2&multi=1&multi=2"
    );
}

#[test]
fn an_argument_cannot_climb_out_of_its_path_segment() {
    let api = api("/users/{id}/keys", json!({}));
    for id in ["", ".", ".."] {
        assert!(
            try_call(&api, "op", json!({"id": id}))
                .unwrap_err()
                .contains("`id` is part of the path")
        );
    }
    let request = call(&api, "op", json!({"id": "../a?b#%2e"}));
    assert_eq!(request.uri(), "https://api.test/users/..%2Fa%3Fb%23%252e/keys");
}

#[test]
fn an_argument_cannot_set_a_credential_or_another_header() {
    let headers =
        ["Authorization", "Host", "X-Key", "X-Note"].map(|name| parameter(name, "header"));
    let others =
        [parameter("key", "query"), parameter("filter", "query"), parameter("c", "cookie")];
    let text = document("/", json!({"parameters": ([&headers[..], &others].concat())}), json!({}));
    let api = Api::parse(&text, Some("https://api.test?key=k")).unwrap().without_headers(["x-KEY"]);
    let schema = input_schema(&api, "op");
    let names: Vec<_> = schema["properties"].as_object().unwrap().keys().collect();
    assert_eq!(names, ["X-Note", "filter", "c"]);

    let request =
        try_call(&api, "op", json!({"X-Key": "x", "key": "x", "c": "1; admin=1"})).unwrap();
    assert_eq!(request.uri(), "https://api.test/?key=k");
    assert!(!request.headers().contains_key("x-key"));
    assert_eq!(request.headers()["cookie"], "c=1%3B%20admin%3D1");
    let refusal = |arguments| try_call(&api, "op", arguments).unwrap_err();
    assert!(refusal(json!({"X-Note": "a\r\nX-Key: x"})).contains("control character"));
    assert!(refusal(json!({"filter": {"key": "x"}})).contains("another parameter's name"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_arrives_as_the_value_of_its_own_parameter(text in "[ -~é\n]{3,12}") {
        let api = api("/a/{p}/z", json!({"parameters": [parameter("q", "query")]}));
        let request = try_call(&api, "op", json!({"p": text, "q": text})).unwrap();
        let url = url::Url::parse(&request.uri().to_string()).unwrap();
        let decode = |s| percent_encoding::percent_decode_str(s).decode_utf8().unwrap();
        let segments: Vec<_> = url.path_segments().unwrap().map(decode).collect();
        prop_assert_eq!(segments, ["a", &text, "z"]);
        let pairs: Vec<_> = url.query_pairs().into_owned().collect();
        prop_assert_eq!(pairs, [("q".to_owned(), text)]);
    }
}

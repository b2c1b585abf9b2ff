use serde_json::{Value, json};
use tollgate_openapi::Api;

use crate::{api, call, parts, try_call};

fn with_content(content: Value) -> Api {
    api("/", json!({"requestBody": {"content": content}}))
}

fn upload() -> Api {
    let file = json!({"type": "string", "format": "binary"});
    let schema = json!({"allOf": [{"properties": {"file": file}}]});
    with_content(json!({"multipart/form-data": {"schema": schema}}))
}

#[test]
fn json_is_preferred_and_goes_as_the_caller_wrote_it() {
    let api = with_content(json!({"application/xml": {}, "application/merge-patch+json": {}}));
    let body = r#"{"amount": 1.10, "id": 123456789012345678901234567890, "note": null}"#;
    let request = call(&api, "op", format!(r#"{{"body": {body}}}"#));
    assert_eq!(request.headers()["content-type"], "application/merge-patch+json");
    assert_eq!(request.body(), body);
}

#[test]
fn a_form_repeats_arrays_and_follows_its_encoding() {
    let encoding = json!({"deep": {"style": "deepObject"}, "csv": {"explode": false}});
    let api = with_content(json!({"application/x-www-form-urlencoded": {"encoding": encoding}}));
    let body = json!({"a b": "c&d", "n": null, "l": [1, 2], "o": {"k": 1}, "deep": {"k": 1}, "csv": [1, 2]});
    let request = call(&api, "op", json!({"body": body}));
    assert_eq!(request.body(), "a%20b=c%26d&l=1&l=2&o=%7B%22k%22%3A1%7D&deep%5Bk%5D=1&csv=1,2");
}

#[test]
fn any_other_type_is_sent_as_given() {
    let api = with_content(json!({"application/xml": {"schema": {"type": "object"}}}));
    let request = call(&api, "op", json!({"body": "<a>\"é\"</a>"}));
    assert_eq!(request.headers()["content-type"], "application/xml");
    assert_eq!(request.body(), "<a>\"é\"</a>");
}

#[tokio::test]
async fn a_files_name_stays_inside_its_quotes() {
    let file = json!({"filename": "a\"\r\nX: y.png", "base64": "AP8=\n"});
    let request = call(&upload(), "op", json!({"body": {"file": file}}));
    assert_eq!(parts(request).await, [r"file|a%22%0D%0AX: y.png|image/png|\x00\xff"]);
}

#[test]
fn a_bad_file_is_refused_with_the_cause() {
    let refusal = |file| try_call(&upload(), "op", json!({"body": {"file": file}})).unwrap_err();
    assert!(refusal(json!({"base64": "?"})).contains("`file` has invalid `base64`"));
    assert!(refusal(json!({"filename": "a"})).contains("exactly one of"));
    assert!(refusal(json!({"text": "", "content_type": "a\r\nb"})).contains("control character"));
}

#[tokio::test]
async fn swagger_has_body_and_file_parameters() {
    let text = json!({"swagger": "2.0", "host": "api.test", "paths": {"/": {
        "put": {"parameters": [{"name": "pet", "in": "body", "schema": {"$ref": "#/definitions/Pet"}}]},
        "post": {"parameters": [
            {"name": "note", "in": "formData", "type": "string"},
            {"name": "photo", "in": "formData", "type": "file"},
        ]},
    }}, "definitions": {"Pet": {"type": "object"}}});
    let api = Api::parse(&text.to_string(), None).unwrap();
    let request = call(&api, "put", json!({"body": {"a": 1}}));
    assert_eq!(request.headers()["content-type"], "application/json");
    assert_eq!(request.body(), r#"{"a":1}"#);
    let request = call(&api, "post", json!({"note": "a b", "photo": "x"}));
    assert_eq!(parts(request).await, ["note|||a b", "photo|photo|application/octet-stream|x"]);
}

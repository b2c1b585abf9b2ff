use serde_json::json;
use tollgate_openapi::{Api, ImportError, MAX_DOCUMENT_BYTES};

use crate::{accepts, call, document};

const YAML: &str = "\
openapi: 3.1
servers:
  - url: https://api.test:{port}/v1/
    variables: {port: {default: 8443}}
paths:
  /people:
    get:
      operationId: list
      parameters:
        - &country {name: country, in: query, schema: {type: string, enum: [NO, SE, 007, 46]}}
      responses:
        200: {content: {application/xml: {}, application/json: {}}}
    delete:
      parameters: [*country]
";

fn refusal(text: &str) -> String {
    Api::parse(text, None).unwrap_err().to_string()
}

#[test]
fn yaml_as_people_save_it_gives_the_same_tools() {
    let saved = format!("\u{feff}\r\n{}\r\n", YAML.replace('\n', "\r\n"));
    let api = Api::parse(&saved, None).unwrap();
    assert_eq!(api.tools(), Api::parse(YAML, None).unwrap().tools());
    for country in ["NO", "007", "46"] {
        assert!(accepts(&api, "delete_people", &json!({"country": country})), "{country}");
    }
    let request = call(&api, "list", json!({"country": "NO"}));
    assert_eq!(request.uri(), "https://api.test:8443/v1/people?country=NO");
    assert_eq!(request.headers()["accept"], "application/json");
}

#[test]
fn json_may_begin_with_a_byte_order_mark() {
    let text = format!("\u{feff}\r\n{}", document("/", json!({}), json!({})));
    assert_eq!(Api::parse(&text, None).unwrap().tools().len(), 1);
}

#[test]
fn names_are_unique_and_only_get_and_head_are_read_only() {
    let text = json!({"openapi": "3.0.0", "paths": {
        "/a/{id}": {"get": {}, "head": {"operationId": "same"}, "trace": {}},
        "/b": {"put": {"operationId": "same"}, "post": {"operationId": "get_a_id"}},
    }});
    let tools = Api::parse(&text.to_string(), Some("http://api.test")).unwrap().tools();
    let found: Vec<_> = tools.iter().map(|t| (t.spec.name.as_str(), t.read_only)).collect();
    assert_eq!(
        found,
        [("get_a_id_2", true), ("same", true), ("same_2", false), ("get_a_id", false)]
    );
}

#[test]
fn a_bad_reference_is_named() {
    let with = |reference: &str| {
        let body = json!({"content": {"application/json": {"schema": {"$ref": reference}}}});
        let schemas = json!({"Loop": {"$ref": "#/components/schemas/Loop"}});
        refusal(&document("/", json!({"requestBody": body}), schemas))
    };
    assert!(
        with("#/components/schemas/Gone").contains("`#/components/schemas/Gone` points to nothing")
    );
    assert!(with("pets.yaml#/Pet").contains("`pets.yaml#/Pet` is not a `#/…` pointer"));
    assert!(with("#/components/schemas/Loop").contains("Loop` leads only to more references"));
    let response = json!({"responses": {"200": {"$ref": "#/gone"}}});
    assert!(refusal(&document("/", response, json!({}))).contains("`#/gone`"));
}

#[test]
fn what_is_no_description_is_refused_with_the_cause() {
    assert!(refusal("https://api.test/openapi.json").contains("not its address"));
    assert!(refusal("").contains("not an OpenAPI 3"));
    assert!(refusal("{\"openapi\": \n}").contains("not valid JSON: expected value at line 2"));
    assert!(refusal("a: [\nb: }").contains("not valid YAML"));
    assert!(refusal("openapi: 3.0.0").contains("no operations"));
    assert!(refusal("swagger: 2.0\npaths: {/a: {get: {}}}").contains("Set `base_url`"));
    let relative = "openapi: 3.0.0\nservers: [{url: /v1}]\npaths: {/a: {get: {}}}";
    assert!(refusal(relative).contains("server `/v1` cannot be used"));
}

#[test]
fn a_base_url_with_a_password_is_refused_without_repeating_it() {
    let error = Api::parse(YAML, Some("https://me:hunter2@api.test")).unwrap_err().to_string();
    assert!(error.contains("user name") && !error.contains("hunter2"), "{error}");
}

#[test]
fn one_bad_operation_does_not_hide_the_rest() {
    let text = format!("{YAML}    put:\n      parameters: [{{name: a b, in: header}}]\n");
    let api = Api::parse(&text, None).unwrap();
    assert_eq!(api.tools().len(), 2);
    assert_eq!(api.skipped(), ["put_people: `a b` cannot be a header's name"]);
}

#[test]
fn size_depth_and_expansion_are_limited() {
    let huge = " ".repeat(MAX_DOCUMENT_BYTES + 1);
    assert_eq!(Api::parse(&huge, None).unwrap_err(), ImportError::TooLarge);
    assert!(refusal(&"{\"a\":".repeat(10_000)).contains("recursion limit"));
    assert!(
        refusal(&format!("a: {}{}", "[".repeat(100), "]".repeat(100)))
            .to_lowercase()
            .contains("depth")
    );

    let mut aliases = format!("a0: &a0 {}\n", "x".repeat(100_000));
    for level in 1..9 {
        aliases += &format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
    }
    assert!(refusal(&aliases).contains("not valid YAML"));
}

#[test]
fn definitions_copied_into_many_tools_are_limited() {
    let operation = json!({"get": {"parameters": [{"$ref": "#/big"}]}});
    let paths: serde_json::Map<_, _> =
        (0..40).map(|n| (format!("/{n}"), operation.clone())).collect();
    let big = json!({"name": "q", "in": "query", "description": "x".repeat(1 << 20)});
    let text = json!({"openapi": "3.0.0", "paths": paths, "big": big}).to_string();
    let error = Api::parse(&text, Some("http://api.test")).unwrap_err();
    assert_eq!(error, ImportError::SchemasTooLarge);
}

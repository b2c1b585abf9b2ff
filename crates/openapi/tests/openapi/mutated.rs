use serde_json::json;
use tollgate_openapi::Api;
use tollgate_test_seeds::mutants;

use crate::{document, try_call};

const SWAGGER: &str = "swagger: '2.0'
host: api.test
paths:
  /pets/{id}:
    post:
      operationId: op
      consumes: [multipart/form-data]
      parameters:
        - &id {name: id, in: path, required: true, type: string}
        - {name: tags, in: query, type: array, collectionFormat: pipes, items: {type: string}}
        - {name: photo, in: formData, type: file}
    put:
      parameters: [*id, {name: pet, in: body, schema: {$ref: '#/definitions/pet'}}]
definitions:
  pet: {type: object, properties: {friend: {$ref: '#/definitions/pet'}}}
";
const ARGUMENTS: &str = r#"{"id": "a", "tags": ["b", "c"], "filter": {"d": 1}, "trace": "e",
    "seen": true, "name": "f", "friend": {"name": "g"}, "photo": {"base64": "AA=="}}"#;

fn description(media_type: &str) -> String {
    let pet = json!({"$ref": "#/components/schemas/pet"});
    let operation = json!({
        "parameters": [
            {"name": "id", "in": "path", "required": true, "schema": {"type": "string"}},
            {"name": "tags", "in": "query", "explode": false, "schema": {"type": "array"}},
            {"name": "filter", "in": "query", "style": "deepObject", "schema": {"type": "object"}},
            {"name": "trace", "in": "header", "schema": {"type": "string", "nullable": true}},
            {"name": "seen", "in": "cookie", "content": {"application/json": {"schema": {}}}},
        ],
        "requestBody": {"content": {media_type: {"schema": {"allOf": [pet]}}}},
    });
    let properties = json!({"name": {"type": "string", "minLength": 1}, "friend": pet,
        "photo": {"type": "string", "format": "binary"}});
    document(
        "/pets/{id}",
        operation,
        json!({"pet": {"required": ["name"], "properties": properties}}),
    )
}

fn descriptions() -> [String; 4] {
    let [json, form, parts] =
        ["application/json", "application/x-www-form-urlencoded", "multipart/form-data"];
    [description(json), description(form), description(parts), SWAGGER.into()]
}

#[test]
fn a_mutated_description_is_refused_or_its_tools_call_only_the_base_url() {
    let mut requests = 0;
    for mutant in mutants(2000, &descriptions()) {
        let Ok(api) = Api::parse(&mutant.text(), Some("https://base.test/v1")) else { continue };
        for tool in api.tools() {
            assert_eq!(tool.spec.input_schema["type"], "object");
            if let Ok(request) = try_call(&api, &tool.spec.name, ARGUMENTS) {
                assert_eq!(request.uri().authority().unwrap(), "base.test");
                requests += 1;
            }
        }
    }
    assert!(requests > 0);
}

#[test]
fn mutated_arguments_never_leave_their_operation() {
    let apis = descriptions().map(|text| Api::parse(&text, None).unwrap());
    let mut requests = 0;
    for mutant in mutants(2000, &[ARGUMENTS]) {
        let text = mutant.text();
        if serde_json::from_str::<tollgate_tool::Arguments>(&text).is_err() {
            continue;
        }
        for request in apis.iter().filter_map(|api| try_call(api, "op", &text).ok()) {
            let id = request.uri().path().strip_prefix("/pets/").unwrap();
            assert!(!id.contains('/') && !["", ".", ".."].contains(&id), "{id}");
            assert_eq!(request.uri().authority().unwrap(), "api.test");
            requests += 1;
        }
    }
    assert!(requests > 0);
}

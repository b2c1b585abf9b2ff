use serde_json::{Value, json};
use tollgate_openapi::Api;

use crate::{accepts, document, input_schema};

fn with_body(schema: Value, schemas: Value) -> Api {
    let body = json!({"required": true, "content": {"application/json": {"schema": schema}}});
    Api::parse(&document("/", json!({"requestBody": body}), schemas), None).unwrap()
}

fn takes(api: &Api, body: Value) -> bool {
    accepts(api, "op", &json!({"body": body}))
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

#[test]
fn a_circular_schema_is_enforced_at_every_depth_and_carries_only_what_it_needs() {
    let node = json!({"properties": {"n": {"type": "integer"}, "next": reference("A%20node")}});
    let api = with_body(reference("A%20node"), json!({"A node": node, "Unused": {}}));
    assert!(takes(&api, json!({"next": {"next": {"n": 1}}})));
    assert!(!takes(&api, json!({"next": {"next": {"n": "one"}}})));
    let schema = input_schema(&api, "op");
    assert_eq!(schema["$defs"].as_object().unwrap().len(), 1);
}

#[test]
fn nullable_and_exclusive_bounds_are_translated() {
    let properties = json!({
        "size": {"type": "number", "minimum": 0, "exclusiveMinimum": true},
        "kind": {"type": "string", "enum": ["a"], "nullable": true},
        "owner": {"allOf": [reference("Owner")], "nullable": true},
    });
    let api = with_body(json!({"properties": properties}), json!({"Owner": {"type": "object"}}));
    assert!(takes(&api, json!({"size": 0.5, "kind": null, "owner": null})));
    for wrong in
        [json!({"size": 0}), json!({"size": null}), json!({"kind": "b"}), json!({"owner": 1})]
    {
        assert!(!takes(&api, wrong.clone()), "{wrong}");
    }
}

#[test]
fn a_read_only_property_is_not_asked_for() {
    let base = json!({"properties": {"id": reference("Id"), "name": {}}});
    let schema = json!({"allOf": [reference("Base")], "required": ["id", "name"]});
    let api = with_body(schema, json!({"Base": base, "Id": {"readOnly": true}}));
    assert!(takes(&api, json!({"name": "x"})));
    assert!(!takes(&api, json!({})));
    assert_eq!(input_schema(&api, "op")["$defs"]["Base"], json!({"properties": {"name": {}}}));
}

#[test]
fn variants_that_extend_their_discriminated_parent_can_be_sent() {
    let child = json!({"allOf": [reference("Pet")]});
    let pet = json!({
        "required": ["kind"],
        "discriminator": {"propertyName": "kind"},
        "oneOf": [reference("Cat"), reference("Dog")],
    });
    let api = with_body(reference("Pet"), json!({"Pet": pet, "Cat": child, "Dog": child}));
    assert!(takes(&api, json!({"kind": "Cat"})));
    assert!(!takes(&api, json!({})));
}

#[test]
fn slips_are_dropped_and_properties_named_like_keywords_are_kept() {
    let properties = json!({
        "type": {"type": "int", "required": true, "maxLength": "9", "$id": "https://else.test"},
        "nullable": {"type": "string", "example": {"$ref": "#/nowhere"}},
    });
    let schema = input_schema(&with_body(json!({"properties": properties}), json!({})), "op");
    let expected =
        json!({"type": {}, "nullable": {"type": "string", "examples": [{"$ref": "#/nowhere"}]}});
    assert_eq!(schema["properties"]["body"]["properties"], expected);
}

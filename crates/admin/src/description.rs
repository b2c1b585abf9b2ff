//! The OpenAPI document. Handlers describe what is their own, and what all share is added here.

use serde_json::{Value, json};
use utoipa::OpenApi;

use crate::Problem;
use crate::problem::PROBLEM_JSON;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Tollgate admin API",
        description = "Accounts, gateways, keys, capabilities and billing.",
        license(name = "Apache-2.0")
    ),
    components(schemas(Problem))
)]
pub(crate) struct Preamble;

pub(crate) fn complete(generated: &utoipa::openapi::OpenApi) -> String {
    let mut document = json!(generated);
    document["components"]["securitySchemes"] =
        json!({"token": {"type": "http", "scheme": "bearer"}});
    document["components"]["responses"] = json!({"Problem": {
        "description": "What went wrong.",
        "content": {PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }});
    document["security"] = json!([{"token": []}]);
    let described = document.clone();
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        complete_path(&described, path, item);
    }

    let mut extended = Vec::new();
    find_extended(&document, &mut extended);
    for pointer in extended {
        if let Some(Value::Object(schema)) = document.pointer_mut(&pointer) {
            schema.shift_remove("additionalProperties");
        }
    }
    format!("{document:#}\n")
}

fn complete_path(document: &Value, path: &str, item: &mut Value) {
    let segments = || path.split('/').skip(2);
    let is_shared = matches!(segments().next(), Some("connectors" | "plugins"));
    let tag = segments()
        .filter(|segment| !segment.starts_with('{'))
        .take(if path.contains("{account}") { 2 } else { 1 })
        .last();
    for (method, operation) in item.as_object_mut().into_iter().flatten() {
        // One handler serves PUT and PATCH, and an account's capabilities and the shared ones.
        let id = operation["operationId"]
            .as_str()
            .unwrap_or_default()
            .replace("write_", &format!("{method}_"));
        operation["operationId"] =
            if is_shared { id.replacen('_', "_shared_", 1) } else { id }.into();
        operation["tags"] = json!([tag.unwrap_or("metrics")]);
        if method == "patch" && operation["requestBody"]["content"]["application/json"].is_object()
        {
            operation["description"] =
                "A JSON merge patch: null puts a field back to its default.".into();
            operation["requestBody"]["content"]["application/json"]["schema"] =
                json!({"type": "object"});
        }
        // No body means `{}`.
        let schema = operation.pointer("/requestBody/content/application~1json/schema");
        if schema.is_some_and(|schema| !requires_a_field(document, schema)) {
            operation["requestBody"]["required"] = false.into();
        }
        for (status, response) in operation["responses"].as_object_mut().into_iter().flatten() {
            let reason =
                status.parse().ok().and_then(|status: http::StatusCode| status.canonical_reason());
            response["description"] = reason.into();
        }
        operation["responses"]["default"] = json!({"$ref": "#/components/responses/Problem"});
    }
    let names = segments().filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let parameters: Vec<_> = names.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}})).collect();
    if !parameters.is_empty() {
        item["parameters"] = parameters.into();
    }
}

fn requires_a_field(document: &Value, schema: &Value) -> bool {
    let target = schema["$ref"].as_str().and_then(|target| document.pointer(&target[1..]));
    let parts = ["allOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array());
    schema["required"].is_array()
        || parts.flatten().chain(target).any(|part| requires_a_field(document, part))
}

/// The schemas that an `allOf` adds fields to. They cannot also forbid other fields, although the
/// server does refuse those in a request.
fn find_extended(node: &Value, found: &mut Vec<String>) {
    let parts = node["allOf"].as_array().into_iter().flatten();
    found.extend(
        parts.filter_map(|part| Some(part["$ref"].as_str()?.strip_prefix('#')?.to_owned())),
    );
    let members = node.as_object().into_iter().flat_map(|members| members.values());
    members
        .chain(node.as_array().into_iter().flatten())
        .for_each(|child| find_extended(child, found));
}

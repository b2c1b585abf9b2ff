//! What Swagger 2 says differently from OpenAPI 3.

use serde_json::{Value, json};

use crate::style::Style;

/// The style that a parameter's `collectionFormat` stands for.
pub(crate) fn style(parameter: &Value) -> Style {
    let delimiter = match parameter["collectionFormat"].as_str() {
        Some("multi") => return Style::Exploded,
        Some("ssv") => " ",
        Some("tsv") => "\t",
        Some("pipes") => "|",
        _ => ",",
    };
    Style::Delimited(delimiter)
}

/// A `body` parameter as a request body.
pub(crate) fn request_body(parameter: &Value, consumes: &[Value]) -> Value {
    let mut types: Vec<_> = consumes.iter().filter_map(Value::as_str).collect();
    if types.is_empty() {
        types.push("application/json");
    }
    let chosen = crate::body::preferred(types.into_iter()).unwrap_or_default();
    json!({
        "description": parameter["description"],
        "required": parameter["required"],
        "content": {chosen: {"schema": parameter["schema"]}},
    })
}

/// Whether `formData` parameters travel as `multipart/form-data`.
pub(crate) fn is_multipart(has_files: bool, consumes: &[Value]) -> bool {
    let takes = |wanted: &str| {
        consumes.iter().filter_map(Value::as_str).any(|media_type| media_type.starts_with(wanted))
    };
    has_files || (takes(crate::form::MULTIPART) && !takes(crate::form::URLENCODED))
}

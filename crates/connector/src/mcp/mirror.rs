//! The headers in which 2026-07-28 repeats parts of a request, for proxies to route on.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use super::request::{Params, Request};

const ANNOTATION: &str = "x-mcp-header";
static METHOD: HeaderName = HeaderName::from_static("mcp-method");
static NAME: HeaderName = HeaderName::from_static("mcp-name");

pub(super) fn add(request: &Request<'_>, headers: &mut HeaderMap) {
    match request.params {
        Params::Tool(tool, arguments) => {
            headers.insert(&METHOD, HeaderValue::from_static("tools/call"));
            headers.insert(&NAME, encode(&tool.spec.name));
            add_parameters(&tool.spec.input_schema, arguments.value(), headers);
        }
        Params::Other(params) => {
            headers.insert(&METHOD, encode(request.method));
            let name = match request.method {
                "resources/read" => params.and_then(|params| params.get("uri")),
                "prompts/get" => params.and_then(|params| params.get("name")),
                _ => None,
            };
            if let Some(Value::String(name)) = name {
                headers.insert(&NAME, encode(name));
            }
        }
    }
}

fn add_parameters(schema: &Value, value: &Value, headers: &mut HeaderMap) {
    let Some(members) = value.as_object() else {
        let Some(name) = schema.get(ANNOTATION).and_then(header_name) else { return };
        let text = match value {
            Value::String(text) => encode(text),
            Value::Number(_) | Value::Bool(_) => encode(&value.to_string()),
            _ => return,
        };
        // A map that is full leaves the header out, and the server says so.
        let _ = headers.try_insert(name, text);
        return;
    };
    for (key, value) in members {
        if let Some(property) = schema["properties"].get(key) {
            add_parameters(property, value, headers);
        }
    }
}

fn header_name(annotation: &Value) -> Option<HeaderName> {
    format!("mcp-param-{}", annotation.as_str().filter(|name| !name.is_empty())?).parse().ok()
}

fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let value = match is_plain {
        true => text.parse(),
        false => format!("=?base64?{}?=", STANDARD.encode(text)).parse(),
    };
    value.expect("visible ASCII is valid in a header")
}

/// A client must leave out a tool whose annotations break the rules.
pub(super) fn check(schema: &Value) -> Result<(), &'static str> {
    check_within(schema, true, &mut HeaderMap::default())
}

fn check_within(
    schema: &Value,
    reachable: bool,
    seen: &mut HeaderMap<()>,
) -> Result<(), &'static str> {
    if let Some(items) = schema.as_array() {
        return items.iter().try_for_each(|item| check_within(item, false, seen));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            ANNOTATION => {
                let name = header_name(value).ok_or("is not a valid header name")?;
                if !reachable
                    || matches!(schema["type"].as_str(), Some("number" | "object" | "array"))
                {
                    return Err("is not on a plain string, integer or boolean property");
                }
                if !matches!(seen.try_insert(name, ()), Ok(None)) {
                    return Err("is used twice");
                }
            }
            "properties" => {
                for property in value.as_object().into_iter().flat_map(|map| map.values()) {
                    check_within(property, reachable, seen)?;
                }
            }
            "const" | "default" | "enum" | "examples" => {}
            _ => check_within(value, false, seen)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_that_a_header_would_change_is_encoded() {
        assert_eq!(encode("eu west"), "eu west");
        for text in ["zoë", " padded", "a\r\nb: c", "=?base64?x?="] {
            assert_eq!(encode(text), format!("=?base64?{}?=", STANDARD.encode(text)));
        }
    }

    #[test]
    fn an_annotation_must_be_unique_valid_and_on_a_plain_property() {
        let marked = |name: &str| json!({"type": "string", ANNOTATION: name});
        let nested = json!({"properties": {"a": {"properties": {ANNOTATION: marked("A")}}}});
        assert_eq!(check(&nested), Ok(()));
        for schema in [
            json!({"properties": {"a": marked("A"), "b": marked("a")}}),
            json!({"properties": {"a": marked("A B")}}),
            json!({"properties": {"a": {"type": "number", ANNOTATION: "A"}}}),
            json!({"anyOf": [{"properties": {"a": marked("A")}}]}),
        ] {
            assert!(check(&schema).is_err(), "{schema}");
        }
    }
}

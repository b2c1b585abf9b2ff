//! The JSON Schema keywords that hold no other schema, as 2020-12 spells them.
//!
//! Published descriptions are full of small slips (`required: true` on a property, `type: int`).
//! One of them would make the whole schema unusable, so a keyword is kept only when it is sound.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use crate::document::{items, members};

const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "array", "object", "null"];

/// Keywords that can refuse `null` whatever `type` says.
const COMBINING: [&str; 7] = ["$ref", "allOf", "anyOf", "oneOf", "not", "if", "const"];

/// The 2020-12 form of `schema`'s member `key`, if it has one.
pub(crate) fn translate<'a>(
    schema: &Value,
    key: &'a str,
    value: &Value,
) -> Option<(&'a str, Value)> {
    let is_sound = match key {
        "minimum" if schema["exclusiveMinimum"] == true => {
            return translate(schema, "exclusiveMinimum", value);
        }
        "maximum" if schema["exclusiveMaximum"] == true => {
            return translate(schema, "exclusiveMaximum", value);
        }
        "example" => return Some(("examples", json!([value]))),
        "type" if value.is_array() => {
            let names = distinct_strings(value, |name| TYPES.contains(&name));
            return (!names.is_empty()).then(|| (key, names.into()));
        }
        "type" => value.as_str().is_some_and(|name| TYPES.contains(&name)),
        "enum" if schema["type"] == "string" && value.is_array() => {
            return Some((key, items(value).iter().map(quoted).collect()));
        }
        "enum" | "examples" => value.is_array(),
        "const" | "default" => true,
        "title" | "description" | "format" | "pattern" | "contentEncoding" | "contentMediaType" => {
            value.is_string()
        }
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "multipleOf" => value.as_f64().is_some_and(|step| step > 0.0),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties"
        | "minContains" | "maxContains" => value.is_u64(),
        "uniqueItems" | "deprecated" => value.is_boolean(),
        "dependentRequired" => {
            let lists = members(value).map(|(name, list)| (name, distinct_strings(list, |_| true)));
            return Some((key, lists.collect()));
        }
        _ => false,
    };
    is_sound.then(|| (key, value.clone()))
}

/// `enum: [1, true]` under `type: string` is YAML whose author left the quotes out.
fn quoted(choice: &Value) -> Value {
    match choice {
        Value::Number(_) | Value::Bool(_) => choice.to_string().into(),
        _ => choice.clone(),
    }
}

pub(crate) fn distinct_strings(list: &Value, keep: impl Fn(&str) -> bool) -> Vec<&str> {
    let mut seen = HashSet::new();
    items(list).iter().filter_map(Value::as_str).filter(|s| keep(s) && seen.insert(*s)).collect()
}

/// A translated schema that also accepts `null`. It stays flat where it can, which models read
/// better and which gives a more exact message for a wrong argument.
pub(crate) fn or_null(mut schema: Map<String, Value>) -> Map<String, Value> {
    if COMBINING.iter().any(|key| schema.contains_key(*key)) {
        let description = schema.shift_remove("description");
        let mut outer = Map::from_iter([("anyOf".into(), json!([schema, {"type": "null"}]))]);
        outer.extend(description.map(|text| ("description".into(), text)));
        return outer;
    }
    for (key, null) in [("type", json!("null")), ("enum", Value::Null)] {
        match schema.get_mut(key) {
            Some(Value::Array(list)) if !list.contains(&null) => list.push(null),
            Some(one @ Value::String(_)) if *one != null => *one = vec![one.take(), null].into(),
            _ => {}
        }
    }
    schema
}

//! The JSON Schema of a shape. It describes exactly the JSON that `value` reads and writes.

use serde_json::{Map, Value, json};

use super::shape::{Kind, Member, Shape, bounds};

pub(super) fn of(shape: &Shape) -> Value {
    let mut docs: Vec<_> = shape.docs.iter().cloned().collect();
    let mut names = |members: &[Member<()>]| {
        let notes =
            members.iter().filter_map(|m| Some(format!("{}: {}", m.name, m.docs.as_ref()?)));
        docs.extend(notes);
        json!({"type": "string", "enum": members.iter().map(|m| &m.name).collect::<Vec<_>>()})
    };
    let schema = match &shape.kind {
        Kind::Bool => json!({"type": "boolean"}),
        Kind::Integer { signed, bits } => {
            let (minimum, maximum) = bounds(*signed, *bits);
            json!({"type": "integer", "minimum": minimum, "maximum": maximum})
        }
        Kind::F32 | Kind::F64 => json!({"type": "number"}),
        Kind::Char => json!({"type": "string", "minLength": 1, "maxLength": 1}),
        Kind::String => json!({"type": "string"}),
        Kind::List(item) => json!({"type": "array", "items": of(item)}),
        // `items` adds nothing here, but some models' APIs refuse an array without it.
        Kind::Tuple(items) => json!({
            "type": "array",
            "prefixItems": items.iter().map(of).collect::<Vec<_>>(),
            "items": {},
            "minItems": items.len(),
            "maxItems": items.len(),
        }),
        Kind::Record(fields) => record(fields),
        Kind::Variant(cases) => json!({"anyOf": cases.iter().map(case).collect::<Vec<_>>()}),
        Kind::Enum(cases) => names(cases),
        Kind::Flags(flags) => json!({"type": "array", "items": names(flags), "uniqueItems": true}),
        Kind::Option(some) => {
            let some = if some.is_option() { only("some", of(some)) } else { of(some) };
            json!({"anyOf": [some, {"type": "null"}]})
        }
        Kind::Result { ok, err } => {
            let side =
                |shape: &Option<Box<Shape>>| shape.as_deref().map_or(json!({"type": "null"}), of);
            json!({"anyOf": [only("ok", side(ok)), only("err", side(err))]})
        }
    };
    described(schema, Some(&docs.join("\n")))
}

/// An object of these fields, in which an `option` may be left out.
pub(super) fn record(fields: &[Member<Shape>]) -> Value {
    let property = |f: &Member<Shape>| (f.name.clone(), described(of(&f.holds), f.docs.as_ref()));
    let required = fields.iter().filter(|field| !field.holds.is_option());
    object(fields.iter().map(property).collect(), required.map(|field| &*field.name).collect())
}

/// An object with exactly one member.
pub(super) fn only(name: &str, schema: Value) -> Value {
    object(Map::from_iter([(name.into(), schema)]), vec![name])
}

fn object(properties: Map<String, Value>, required: Vec<&str>) -> Value {
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

fn case(case: &Member<Option<Shape>>) -> Value {
    let schema = match &case.holds {
        Some(payload) => only(&case.name, of(payload)),
        None => json!({"type": "string", "enum": [case.name]}),
    };
    described(schema, case.docs.as_ref())
}

/// Puts `docs` before whatever description the schema has.
fn described(mut schema: Value, docs: Option<&String>) -> Value {
    if let Some(docs) = docs.filter(|docs| !docs.is_empty()) {
        let earlier = schema["description"].as_str();
        let text = earlier.map_or_else(|| docs.clone(), |earlier| format!("{docs}\n{earlier}"));
        schema["description"] = text.into();
    }
    schema
}

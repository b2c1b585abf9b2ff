//! A tool's input schema: repaired so that every client accepts it, and enforced.

use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, PatternOptions, ValidationError, Validator};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use tollgate_tool::Arguments;

use super::effort;
use crate::excerpt;

const MAX_BACKTRACKING_STEPS: usize = 100_000;
/// The references that one check may follow, and how many more for each byte of the arguments.
const REFERENCES: (usize, usize) = (20_000, 8);
/// How many of an `anyOf`'s branches a message explains.
const MAX_EXPLAINED_BRANCHES: usize = 4;

/// The keywords whose own keys are the author's names.
const BY_NAME: [&str; 6] =
    ["properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas"];

/// Names the field, and what it should be. It never repeats the value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidArguments(String);

pub struct Schema {
    value: Value,
    validator: OnceLock<Result<Validator, String>>,
}

impl Schema {
    pub fn new(value: Value) -> Self {
        let mut value = Value::Object(match value {
            Value::Object(root) => strict_root(root),
            _ => strict_root(Map::new()),
        });
        let mut dangling = Vec::new();
        find_dangling(&value, &value, &mut String::new(), false, &mut dangling);
        for pointer in dangling {
            if let Some(Value::Object(schema)) = value.pointer_mut(&pointer) {
                schema.shift_remove("$ref");
            }
        }
        Self { value, validator: OnceLock::new() }
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Nothing satisfies a schema that cannot be compiled, since nobody can tell what it forbids.
    pub fn validate(&self, arguments: &Arguments) -> Result<(), InvalidArguments> {
        let validator = self.validator().as_ref().map_err(|fault| {
            InvalidArguments(format!(
                "the tool's own inputSchema is invalid, so it cannot be called until its author corrects it: {fault}"
            ))
        })?;
        let references = REFERENCES.0 + REFERENCES.1 * arguments.text().get().len();
        let why = match effort::within(references, || validator.is_valid(arguments.value())) {
            Some(true) => return Ok(()),
            // Finding the reason keeps every branch's errors, so it gets less.
            Some(false) => effort::within(REFERENCES.0, || validator.validate(arguments.value()))
                .and_then(Result::err)
                .map_or("they do not satisfy the tool's inputSchema".into(), |error| {
                    explain(&error)
                }),
            None => "the references in the tool's inputSchema take too long to follow".into(),
        };
        Err(InvalidArguments(excerpt(why)))
    }

    /// Why it cannot be enforced.
    pub fn fault(&self) -> Option<&str> {
        self.validator().as_ref().err().map(String::as_str)
    }

    fn validator(&self) -> &Result<Validator, String> {
        self.validator.get_or_init(|| {
            compile(self.value.clone(), None).or_else(|fault| {
                // Many servers write a schema that is invalid and yet has one clear meaning.
                let mut tidy = self.value.clone();
                drop_meaningless(&mut tidy);
                let mut drafts = [Draft::Draft202012, Draft::Draft7, Draft::Draft4].into_iter();
                drafts.find_map(|draft| compile(tidy.clone(), Some(draft)).ok()).ok_or(fault)
            })
        })
    }
}

fn compile(mut schema: Value, draft: Option<Draft>) -> Result<Validator, String> {
    effort::count_references(&mut schema);
    let options = || {
        let options = jsonschema::options().offline().should_validate_formats(false);
        let options = options.with_keyword(effort::KEYWORD, |_, _, _| Ok(Box::new(effort::Step)));
        match draft {
            Some(draft) => options.with_draft(draft),
            None => options,
        }
    };
    // Only look-around and back-references need an engine that is not linear in time.
    let backtracking = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKING_STEPS);
    options()
        .with_pattern_options(PatternOptions::regex())
        .build(&schema)
        .or_else(|_| options().with_pattern_options(backtracking).build(&schema))
        .map_err(excerpt)
}

/// Takes out the keywords that only describe or that are null, and moves a property's own
/// `required: true` to where it belongs.
fn drop_meaningless(schema: &mut Value) {
    const DESCRIBING: [&str; 7] =
        ["$schema", "title", "description", "examples", "default", "format", "deprecated"];
    let members = match schema {
        Value::Array(items) => return items.iter_mut().for_each(drop_meaningless),
        Value::Object(members) => members,
        _ => return,
    };
    members.retain(|keyword, value| match keyword.as_str() {
        "const" => true,
        "required" if value.is_boolean() => false,
        keyword => !value.is_null() && !DESCRIBING.contains(&keyword),
    });
    let properties = members.get("properties").and_then(Value::as_object).into_iter().flatten();
    let required = properties.filter(|(_, property)| property["required"] == true);
    let required: Vec<_> = required.map(|(name, _)| name.clone()).collect();
    for (keyword, value) in members.iter_mut() {
        match (keyword.as_str(), value) {
            ("const" | "enum" | "dependentRequired", _) => {}
            (keyword, Value::Object(by_name)) if BY_NAME.contains(&keyword) => {
                by_name.values_mut().for_each(drop_meaningless);
            }
            (_, value) => drop_meaningless(value),
        }
    }
    if !required.is_empty()
        && let Value::Array(all) = members.entry("allOf").or_insert(json!([]))
    {
        all.push(json!({"required": required}));
    }
}

/// The official clients refuse a whole list over one schema whose top level has another shape.
fn strict_root(mut root: Map<String, Value>) -> Map<String, Value> {
    root.insert("type".into(), "object".into());
    root.retain(|keyword, value| match (keyword.as_str(), value) {
        ("required", names) => {
            names.as_array().is_some_and(|names| names.iter().all(Value::is_string))
        }
        ("properties", Value::Object(properties)) => {
            for schema in properties.values_mut().filter(|schema| !schema.is_object()) {
                *schema = if *schema == false { json!({"not": {}}) } else { json!({}) };
            }
            true
        }
        ("properties", _) => false,
        _ => true,
    });
    root
}

fn explain(error: &ValidationError<'_>) -> String {
    let problem = match error.kind() {
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            let branches = context.iter().filter_map(|errors| errors.first());
            return branches
                .take(MAX_EXPLAINED_BRANCHES)
                .map(explain)
                .collect::<Vec<_>>()
                .join("; or ");
        }
        _ => error.masked_with("the value"),
    };
    match error.instance_path().as_str().strip_prefix('/') {
        Some(path) => format!("{}: {problem}", path.replace('/', ".")),
        None => problem.to_string(),
    }
}

/// Collects the pointers of the subschemas whose `$ref` leads nowhere within `root`.
/// `by_name` says that `node`'s keys are the author's names, and not keywords.
fn find_dangling(
    root: &Value,
    node: &Value,
    at: &mut String,
    by_name: bool,
    found: &mut Vec<String>,
) {
    let mut descend = |segment: &str, child: &Value, by_name: bool, found: &mut Vec<String>| {
        if !(child.is_object() || child.is_array()) {
            return;
        }
        let length = at.len();
        at.push('/');
        at.push_str(&segment.replace('~', "~0").replace('/', "~1"));
        find_dangling(root, child, at, by_name, found);
        at.truncate(length);
    };
    match node {
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                descend(&index.to_string(), item, false, found);
            }
        }
        // A nested `$id` starts a resource of its own, which only the validator can resolve.
        _ if node["$id"].is_string() && !std::ptr::eq(node, root) => {}
        Value::Object(members) => {
            for (key, child) in members {
                match key.as_str() {
                    _ if by_name => descend(key, child, false, found),
                    "const" | "enum" | "default" | "examples" => {}
                    keyword => descend(key, child, BY_NAME.contains(&keyword), found),
                }
            }
            if node
                .get("$ref")
                .and_then(Value::as_str)
                .is_some_and(|target| !resolves(root, target))
            {
                found.push(at.clone());
            }
        }
        _ => {}
    }
}

fn resolves(root: &Value, target: &str) -> bool {
    match target.strip_prefix('#') {
        Some(pointer) if pointer.starts_with('/') => {
            root.pointer(&percent_decode_str(pointer).decode_utf8_lossy()).is_some()
        }
        // The root or an anchor.
        Some(_) => true,
        None => root.get("$id").is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(schema: &Schema, arguments: Value) -> Result<(), String> {
        let arguments = arguments.as_object().unwrap().clone().into();
        schema.validate(&arguments).map_err(|error| error.to_string())
    }

    #[test]
    fn references_are_listed_whole_and_enforced() {
        let written = json!({
            "type": "object",
            "properties": {"to": {"$ref": "#/$defs/place"}},
            "$defs": {"place": {"properties": {"zip": {"type": "integer"}}, "required": ["zip"]}},
        });
        let schema = Schema::new(written.clone());
        assert_eq!(schema.value(), &written);
        assert_eq!(check(&schema, json!({"to": {"zip": 1}})), Ok(()));
        let huge = check(&schema, json!({"to": {"zip": "x".repeat(100_000)}}));
        assert_eq!(huge.unwrap_err(), r#"to.zip: the value is not of type "integer""#);
        assert_eq!(
            check(&schema, json!({"to": {}})).unwrap_err(),
            r#"to: "zip" is a required property"#
        );
    }

    #[test]
    fn a_bare_any_of_becomes_an_object_and_explains_its_branches() {
        let schema = Schema::new(json!({"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}));
        assert_eq!(schema.value()["type"], "object");
        assert_eq!(
            check(&schema, json!({})).unwrap_err(),
            r#""a" is a required property; or "b" is a required property"#
        );
    }

    #[test]
    fn the_top_level_takes_the_shape_that_clients_insist_on() {
        assert_eq!(Schema::new(Value::Null).value(), &json!({"type": "object"}));
        assert_eq!(
            Schema::new(json!({"required": true, "properties": {"a": true, "b": false}})).value(),
            &json!({"type": "object", "properties": {"a": {}, "b": {"not": {}}}})
        );
    }

    #[test]
    fn references_that_lead_nowhere_are_dropped_and_the_rest_is_enforced() {
        let schema = Schema::new(json!({"required": ["default"], "properties": {
            "default": {"$ref": "#/$defs/gone"},
            "a/b": {"items": {"$ref": "other.json"}},
            "c": {"const": {"$ref": "data"}},
        }}));
        let expected =
            json!({"default": {}, "a/b": {"items": {}}, "c": {"const": {"$ref": "data"}}});
        assert_eq!(schema.value()["properties"], expected);
        assert!(check(&schema, json!({})).is_err());
    }

    #[test]
    fn references_that_multiply_or_run_deep_are_refused() {
        let chain = |length: usize, link: fn(Value) -> Value| {
            let to = |number: usize| json!({"$ref": format!("#/$defs/d{number}")});
            let mut links: Map<_, _> =
                (0..length).map(|number| (format!("d{number}"), link(to(number + 1)))).collect();
            links.insert(format!("d{length}"), json!({"type": "integer"}));
            Schema::new(json!({"properties": {"a": to(0)}, "$defs": links}))
        };
        let doubling = chain(40, |next| json!({"anyOf": [next, next]}));
        assert_eq!(check(&doubling, json!({"a": 1})), Ok(()));
        assert!(check(&doubling, json!({"a": "x"})).unwrap_err().contains("inputSchema"));
        let long = chain(20_000, |next| json!({"allOf": [next], "minimum": 0}));
        assert!(check(&long, json!({"a": 1})).unwrap_err().contains("take too long"));
    }

    #[test]
    fn a_recursive_schema_takes_the_deepest_and_widest_arguments() {
        let node = json!({"anyOf": [{"type": "integer"}, {"type": "array", "items": {"$ref": "#/$defs/node"}}]});
        let schema = Schema::new(
            json!({"properties": {"a": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}}),
        );
        let deep = (0..63).fold(json!(1), |inner, _| json!([inner]));
        assert_eq!(check(&schema, json!({"a": deep})), Ok(()));
        assert_eq!(check(&schema, json!({"a": vec![1; 100_000]})), Ok(()));
    }

    #[test]
    fn look_around_patterns_are_enforced() {
        let schema = Schema::new(json!({"properties": {"name": {"pattern": "^(?!admin)"}}}));
        assert!(check(&schema, json!({"name": "admin"})).is_err());
        assert!(check(&schema, json!({"name": "user"})).is_ok());
    }

    #[test]
    fn a_sloppy_schema_with_a_clear_meaning_is_enforced() {
        let schema = Schema::new(json!({"$schema": "https://nobody.test/draft", "properties": {
            "title": {"type": "string", "required": true, "description": null, "examples": "a"},
            "size": {"minimum": 0, "exclusiveMinimum": true, "enum": null},
            "pair": {"items": [{"type": "integer"}]},
        }}));
        assert_eq!(check(&schema, json!({"title": "a", "size": 1, "pair": [1]})), Ok(()));
        for wrong in [
            json!({}),
            json!({"title": 1}),
            json!({"title": "", "size": 0}),
            json!({"title": "", "pair": [""]}),
        ] {
            assert!(check(&schema, wrong).is_err());
        }
    }

    #[test]
    fn a_broken_schema_refuses_every_call_and_a_circular_one_does_not() {
        let broken = Schema::new(json!({"properties": {"a": {"type": "text"}}}));
        assert!(broken.fault().is_some());
        assert!(check(&broken, json!({})).unwrap_err().contains("inputSchema is invalid"));
        assert_eq!(check(&Schema::new(json!({"allOf": [{"$ref": "#"}]})), json!({})), Ok(()));
    }
}

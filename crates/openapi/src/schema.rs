//! A description's schemas as JSON Schema 2020-12, seen from the side of a request.
//!
//! A reference stays a reference, into the tool's own `$defs`, so circular schemas stay finite.
//! Each definition is translated once, however many tools use it.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::document::{Document, items, members};
use crate::{ImportError, keywords};

/// How many schemas of one `allOf`, `anyOf` or `oneOf` family are searched for properties.
const MAX_FAMILY: usize = 256;

pub(crate) type Schema = Map<String, Value>;

/// What a binary string stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    /// Inside JSON or a URL it can only be a string.
    String,
    File,
}

/// The definitions that some schemas refer to, by their position in [`Schemas`].
#[derive(Default, Clone)]
pub(crate) struct Needs(Vec<usize>);

struct Definition {
    name: String,
    translated: Option<(Value, Needs)>,
}

pub(crate) struct Schemas<'a> {
    pub document: &'a Document,
    definitions: IndexMap<(String, Binary), Definition>,
    names: Names,
}

impl<'a> Schemas<'a> {
    pub fn new(document: &'a Document) -> Self {
        Self { document, definitions: IndexMap::new(), names: Names::default() }
    }

    /// The schema of one argument. A reference at its top is written out, so that a client which
    /// follows none still sees the argument's type.
    pub fn argument(
        &mut self,
        schema: &Value,
        binary: Binary,
        needs: &mut Needs,
    ) -> Result<Schema, ImportError> {
        let is_bare = members(schema).count() == 1;
        self.translate(if is_bare { self.document.resolve(schema)? } else { schema }, binary, needs)
    }

    /// The `$defs` that `needs` leads to, directly or not.
    pub fn definitions(&mut self, needs: Needs) -> Result<Schema, ImportError> {
        let (mut waiting, mut found) = (needs.0, Schema::new());
        while let Some(index) = waiting.pop() {
            let ((reference, binary), definition) =
                self.definitions.get_index(index).expect("needs hold only known positions");
            if found.contains_key(&definition.name) {
                continue;
            }
            let (name, binary) = (definition.name.clone(), *binary);
            let (schema, needs) = match &definition.translated {
                Some(translated) => translated.clone(),
                None => {
                    let (source, mut needs) = (self.document.target(reference)?, Needs::default());
                    self.document.resolve(source)?;
                    let schema = self.nested(source, binary, &mut needs)?;
                    self.definitions[index].translated.insert((schema, needs)).clone()
                }
            };
            waiting.extend(needs.0);
            found.insert(name, schema);
        }
        Ok(found)
    }

    /// The properties of `schema` and of the schemas that it is combined from.
    pub fn properties<'s>(
        &self,
        schema: &'s Value,
        through: &[&str],
    ) -> Result<Vec<(&'s str, &'s Value)>, ImportError>
    where
        'a: 's,
    {
        let mut family = vec![self.document.resolve(schema)?];
        let mut properties = Vec::new();
        for index in 0..MAX_FAMILY {
            let Some(&member) = family.get(index) else { break };
            for (name, property) in members(&member["properties"]) {
                properties.push((name.as_str(), property));
            }
            for part in through.iter().flat_map(|key| items(&member[key])).take(MAX_FAMILY) {
                let part = self.document.resolve(part)?;
                if !family.iter().take(MAX_FAMILY).any(|known| std::ptr::eq(*known, part)) {
                    family.push(part);
                }
            }
        }
        Ok(properties)
    }

    fn is_read_only(&self, property: &Value) -> Result<bool, ImportError> {
        Ok(property["readOnly"] == true || self.document.resolve(property)?["readOnly"] == true)
    }

    fn nested(
        &mut self,
        schema: &Value,
        binary: Binary,
        needs: &mut Needs,
    ) -> Result<Value, ImportError> {
        match schema {
            Value::Bool(_) => Ok(schema.clone()),
            _ => self.translate(schema, binary, needs).map(Value::Object),
        }
    }

    fn translate(
        &mut self,
        schema: &Value,
        binary: Binary,
        needs: &mut Needs,
    ) -> Result<Schema, ImportError> {
        if binary == Binary::File && is_file(schema) {
            return Ok(file_schema(schema));
        }
        let mut out = Schema::new();
        for (key, value) in members(schema) {
            let translated = match (key.as_str(), value) {
                ("$ref", Value::String(reference)) => self.refer(reference, binary, needs).into(),
                ("required", Value::Array(_)) => self.required(schema)?.into(),
                ("properties" | "patternProperties" | "dependentSchemas", Value::Object(named)) => {
                    let mut translated = Schema::new();
                    for (name, inner) in named {
                        if !self.is_read_only(inner)? {
                            translated.insert(name.clone(), self.nested(inner, binary, needs)?);
                        }
                    }
                    translated.into()
                }
                ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(list))
                    if !list.is_empty() =>
                {
                    let list = list.iter().map(|inner| self.nested(inner, binary, needs));
                    out.insert(list_keyword(schema, key).into(), list.collect::<Result<_, _>>()?);
                    continue;
                }
                (
                    "items"
                    | "contains"
                    | "not"
                    | "if"
                    | "then"
                    | "else"
                    | "propertyNames"
                    | "additionalProperties"
                    | "unevaluatedProperties"
                    | "unevaluatedItems",
                    Value::Object(_) | Value::Bool(_),
                ) => self.nested(value, binary, needs)?,
                _ => {
                    let keyword = keywords::translate(schema, key, value);
                    out.extend(keyword.map(|(key, value)| (key.to_owned(), value)));
                    continue;
                }
            };
            out.insert(key.clone(), translated);
        }
        let is_nullable = schema["nullable"] == true || schema["x-nullable"] == true;
        Ok(if is_nullable { keywords::or_null(out) } else { out })
    }

    /// A read-only property is required of responses alone.
    fn required<'s>(&self, schema: &'s Value) -> Result<Vec<&'s str>, ImportError> {
        let mut read_only = HashSet::new();
        for (name, property) in self.properties(schema, &["allOf"])? {
            if self.is_read_only(property)? {
                read_only.insert(name);
            }
        }
        Ok(keywords::distinct_strings(&schema["required"], |name| !read_only.contains(name)))
    }

    fn refer(&mut self, reference: &str, binary: Binary, needs: &mut Needs) -> String {
        let entry = self.definitions.entry((reference.into(), binary));
        needs.0.push(entry.index());
        let definition = entry.or_insert_with(|| {
            let last = reference.rsplit('/').next().unwrap_or_default();
            let name = last.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
            Definition { name: self.names.claim(&name), translated: None }
        });
        format!("#/$defs/{}", definition.name)
    }
}

fn list_keyword<'k>(schema: &Value, key: &'k str) -> &'k str {
    match key {
        "items" => "prefixItems",
        // The discriminator picks the variant, so the variants themselves are free to overlap.
        "oneOf" if !schema["discriminator"].is_null() && schema["anyOf"].is_null() => "anyOf",
        _ => key,
    }
}

/// Each version of OpenAPI has its own way to say so.
pub(crate) fn is_file(schema: &Value) -> bool {
    schema["type"] == "file"
        || schema["format"] == "binary"
        || (schema["contentMediaType"].is_string() && schema["contentEncoding"].is_null())
}

/// JSON cannot hold bytes, so a file is its text, or an object that says how it is written.
pub(crate) fn file_schema(source: &Value) -> Schema {
    let about = source["description"].as_str().unwrap_or("A file.");
    let description = format!("{about} Give its text, or an object with `text` or `base64`.");
    let string = json!({"type": "string"});
    let properties =
        json!({"filename": string, "content_type": string, "text": string, "base64": string});
    Schema::from_iter([
        ("type".into(), json!(["string", "object"])),
        ("description".into(), description.into()),
        ("properties".into(), properties),
        ("additionalProperties".into(), false.into()),
    ])
}

/// Hands out each name once, and numbers those that are asked for again.
#[derive(Default)]
pub(crate) struct Names(HashMap<String, usize>);

impl Names {
    pub fn is_taken(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn claim(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while self.is_taken(&name) {
            let uses = self.0.entry(wanted.into()).or_default();
            *uses += 1;
            name = format!("{wanted}_{uses}");
        }
        self.0.insert(name.clone(), 1);
        name
    }
}

//! One operation of a description, read into its tool and a plan for its requests.

use http::{HeaderValue, Method};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use tollgate_media::Media;
use tollgate_tool::{Tool, ToolSpec};

use crate::body::{BODY, Body};
use crate::document::{Document, items, members, scalar};
use crate::parameter::{Location, Parameter};
use crate::schema::{Names, Needs, Schema, Schemas};
use crate::server::{Server, first_list};
use crate::{ImportError, keywords, swagger};

/// An operation as the description has it.
pub(crate) struct Source<'a> {
    pub method: Method,
    pub path: &'a str,
    pub path_item: &'a Value,
    pub operation: &'a Value,
}

#[derive(Debug)]
pub(crate) struct Operation {
    pub tool: Tool,
    pub method: Method,
    pub server: Server,
    /// The path's template, which begins with a slash.
    pub path: String,
    pub parameters: Vec<Parameter>,
    pub body: Option<Body>,
    /// Whether [`Location::Form`] parameters make a multipart body.
    pub is_multipart: bool,
    pub accept: Option<HeaderValue>,
}

impl<'a> Source<'a> {
    pub fn operation_id(&self) -> Option<String> {
        scalar(&self.operation["operationId"]).filter(|id| !id.trim().is_empty())
    }

    /// `GET /pets/{id}` is `get_pets_id`.
    pub fn made_up_name(&self) -> String {
        let method = self.method.as_str().to_ascii_lowercase();
        let words = self.path.split(|c: char| !c.is_alphanumeric()).filter(|w| !w.is_empty());
        [method.as_str()].into_iter().chain(words).collect::<Vec<_>>().join("_")
    }

    pub fn read(
        &self,
        name: String,
        base: Option<&Server>,
        schemas: &mut Schemas,
    ) -> Result<Operation, ImportError> {
        let document = schemas.document;
        let mut server = match base {
            Some(base) => base.clone(),
            None => Server::of(document, self.path_item, self.operation)?,
        };
        // Authors put a fragment or a query in a path to describe it more than once.
        let path = self.path.split('#').next().unwrap_or_default();
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let fixed = server.query.split('&').chain(query.split('&'));
        let fixed: Vec<_> = fixed.filter(|pair| !pair.is_empty() && !pair.contains('{')).collect();
        server.query = fixed.join("&");

        let consumes = first_list([self.operation, self.path_item, &document.root], "consumes");
        let mut request_body = document.resolve(&self.operation["requestBody"])?.clone();
        let (mut needs, mut parameters) = (Needs::default(), Vec::new());
        for source in self.parameters(document, path)? {
            if source["in"] == "body" {
                request_body = swagger::request_body(&source, consumes);
            } else {
                parameters.extend(Parameter::read(&source, schemas, &mut needs)?);
            }
        }
        parameters.retain(|(p, _)| p.location != Location::Query || !server.fixes(&p.name));

        let body = Body::read(&request_body, schemas, &mut needs)?;
        name_arguments(&mut parameters, body.is_some());
        let mut input = Input::default();
        let parameters: Vec<_> = (parameters.into_iter())
            .map(|(parameter, schema)| {
                input.add(&parameter.argument, schema, parameter.is_required);
                parameter
            })
            .collect();
        let body = body.map(|(body, mut schema)| {
            if request_body["description"].is_string() {
                schema.entry("description").or_insert(request_body["description"].clone());
            }
            input.add(BODY, schema, request_body["required"] == true);
            body
        });
        let has_files = parameters.iter().any(|p| p.location == Location::Form { is_file: true });
        Ok(Operation {
            tool: self.tool(name, input.finish(schemas.definitions(needs)?)),
            method: self.method.clone(),
            server,
            path: format!("/{}", path.strip_prefix('/').unwrap_or(path)),
            parameters,
            body,
            is_multipart: swagger::is_multipart(has_files, consumes),
            accept: self.accept(document),
        })
    }

    /// The path's parameters, overridden by the operation's. The template has the last word on
    /// which path parameters there are, since descriptions often forget one or leave one behind.
    fn parameters(&self, document: &Document, path: &str) -> Result<Vec<Value>, ImportError> {
        let mut found = IndexMap::new();
        for name in path.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)) {
            let implied =
                json!({"name": name, "in": "path", "schema": {"type": ["string", "number"]}});
            found.insert(("path", name.to_owned()), implied);
        }
        for source in [self.path_item, self.operation].iter().flat_map(|v| items(&v["parameters"]))
        {
            let source = document.resolve(source)?;
            let location = source["in"].as_str().unwrap_or_default();
            let mut key = (location, scalar(&source["name"]).unwrap_or_default());
            if location == "header" {
                key.1.make_ascii_lowercase();
            }
            if location != "path" || found.contains_key(&key) {
                found.insert(key, source.clone());
            }
        }
        Ok(found.into_values().collect())
    }

    /// What a success can be: its JSON types if it has any, since a model reads those best.
    fn accept(&self, document: &Document) -> Option<HeaderValue> {
        let produces = first_list([self.operation, self.path_item, &document.root], "produces");
        let mut types: Vec<_> = members(&self.operation["responses"])
            .filter(|(status, _)| status.starts_with('2'))
            .filter_map(|(_, response)| document.resolve(response).ok())
            .flat_map(|response| members(&response["content"]).map(|(name, _)| name.as_str()))
            .chain(produces.iter().filter_map(Value::as_str))
            .collect();
        let is_json = |name: &&str| Media::named(name).is_json();
        if types.iter().any(is_json) {
            types.retain(is_json);
        }
        types.sort_unstable();
        types.dedup();
        HeaderValue::try_from(types.join(", ")).ok().filter(|value| !value.is_empty())
    }

    fn tool(&self, name: String, input_schema: Value) -> Tool {
        let text =
            |key: &str| self.operation[key].as_str().map(str::trim).filter(|t| !t.is_empty());
        let deprecated = (self.operation["deprecated"] == true).then_some("Deprecated.");
        let mut paragraphs: Vec<_> =
            [deprecated, text("summary"), text("description")].into_iter().flatten().collect();
        paragraphs.dedup();
        let description = match paragraphs.is_empty() {
            true => format!("{} {}", self.method, self.path),
            false => paragraphs.join("\n\n"),
        };
        let read_only = matches!(self.method, Method::GET | Method::HEAD);
        let hints =
            json!({"readOnlyHint": read_only, "idempotentHint": self.method.is_idempotent()});
        let rest = Map::from_iter([("annotations".into(), hints)]);
        let spec = ToolSpec { name, description: Some(description), input_schema, rest };
        Tool { read_only, ..Tool::new(spec) }
    }
}

/// The first parameter of a name keeps it, and a later one becomes `query_id` or `header_id`.
fn name_arguments(parameters: &mut [(Parameter, Schema)], has_body: bool) {
    let mut names = Names::default();
    if has_body {
        names.claim(BODY);
    }
    let mut clashing = Vec::new();
    for (parameter, _) in parameters {
        if names.is_taken(&parameter.name) {
            clashing.push(parameter);
        } else {
            names.claim(&parameter.name);
        }
    }
    for parameter in clashing {
        parameter.argument = names.claim(&format!("{}_{}", parameter.qualifier(), parameter.name));
    }
}

/// An `inputSchema` being put together.
#[derive(Default)]
struct Input {
    properties: Schema,
    required: Vec<String>,
}

impl Input {
    fn add(&mut self, argument: &str, mut schema: Schema, is_required: bool) {
        if is_required {
            self.required.push(argument.into());
        } else {
            schema = keywords::or_null(schema);
        }
        self.properties.insert(argument.into(), schema.into());
    }

    fn finish(self, definitions: Schema) -> Value {
        // A misspelt filter that was quietly dropped would widen a search, or a deletion.
        let mut schema = json!({"type": "object", "additionalProperties": false});
        schema["properties"] = self.properties.into();
        if !self.required.is_empty() {
            schema["required"] = self.required.into();
        }
        if !definitions.is_empty() {
            schema["$defs"] = definitions.into();
        }
        schema
    }
}

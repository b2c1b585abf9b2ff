//! A whole description: its operations under unique names.

use std::io;

use bytes::Bytes;
use http::Method;
use indexmap::IndexMap;
use serde_json::Value;
use tollgate_tool::{Arguments, Tool};

use crate::document::{Document, members};
use crate::operation::{Operation, Source};
use crate::parameter::Location;
use crate::schema::{Names, Schemas};
use crate::server::Server;
use crate::{ImportError, RequestError};

pub const MAX_OPERATIONS: usize = 20_000;
/// Every tool carries its own copy of the definitions that it uses, so a small description can
/// stand for far more than its size.
pub const MAX_SCHEMA_BYTES: usize = 32 << 20;

const METHODS: [&str; 7] = ["get", "head", "post", "put", "patch", "delete", "options"];

#[derive(Debug)]
pub struct Api {
    operations: IndexMap<String, Operation>,
    skipped: Vec<String>,
}

impl Api {
    /// Reads JSON or YAML. `base_url` takes the place of every server that the description names.
    pub fn parse(text: &str, base_url: Option<&str>) -> Result<Self, ImportError> {
        let base = base_url.map(Server::parse).transpose().map_err(ImportError::BaseUrl)?;
        let document = Document::parse(text)?;
        let sources = sources(&document)?;
        let (mut schemas, mut size) = (Schemas::new(&document), ByteCount(0));
        let (mut operations, mut problems) = (IndexMap::new(), Vec::new());
        for (source, name) in sources.iter().zip(tool_names(&sources)) {
            match source.read(name.clone(), base.as_ref(), &mut schemas) {
                Ok(operation) => {
                    serde_json::to_writer(&mut size, &operation.tool.spec)
                        .map_err(|_| ImportError::SchemasTooLarge)?;
                    operations.insert(name, operation);
                }
                Err(error) if error.spoils_only_its_operation() => problems.push((name, error)),
                Err(error) => return Err(error),
            }
        }
        if operations.is_empty() {
            return Err(problems.into_iter().next().map_or(ImportError::NoOperations, |(_, e)| e));
        }
        let skipped = problems.iter().map(|(name, error)| format!("{name}: {error}")).collect();
        Ok(Self { operations, skipped })
    }

    /// Takes away the arguments that would set these headers, which carry credentials.
    pub fn without_headers<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let names: Vec<_> = names.into_iter().map(str::to_ascii_lowercase).collect();
        let is_given = |header: &str| names.iter().any(|name| name == header);
        for operation in self.operations.values_mut() {
            let schema = &mut operation.tool.spec.input_schema;
            let taken =
                operation.parameters.extract_if(.., |parameter| match &parameter.location {
                    Location::Header(header) => is_given(header.as_str()),
                    Location::Cookie => is_given("cookie"),
                    _ => false,
                });
            for parameter in taken {
                if let Some(Value::Object(properties)) = schema.get_mut("properties") {
                    properties.shift_remove(&parameter.argument);
                }
                if let Some(Value::Array(required)) = schema.get_mut("required") {
                    required.retain(|name| *name != parameter.argument);
                }
            }
        }
        self
    }

    /// One tool for each operation, in the description's order.
    pub fn tools(&self) -> Vec<Tool> {
        self.operations.values().map(|operation| operation.tool.clone()).collect()
    }

    /// The operations that could not become tools, each with the reason.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    /// The request for a call, without credentials.
    pub fn request(
        &self,
        tool: &str,
        arguments: &Arguments,
    ) -> Result<http::Request<Bytes>, RequestError> {
        let operation = self.operations.get(tool);
        operation.ok_or_else(|| RequestError::UnknownTool(tool.into()))?.request(arguments)
    }
}

/// `TRACE` is left out: its answer is the request, credentials included.
fn sources(document: &Document) -> Result<Vec<Source<'_>>, ImportError> {
    let mut sources = Vec::new();
    for (path, item) in members(&document.root["paths"]).filter(|(key, _)| !key.starts_with("x-")) {
        let path_item = document.resolve(item)?;
        for (key, operation) in members(path_item) {
            if METHODS.contains(&key.as_str())
                && let Ok(method) = Method::from_bytes(key.to_ascii_uppercase().as_bytes())
            {
                sources.push(Source { method, path, path_item, operation });
            }
        }
        if sources.len() > MAX_OPERATIONS {
            return Err(ImportError::TooManyOperations);
        }
    }
    Ok(sources)
}

/// An `operationId` is never displaced by a name that was made up.
fn tool_names(sources: &[Source]) -> Vec<String> {
    let mut names = Names::default();
    let mut claim_new = |id: String| (!names.is_taken(&id)).then(|| names.claim(&id));
    let own: Vec<_> = sources.iter().map(|s| s.operation_id().and_then(&mut claim_new)).collect();
    let name = |(own, source): (Option<String>, &Source)| {
        own.unwrap_or_else(|| {
            names.claim(&source.operation_id().unwrap_or_else(|| source.made_up_name()))
        })
    };
    own.into_iter().zip(sources).map(name).collect()
}

/// A writer that keeps nothing, and fails past [`MAX_SCHEMA_BYTES`].
struct ByteCount(usize);

impl io::Write for ByteCount {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        if self.0 > MAX_SCHEMA_BYTES {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            Ok(bytes.len())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

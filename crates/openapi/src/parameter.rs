//! One parameter of an operation: where it goes, and the argument that fills it.

use http::HeaderName;
use serde_json::Value;
use tollgate_media::Media;

use crate::document::{members, scalar};
use crate::schema::{Binary, Needs, Schema, Schemas, is_file};
use crate::style::{Escape, Style};
use crate::{ImportError, swagger};

/// Headers that say who is asking, where the request goes or how it is framed. OpenAPI itself
/// says to ignore parameters named like the first three.
const RESERVED_HEADERS: [&str; 19] = [
    "accept",
    "content-type",
    "authorization",
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "cookie",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
];

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Location {
    Path,
    Query,
    Header(HeaderName),
    Cookie,
    /// Swagger 2's `formData`.
    Form {
        is_file: bool,
    },
}

#[derive(Debug)]
pub(crate) struct Parameter {
    pub name: String,
    /// The same as `name`, unless that is taken.
    pub argument: String,
    pub location: Location,
    pub style: Style,
    pub escape: Escape,
    pub is_required: bool,
}

impl Parameter {
    /// The parameter and its schema, unless it is one that no caller may set.
    pub fn read(
        source: &Value,
        schemas: &mut Schemas,
        needs: &mut Needs,
    ) -> Result<Option<(Self, Schema)>, ImportError> {
        let malformed = ImportError::Malformed;
        let name = scalar(&source["name"]).ok_or(malformed("a parameter has no name".into()))?;
        let (location, default_style, escape) = match source["in"].as_str() {
            Some("path") => (Location::Path, "simple", Escape::Strict),
            Some("query") if source["allowReserved"] == true => {
                (Location::Query, "form", Escape::AllowReserved)
            }
            Some("query") => (Location::Query, "form", Escape::Strict),
            Some("cookie") => (Location::Cookie, "form", Escape::Strict),
            Some("formData") => (Location::Form { is_file: is_file(source) }, "form", Escape::None),
            Some("header") => match HeaderName::try_from(&name) {
                Ok(header) if RESERVED_HEADERS.contains(&header.as_str()) => return Ok(None),
                Ok(header) => (Location::Header(header), "simple", Escape::None),
                Err(_) => return Err(malformed(format!("`{name}` cannot be a header's name"))),
            },
            _ => return Err(malformed(format!("the parameter `{name}` has no known `in`"))),
        };
        let (style, schema) = match members(&source["content"]).next() {
            Some((media_type, media)) if Media::named(media_type).is_json() => {
                (Style::Json, &media["schema"])
            }
            Some((_, media)) => (Style::Delimited(","), &media["schema"]),
            // There a parameter is its own schema.
            None if schemas.document.is_swagger => {
                (swagger::style(source), source.get("schema").unwrap_or(source))
            }
            None => (Style::declared(source, default_style), &source["schema"]),
        };
        let is_file = location == Location::Form { is_file: true };
        let binary = if is_file { Binary::File } else { Binary::String };
        let mut schema = schemas.argument(schema, binary, needs)?;
        if source["description"].is_string() && !is_file {
            schema.insert("description".into(), source["description"].clone());
        }
        let is_required = source["required"] == true || location == Location::Path;
        Ok(Some((
            Self { argument: name.clone(), name, location, style, escape, is_required },
            schema,
        )))
    }

    /// The word that tells this argument from another of the same name.
    pub fn qualifier(&self) -> &'static str {
        match self.location {
            Location::Path => "path",
            Location::Query => "query",
            Location::Header(_) => "header",
            Location::Cookie => "cookie",
            Location::Form { .. } => "form",
        }
    }
}

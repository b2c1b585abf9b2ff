//! An operation's request body: which of its media types is used, and how it is written.

use std::collections::HashMap;

use serde_json::Value;
use serde_json::value::RawValue;
use tollgate_media::Media;

use crate::datum::Datum;
use crate::document::members;
use crate::form::{Field, File, Form, MULTIPART, URLENCODED};
use crate::schema::{Binary, Needs, Schema, Schemas, file_schema, is_file};
use crate::style::Style;
use crate::{ImportError, RequestError};

/// The argument that holds the request body.
pub(crate) const BODY: &str = "body";

#[derive(Debug)]
pub(crate) enum Body {
    Json {
        content_type: String,
    },
    Form {
        is_multipart: bool,
        fields: HashMap<String, Field>,
    },
    /// Text or bytes, sent as given.
    Raw {
        content_type: String,
    },
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Json,
    Urlencoded,
    Multipart,
    /// `*/*`, which generators write for JSON.
    Any,
    Raw,
}

impl Kind {
    fn of(media_type: &str) -> Self {
        let media = Media::named(media_type);
        match media.essence() {
            URLENCODED => Self::Urlencoded,
            MULTIPART => Self::Multipart,
            _ if media_type == "*/*" || media_type.starts_with("application/*") => Self::Any,
            _ if media.is_json() => Self::Json,
            _ => Self::Raw,
        }
    }
}

/// The media type that suits JSON arguments best.
pub(crate) fn preferred<'a>(media_types: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    media_types.min_by_key(|name| (Kind::of(name), *name != "application/json"))
}

impl Body {
    /// The body and the schema of its argument, unless it has no content.
    pub fn read(
        request_body: &Value,
        schemas: &mut Schemas,
        needs: &mut Needs,
    ) -> Result<Option<(Self, Schema)>, ImportError> {
        let content = &request_body["content"];
        let Some(name) = preferred(members(content).map(|(name, _)| name.as_str())) else {
            return Ok(None);
        };
        let (media, source) = (&content[name], &content[name]["schema"]);
        let resolved = schemas.document.resolve(source)?;
        let concrete = |fallback: &str| if name.contains('*') { fallback } else { name }.to_owned();
        Ok(Some(match Kind::of(name) {
            kind @ (Kind::Json | Kind::Any) if kind == Kind::Json || !is_file(resolved) => {
                let body = Self::Json { content_type: concrete("application/json") };
                (body, schemas.argument(source, Binary::String, needs)?)
            }
            Kind::Urlencoded => {
                let body = Self::Form { is_multipart: false, fields: encodings(media) };
                (body, schemas.argument(source, Binary::String, needs)?)
            }
            Kind::Multipart => {
                let mut fields = encodings(media);
                for (name, property) in schemas.properties(source, &["allOf", "anyOf", "oneOf"])? {
                    if holds_files(schemas, property)? {
                        fields.entry(name.into()).or_default().is_file = true;
                    }
                }
                let body = Self::Form { is_multipart: true, fields };
                (body, schemas.argument(source, Binary::File, needs)?)
            }
            _ => {
                let mut schema = file_schema(resolved);
                let about = format!("The body as {name}: its text, or an object with `base64`.");
                schema.insert("description".into(), about.into());
                (Self::Raw { content_type: concrete("application/octet-stream") }, schema)
            }
        }))
    }

    /// The body's `Content-Type` and bytes.
    pub fn write(&self, value: &RawValue) -> Result<(String, Vec<u8>), RequestError> {
        match self {
            Self::Json { content_type } => Ok((content_type.clone(), value.get().into())),
            Self::Raw { content_type } => {
                let file = File::read(BODY, value)?;
                Ok((file.content_type.unwrap_or_else(|| content_type.clone()), file.bytes))
            }
            Self::Form { is_multipart, fields } => {
                let Datum::Object(members) = Datum::read(value) else {
                    return Err(RequestError::argument(BODY, "must be an object of form fields"));
                };
                let (mut form, plain) = (Form::new(*is_multipart), Field::default());
                for (name, value) in members {
                    form.add(&name, value, fields.get(&name).unwrap_or(&plain))?;
                }
                Ok(form.finish())
            }
        }
    }
}

/// A file, an array of files, or either made optional with `anyOf`.
fn holds_files(schemas: &Schemas, property: &Value) -> Result<bool, ImportError> {
    let property = schemas.document.resolve(property)?;
    let variants = ["anyOf", "oneOf", "allOf"].map(|key| crate::document::items(&property[key]));
    for variant in variants.into_iter().flatten().chain([property]) {
        let variant = schemas.document.resolve(variant)?;
        if is_file(variant) || is_file(schemas.document.resolve(&variant["items"])?) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn encodings(media: &Value) -> HashMap<String, Field> {
    let field = |encoding: &Value| {
        let is_styled = !encoding["style"].is_null() || !encoding["explode"].is_null();
        // A list or a range of types says what is accepted, not what this part is.
        let is_one_type = |text: &&str| !text.contains([',', '*', '\r', '\n']);
        Field {
            style: is_styled.then(|| Style::declared(encoding, "form")),
            content_type: encoding["contentType"].as_str().filter(is_one_type).map(Into::into),
            is_file: false,
        }
    };
    members(&media["encoding"]).map(|(name, encoding)| (name.clone(), field(encoding))).collect()
}

//! A description's text as a JSON value, and the references within it.

use percent_encoding::percent_decode_str;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};
use tollgate_tool::{MAX_DESCRIPTION_VALUES, check_values};

use crate::ImportError;

pub const MAX_DOCUMENT_BYTES: usize = 32 << 20;
/// JSON has the parser's own limit of 128.
const MAX_YAML_DEPTH: usize = 64;
/// How many references may follow one another before a definition.
const MAX_REFERENCE_HOPS: usize = 32;

pub(crate) struct Document {
    pub root: Value,
    pub is_swagger: bool,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, ImportError> {
        if text.len() > MAX_DOCUMENT_BYTES {
            return Err(ImportError::TooLarge);
        }
        let text = text.trim_start_matches('\u{feff}');
        let root = if text.trim_start().starts_with('{') {
            check_values(text.as_bytes(), MAX_DESCRIPTION_VALUES)
                .map_err(|error| ImportError::TooManyValues(error.to_string()))?;
            serde_json::from_str(text)
                .map_err(|error| ImportError::Syntax { format: "JSON", cause: error.to_string() })?
        } else {
            parse_yaml(text)?
        };
        let has_major = |key: &str, major: &str| {
            scalar(&root[key]).is_some_and(|version| version.split('.').next() == Some(major))
        };
        let is_swagger = has_major("swagger", "2");
        if !is_swagger && !has_major("openapi", "3") {
            return Err(ImportError::NotOpenApi);
        }
        let document = Self { root, is_swagger };
        document.check_references(&document.root)?;
        Ok(document)
    }

    /// What one reference points to.
    pub fn target(&self, reference: &str) -> Result<&Value, ImportError> {
        if !reference.starts_with("#/") {
            return Err(ImportError::ExternalReference(reference.into()));
        }
        self.root
            .pointer(&percent_decode_str(&reference[1..]).decode_utf8_lossy())
            .ok_or_else(|| ImportError::DanglingReference(reference.into()))
    }

    /// `value` itself, or the definition at the end of its references.
    pub fn resolve<'a>(&'a self, value: &'a Value) -> Result<&'a Value, ImportError> {
        let mut current = value;
        for _ in 0..MAX_REFERENCE_HOPS {
            match current["$ref"].as_str() {
                Some(reference) => current = self.target(reference)?,
                None => return Ok(current),
            }
        }
        Err(ImportError::ReferenceLoop(value["$ref"].as_str().unwrap_or_default().into()))
    }

    /// A broken pointer means a damaged document, even where no request needs it. Examples and
    /// extensions hold data, in which `$ref` means nothing.
    fn check_references(&self, value: &Value) -> Result<(), ImportError> {
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.check_references(item)),
            Value::Object(members) => members.iter().try_for_each(|(key, member)| match member {
                Value::String(reference) if key == "$ref" && reference.starts_with("#/") => {
                    self.target(reference).map(drop)
                }
                _ if key == "example" || key == "examples" || key.starts_with("x-") => Ok(()),
                _ => self.check_references(member),
            }),
            _ => Ok(()),
        }
    }
}

fn parse_yaml(text: &str) -> Result<Value, ImportError> {
    // The library bounds what aliases may expand to; the text's own size bounds the rest.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_YAML_DEPTH,
            // A key is a node too.
            max_nodes: 2 * MAX_DESCRIPTION_VALUES,
            max_events: MAX_DOCUMENT_BYTES / 4,
            enforce_alias_anchor_ratio: false,
        },
        // `NO` in a list of countries is Norway, and `007` is a code.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| ImportError::Syntax { format: "YAML", cause: error.to_string() })
}

/// A string, or a number that YAML's author left unquoted.
pub(crate) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// An array's items; anything else has none.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// An object's members; anything else has none.
pub(crate) fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> + Clone {
    value.as_object().into_iter().flatten()
}

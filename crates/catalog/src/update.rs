//! A request to change some settings, and reading settings from JSON.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::Error;

#[derive(Debug, Clone)]
pub enum Update {
    /// Creates or replaces. Omitted fields take their defaults.
    Replace(Map<String, Value>),
    /// A JSON merge patch (RFC 7396) of something that exists.
    Merge(Map<String, Value>),
}

impl Update {
    /// The settings afterwards, or `None` when there is nothing to merge into.
    pub fn apply(&self, current: Option<Value>) -> Option<Value> {
        match self {
            Self::Replace(fields) => Some(fields.clone().into()),
            Self::Merge(patch) => {
                let mut merged = current?;
                json_patch::merge(&mut merged, &patch.clone().into());
                Some(merged)
            }
        }
    }
}

/// The error names the field that is wrong or unknown.
pub fn parse<T: DeserializeOwned>(value: &Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().to_string();
        Error::invalid(if path == "." { "body" } else { &path }, error.inner())
    })
}

pub(crate) fn to_json(settings: &impl serde::Serialize) -> Value {
    serde_json::to_value(settings).expect("settings serialise")
}

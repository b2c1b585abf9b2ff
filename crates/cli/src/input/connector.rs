//! What a person may write for a connector, turned into what the API takes.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::document::read_text;

/// Reads `spec_file`, relative to `folder`, and quotes what is text but was left bare.
pub fn complete_connector(definition: &mut Value, folder: &Path) -> Result<()> {
    let Value::Object(fields) = definition else { return Ok(()) };
    if let Some(file) = fields.shift_remove("spec_file") {
        ensure!(!fields.contains_key("spec"), "give either spec or spec_file");
        let file = file.as_str().context("spec_file should be a path")?;
        fields.insert("spec".into(), read_text(&folder.join(file))?.into());
    }
    for field in ["headers", "env", "args"] {
        match fields.get_mut(field) {
            Some(Value::Object(members)) => members.values_mut().for_each(quote),
            Some(Value::Array(items)) => items.iter_mut().for_each(quote),
            _ => {}
        }
    }
    Ok(())
}

/// Not a fraction, whose text is lost: 3.10 has been read as 3.1.
fn quote(value: &mut Value) {
    if value.is_boolean() || value.is_i64() {
        *value = value.to_string().into();
    }
}

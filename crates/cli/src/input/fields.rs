//! Nested fields under dotted names, such as `rate_limit.per_minute`.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Value, json};

use super::{Variables, read_document};

/// `FIELD=VALUE`, as typed.
#[derive(Clone)]
pub struct Assignment {
    pub field: String,
    pub text: String,
}

impl FromStr for Assignment {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        match word.split_once('=') {
            Some((field, text)) if !field.is_empty() => {
                Ok(Self { field: field.into(), text: text.into() })
            }
            _ => Err("it should have the form FIELD=VALUE"),
        }
    }
}

impl Assignment {
    /// JSON where it is that, and otherwise text.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| self.text.as_str().into())
    }

    fn apply(&self, settings: &mut Value) {
        let place = self.field.split('.').fold(settings, |parent, name| {
            if !parent.is_object() {
                *parent = json!({});
            }
            &mut parent[name]
        });
        *place = self.value();
    }
}

#[derive(Args)]
pub struct Fields {
    /// A setting, such as rate_limit.per_minute=60 or 'capabilities=["web"]'; null resets one
    #[arg(value_name = "FIELD=VALUE")]
    assignments: Vec<Assignment>,
    /// A YAML, TOML or JSON file of settings; - is standard input
    #[arg(short, long)]
    file: Option<PathBuf>,
}

impl Fields {
    /// The file's settings, with those on the command line over them.
    pub fn read(&self, variables: &mut Variables) -> Result<Value> {
        let mut settings = json!({});
        if let Some(file) = &self.file {
            settings = read_document(file)?;
            ensure!(settings.is_object(), "{} should hold a table of settings", file.display());
            variables.expand(&mut settings)?;
        }
        self.assignments.iter().for_each(|assignment| assignment.apply(&mut settings));
        Ok(settings)
    }

    /// Where relative paths among the settings start.
    pub fn folder(&self) -> &Path {
        self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""))
    }
}

/// Every value that is not a table with members, under its dotted name.
pub fn leaves(value: &Value) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    for (name, member) in value.as_object().into_iter().flatten() {
        let below = leaves(member);
        if below.is_empty() {
            found.push((name.clone(), member));
        }
        found.extend(below.into_iter().map(|(rest, leaf)| (format!("{name}.{rest}"), leaf)));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dotted_names_nest_and_values_are_json_or_text() {
        let words = ["a.b=1", "a.c=x=y", "d=null", "e=[\"f\"]", "g=\"2\"", "h=1", "h.i="];
        let assignments = words.iter().map(|word| word.parse().unwrap()).collect();
        let settings = Fields { assignments, file: None }.read(&mut Variables::default()).unwrap();
        let expected =
            json!({"a": {"b": 1, "c": "x=y"}, "d": null, "e": ["f"], "g": "2", "h": {"i": ""}});
        assert_eq!(settings, expected);
        let names: Vec<_> = leaves(&settings).into_iter().map(|(name, _)| name).collect();
        assert_eq!(names, ["a.b", "a.c", "d", "e", "g", "h.i"]);
    }
}

//! `${NAME}` in a file's text. What comes from the environment is taken to be a secret.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::{Captures, Regex};
use serde_json::Value;

/// A shorter value would be found in ordinary words.
const MIN_HIDDEN_BYTES: usize = 4;

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"\$\$\{|\$\{(?:(?<source>env|input):)?(?<name>[\w.-]+)(?::-(?<default>[^}]*))?\}";
    Regex::new(pattern).expect("a valid pattern")
});

/// Remembers what it has filled in, to keep that out of messages.
#[derive(Default)]
pub struct Variables {
    used: BTreeMap<String, String>,
}

impl Variables {
    pub fn expand(&mut self, value: &mut Value) -> Result<()> {
        self.expand_from(value, &|name| std::env::var(name).ok())
    }

    /// The error names every variable that is missing.
    fn expand_from(
        &mut self,
        value: &mut Value,
        lookup: &dyn Fn(&str) -> Option<String>,
    ) -> Result<()> {
        let mut missing = Vec::new();
        for text in texts(value) {
            let filled = REFERENCE.replace_all(text, |reference: &Captures| {
                self.resolve(reference, lookup).unwrap_or_else(|name| {
                    missing.push(name);
                    String::new()
                })
            });
            *text = filled.into_owned();
        }
        missing.sort();
        missing.dedup();
        if !missing.is_empty() {
            bail!("no value for {} in the environment", missing.join(", "));
        }
        Ok(())
    }

    /// The error is the name of the variable that is unset or empty.
    fn resolve(
        &mut self,
        reference: &Captures,
        lookup: &dyn Fn(&str) -> Option<String>,
    ) -> Result<String, String> {
        let Some(name) = reference.name("name") else { return Ok("${".into()) };
        let name = match reference.name("source").map(|source| source.as_str()) {
            // VS Code would prompt for it.
            Some("input") => name.as_str().to_uppercase().replace(['-', '.'], "_"),
            _ => name.as_str().to_owned(),
        };
        match lookup(&name).filter(|value| !value.is_empty()) {
            Some(value) => {
                self.used.insert(value.clone(), name);
                Ok(value)
            }
            None => reference.name("default").map(|default| default.as_str().into()).ok_or(name),
        }
    }

    /// `text` with each variable's name in place of its value.
    pub fn hide(&self, text: &str) -> String {
        let mut used: Vec<_> = self.used.iter().collect();
        used.retain(|(value, _)| value.len() >= MIN_HIDDEN_BYTES);
        // One value may be part of another.
        used.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        used.into_iter().fold(text.to_owned(), |text, (value, name)| {
            let (quoted, name) = (format!("{value:?}"), format!("${{{name}}}"));
            text.replace(&quoted[1..quoted.len() - 1], &name).replace(value, &name)
        })
    }

    /// An error may quote what it refuses.
    pub fn hide_in(&self, error: anyhow::Error) -> anyhow::Error {
        let text = format!("{error:#}");
        let hidden = self.hide(&text);
        if hidden == text { error } else { anyhow::Error::msg(hidden) }
    }
}

fn texts(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(texts).collect(),
        Value::Object(members) => members.values_mut().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lookup(name: &str) -> Option<String> {
        [("API_KEY", "hun\"ter${B}"), ("EMPTY", "")]
            .iter()
            .find_map(|(each, value)| (*each == name).then(|| value.to_string()))
    }

    #[test]
    fn every_spelling_is_filled_in_once_and_can_be_hidden() {
        let mut value =
            json!(["${API_KEY}", "${env:API_KEY}", "${input:api-key}", "${B:-c} $${B} $B"]);
        let mut variables = Variables::default();
        variables.expand_from(&mut value, &lookup).unwrap();
        let secret = "hun\"ter${B}";
        assert_eq!(value, json!([secret, secret, secret, "c ${B} $B"]));
        assert_eq!(variables.hide(&format!("{secret} {secret:?}")), "${API_KEY} \"${API_KEY}\"");
    }

    #[test]
    fn unset_and_empty_variables_are_all_named() {
        let mut value = json!({"a": "${B}${B}", "c": ["${EMPTY}"]});
        let error = Variables::default().expand_from(&mut value, &lookup).unwrap_err();
        assert_eq!(error.to_string(), "no value for B, EMPTY in the environment");
    }
}

//! One tool as a gateway has it: its name, price and policy there.

use std::sync::{Arc, OnceLock};

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tollgate_model::Price;
use tollgate_tool::{Arguments, Tool};

use super::{InvalidArguments, Offer, Schema, Source};
use crate::policy::ToolPolicy;
use crate::{CallerFacts, Effect, Outcome};

const AUTONOMY_KEY: &str = "dev.noorle/autonomy";
/// What follows the outcome, which is the last thing in a listing.
const LISTING_END: &str = r#""}}}"#;

pub struct Entry {
    /// The wire name.
    pub name: String,
    pub tool: Arc<Tool>,
    pub source: Source,
    pub price: Price,
    /// The loop breaker's limit on one caller's calls to this tool.
    pub per_minute: Option<u32>,
    pub(super) offer: Arc<Offer>,
    pub(super) policy: ToolPolicy,
    pub(super) listing_start: OnceLock<String>,
}

impl Entry {
    pub fn schema(&self) -> &Schema {
        self.offer.schema()
    }

    pub fn validate(&self, arguments: &Arguments) -> Result<(), InvalidArguments> {
        self.schema().validate(arguments)
    }

    pub fn decide(&self, arguments: &Arguments, facts: CallerFacts<'_>) -> Effect {
        self.policy.judge(&self.name, arguments.value(), facts).effect
    }

    pub fn outcome(&self, facts: CallerFacts<'_>) -> Outcome {
        self.policy.outcome(&self.name, facts)
    }

    /// Appends this tool's object in a `tools/list` result.
    pub fn write_listing(&self, facts: CallerFacts<'_>, out: &mut Vec<u8>) {
        for part in self.listing_parts(facts) {
            out.extend_from_slice(part.as_bytes());
        }
    }

    pub fn listing(&self, facts: CallerFacts<'_>) -> Box<RawValue> {
        RawValue::from_string(self.listing_parts(facts).concat()).expect("a listing is JSON")
    }

    fn listing_parts(&self, facts: CallerFacts<'_>) -> [&str; 3] {
        [self.listing_start(), self.outcome(facts).as_str(), LISTING_END]
    }

    /// The listing up to its outcome, which can differ from one caller to the next.
    pub(super) fn listing_start(&self) -> &str {
        self.listing_start.get_or_init(|| {
            let spec = &self.tool.spec;
            let mut listing = Map::new();
            listing.insert("name".into(), self.name.as_str().into());
            if let Some(description) = &spec.description {
                listing.insert("description".into(), description.as_str().into());
            }
            listing.insert("inputSchema".into(), self.schema().value().clone());
            let rest = spec.rest.iter().filter(|(key, value)| is_listable(key, value));
            listing.extend(rest.map(|(key, value)| (key.clone(), value.clone())));

            let mut meta =
                spec.rest.get("_meta").and_then(Value::as_object).cloned().unwrap_or_default();
            meta.retain(|key, _| key != AUTONOMY_KEY && !key.starts_with("dev.tollgate/"));
            meta.insert(AUTONOMY_KEY.into(), json!({"outcome": ""}));
            listing.insert("_meta".into(), meta.into());

            let mut text = Value::Object(listing).to_string();
            text.truncate(text.len() - LISTING_END.len());
            text
        })
    }
}

/// A client refuses a whole list over one member of the wrong type, so such a member is left out.
fn is_listable(key: &str, value: &Value) -> bool {
    match key {
        "_meta" => false,
        "title" => value.is_string(),
        "annotations" => value.as_object().is_some_and(|hints| {
            hints.iter().all(|(name, hint)| !name.ends_with("Hint") || hint.is_boolean())
        }),
        "execution" => value.is_object(),
        "icons" => value.is_array(),
        "outputSchema" => value["type"] == "object",
        _ => true,
    }
}

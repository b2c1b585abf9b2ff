//! What a client can be asked. An upstream hears only of the capabilities that we can relay.

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

/// A capability, and one of its features or none.
const RELAYED: [(&str, Option<&str>); 7] = [
    ("roots", None),
    ("sampling", None),
    ("sampling", Some("context")),
    ("sampling", Some("tools")),
    ("elicitation", None),
    ("elicitation", Some("form")),
    ("elicitation", Some("url")),
];

/// One bit for each entry of [`RELAYED`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Abilities(u8);

impl Abilities {
    pub(super) fn of(capabilities: &Map<String, Value>) -> Self {
        let declared = |(name, feature): &(&str, Option<&str>)| {
            let capability = capabilities.get(*name).and_then(Value::as_object);
            capability.is_some_and(|features| feature.is_none_or(|f| features.contains_key(f)))
        };
        Self(RELAYED.iter().rev().fold(0, |bits, entry| bits << 1 | u8::from(declared(entry))))
    }

    pub(super) fn any(self) -> bool {
        self.0 != 0
    }

    /// Whether the client takes requests of this method.
    pub(super) fn answer(self, method: &str) -> bool {
        let needed = match method {
            "roots/list" => "roots",
            "sampling/createMessage" => "sampling",
            "elicitation/create" => "elicitation",
            _ => return false,
        };
        self.entries().any(|(name, _)| name == needed)
    }

    fn entries(self) -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
        (0..).zip(RELAYED).filter(move |(bit, _)| self.0 >> bit & 1 == 1).map(|(_, entry)| entry)
    }
}

impl Serialize for Abilities {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut capabilities = Map::new();
        for (name, feature) in self.entries() {
            let features = capabilities.entry(name).or_insert(json!({}));
            if let Some(feature) = feature {
                features[feature] = json!({});
            }
        }
        capabilities.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_can_be_relayed_is_declared() {
        let declared = json!({"roots": {"listChanged": true}, "elicitation": {"url": {}},
            "sampling": null, "tasks": {}});
        let abilities = Abilities::of(declared.as_object().unwrap());
        assert_eq!(json!(abilities), json!({"roots": {}, "elicitation": {"url": {}}}));
        assert!(abilities.answer("roots/list") && !abilities.answer("sampling/createMessage"));
    }
}

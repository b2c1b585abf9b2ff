//! A call's arguments: the caller's own text, and the one value that it can mean.

use std::fmt;

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor,
};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// How deep arrays and objects may nest in a call's arguments.
pub const MAX_ARGUMENT_DEPTH: usize = 64;

/// A JSON object with no repeated key, so that the policy, the schema and an upstream's own parser
/// all read the same thing. The text is kept because a number can be finer than an `f64`.
#[derive(Debug, Clone)]
pub struct Arguments {
    text: Box<RawValue>,
    value: Value,
}

impl Arguments {
    pub fn parse(text: Box<RawValue>) -> Result<Self, serde_json::Error> {
        let value = Strict { depth: 0 }.deserialize(&*text)?;
        if !value.is_object() {
            return Err(Error::custom("they must be a JSON object"));
        }
        Ok(Self { text, value })
    }

    pub fn text(&self) -> &RawValue {
        &self.text
    }

    /// Always an object.
    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        T::deserialize(&self.value)
    }
}

impl serde::Serialize for Arguments {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text.serialize(serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Arguments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(serde::Deserialize::deserialize(deserializer)?).map_err(Error::custom)
    }
}

impl Default for Arguments {
    fn default() -> Self {
        Map::new().into()
    }
}

impl From<Map<String, Value>> for Arguments {
    fn from(map: Map<String, Value>) -> Self {
        let value = Value::Object(map);
        Self {
            text: serde_json::value::to_raw_value(&value).expect("a JSON value serialises"),
            value,
        }
    }
}

#[derive(Clone, Copy)]
struct Strict {
    depth: usize,
}

impl Strict {
    fn nested<E: Error>(self) -> Result<Self, E> {
        if self.depth == MAX_ARGUMENT_DEPTH {
            return Err(E::custom(format_args!(
                "they nest deeper than the limit of {MAX_ARGUMENT_DEPTH} levels"
            )));
        }
        Ok(Self { depth: self.depth + 1 })
    }
}

impl<'de> DeserializeSeed<'de> for Strict {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Strict {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let inner = self.nested()?;
        std::iter::from_fn(|| seq.next_element_seed(inner).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let inner = self.nested()?;
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if map.contains_key(&key) {
                return Err(A::Error::custom(format_args!("the field {key:?} appears twice")));
            }
            map.insert(key, entries.next_value_seed(inner)?);
        }
        Ok(Value::Object(map))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Arguments, String> {
        Arguments::parse(RawValue::from_string(text.into()).unwrap())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn the_callers_numbers_are_kept_as_written() {
        let text = r#"{"amount": 1.10, "id": 123456789012345678901234567890}"#;
        assert_eq!(parse(text).unwrap().text().get(), text);
    }

    #[test]
    fn a_repeated_key_is_refused_at_any_depth() {
        assert!(
            parse(r#"{"a": [{"to": "me", "t\u006f": "you"}]}"#)
                .unwrap_err()
                .contains(r#""to" appears twice"#)
        );
    }

    #[test]
    fn nesting_is_limited() {
        let nested =
            |depth: usize| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
        assert!(parse(&nested(MAX_ARGUMENT_DEPTH)).is_ok());
        assert!(parse(&nested(MAX_ARGUMENT_DEPTH + 1)).unwrap_err().contains("limit of 64"));
    }
}

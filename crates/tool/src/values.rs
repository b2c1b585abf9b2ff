//! A bound on the values in a JSON text. Two bytes of text can take a hundred once they are read,
//! so a limit on the text's size alone does not protect the node's memory.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// In one request, or in a part of an upstream's message that we read.
pub const MAX_VALUES: usize = 1_000_000;
/// In an API's description, or in all of an upstream's list of tools.
pub const MAX_DESCRIPTION_VALUES: usize = 2_000_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it has more JSON values than the limit of {0}")]
pub struct TooManyValues(usize);

/// Counts without parsing, so `json` need not be valid.
pub fn count_values(json: &[u8]) -> usize {
    let (mut count, mut bytes) = (0, json.iter());
    while let Some(&byte) = bytes.next() {
        count += usize::from(precedes_a_value(byte));
        if byte == b'"' {
            while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                bytes.next();
            }
        }
    }
    count
}

pub fn check_values(json: &[u8], most: usize) -> Result<(), TooManyValues> {
    // Each test is far quicker than the next, and nearly every text stops at one of the first two.
    let is_within = json.len() <= most
        || json.iter().filter(|byte| precedes_a_value(**byte)).count() <= most
        || count_values(json) <= most;
    if is_within { Ok(()) } else { Err(TooManyValues(most)) }
}

/// For `#[serde(deserialize_with)]`, on a member of a message whose other members stay as text.
pub fn with_few_values<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    member: D,
) -> Result<T, D::Error> {
    let text = <&RawValue>::deserialize(member)?.get();
    check_values(text.as_bytes(), MAX_VALUES).map_err(Error::custom)?;
    serde_json::from_str(text).map_err(Error::custom)
}

fn precedes_a_value(byte: u8) -> bool {
    matches!(byte, b',' | b'[' | b'{')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_inside_a_string_does_not_count() {
        let json = br#"{"a": [1, "x,\",[{", "\\"], "b,": 2}"#;
        assert_eq!(check_values(json, 5), Ok(()));
        assert_eq!(check_values(json, 4), Err(TooManyValues(4)));
    }
}

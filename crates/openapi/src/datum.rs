//! One level of an argument's JSON text. Reading the text, and not a parsed value, lets a number
//! such as `1.10` or a 30-digit id travel as the caller wrote it.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::value::RawValue;

pub(crate) type Members<'a> = IndexMap<String, &'a RawValue>;

/// Null items and members are left out.
pub(crate) enum Datum<'a> {
    Scalar,
    List(Vec<&'a RawValue>),
    Object(Members<'a>),
}

impl<'a> Datum<'a> {
    pub fn read(value: &'a RawValue) -> Self {
        match value.get().as_bytes().first() {
            Some(b'[') => {
                let mut items: Vec<&RawValue> = reread(value);
                items.retain(|item| !is_null(item));
                Self::List(items)
            }
            Some(b'{') => {
                let mut members: Members = reread(value);
                members.retain(|_, member| !is_null(member));
                Self::Object(members)
            }
            _ => Self::Scalar,
        }
    }
}

/// A string's content, or the JSON text of anything else.
pub(crate) fn text(value: &RawValue) -> Cow<'_, str> {
    match value.get().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(content) if content.contains('\\') => Cow::Owned(reread(value)),
        Some(content) => content.into(),
        None => value.get().into(),
    }
}

pub(crate) fn is_structured(value: &RawValue) -> bool {
    value.get().starts_with(['{', '['])
}

fn is_null(value: &RawValue) -> bool {
    value.get() == "null"
}

fn reread<'a, T: serde::Deserialize<'a>>(value: &'a RawValue) -> T {
    serde_json::from_str(value.get()).expect("arguments have been parsed whole before")
}

//! How a value is written in a path, a header, or as names and values.

use std::borrow::Cow;
use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::RequestError;
use crate::datum::{Datum, text};

/// A name is written again for each value under it, so a small argument can stand for far more.
const MAX_REPEATED_NAME_BYTES: usize = 1 << 20;

const ALL_BUT_UNRESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// `allowReserved` spares these, but never what would end the value: `&`, `;`, `#`.
const ALL_BUT_HARMLESS: &AsciiSet = &ALL_BUT_UNRESERVED
    .remove(b':')
    .remove(b'/')
    .remove(b'?')
    .remove(b'@')
    .remove(b'!')
    .remove(b'$')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b',')
    .remove(b'=');

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Escape {
    None,
    Strict,
    AllowReserved,
}

impl Escape {
    pub fn apply(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::None => text.into(),
            Self::Strict => utf8_percent_encode(text, ALL_BUT_UNRESERVED).into(),
            Self::AllowReserved => utf8_percent_encode(text, ALL_BUT_HARMLESS).into(),
        }
    }

    fn name(self, name: &str) -> String {
        if self == Self::None { name.into() } else { Self::Strict.apply(name).into() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// `a,b` or `k,v,k,v`: `simple` and `form` unexploded, and the delimited styles.
    Delimited(&'static str),
    /// `name=a&name=b` or `k=v&k=v`; in a path or a header, `a,b` or `k=v,k=v`.
    Exploded,
    Label {
        explode: bool,
    },
    Matrix {
        explode: bool,
    },
    /// `name[k]=v`, to any depth.
    DeepObject,
    /// The value's JSON text, for a parameter with JSON `content`.
    Json,
}

impl Style {
    /// The style of an OpenAPI 3 parameter or encoding.
    pub fn declared(source: &Value, default: &str) -> Self {
        let name = source["style"].as_str().unwrap_or(default);
        match (name, source["explode"].as_bool().unwrap_or(name == "form")) {
            ("label", explode) => Self::Label { explode },
            ("matrix", explode) => Self::Matrix { explode },
            ("deepObject", _) => Self::DeepObject,
            (_, true) => Self::Exploded,
            ("spaceDelimited", _) => Self::Delimited(" "),
            ("pipeDelimited", _) => Self::Delimited("|"),
            _ => Self::Delimited(","),
        }
    }

    /// The value as one piece of text, for a path or a header.
    pub fn inline(
        self,
        name: &str,
        value: &RawValue,
        escape: Escape,
    ) -> Result<String, RequestError> {
        Ok(match self {
            Self::Json => escape.apply(value.get()).into(),
            Self::Delimited(",") | Self::DeepObject => join(value, ",", ",", escape),
            Self::Delimited(delimiter) => {
                let delimiter = escape.apply(delimiter);
                join(value, &delimiter, &delimiter, escape)
            }
            Self::Exploded => join(value, ",", "=", escape),
            Self::Label { explode: false } => format!(".{}", join(value, ",", ",", escape)),
            Self::Label { explode: true } => format!(".{}", join(value, ".", "=", escape)),
            Self::Matrix { explode } => {
                let style = if explode { Self::Exploded } else { Self::Delimited(",") };
                let pairs = style.pairs(name, value, escape)?.into_iter();
                pairs
                    .map(|(name, value)| match value.is_empty() {
                        true => format!(";{name}"),
                        false => format!(";{name}={value}"),
                    })
                    .collect()
            }
        })
    }

    /// The value as names and values, for a query, cookies or a form.
    pub fn pairs(
        self,
        name: &str,
        value: &RawValue,
        escape: Escape,
    ) -> Result<Vec<(String, String)>, RequestError> {
        let mut pairs = Pairs { list: Vec::new(), name_bytes: 0, escape };
        pairs.add(self, name, value)?;
        Ok(pairs.list)
    }
}

struct Pairs {
    list: Vec<(String, String)>,
    name_bytes: usize,
    escape: Escape,
}

impl Pairs {
    fn add(&mut self, style: Style, name: &str, value: &RawValue) -> Result<(), RequestError> {
        match (style, Datum::read(value)) {
            (Style::Exploded, Datum::List(items)) => {
                items.into_iter().try_for_each(|item| self.push(name, item))
            }
            (Style::Exploded, Datum::Object(members)) => {
                members.into_iter().try_for_each(|(key, member)| self.push(&key, member))
            }
            (Style::DeepObject, Datum::List(items)) => {
                items.into_iter().enumerate().try_for_each(|(i, item)| self.descend(name, i, item))
            }
            (Style::DeepObject, Datum::Object(members)) => {
                members.into_iter().try_for_each(|(key, member)| self.descend(name, key, member))
            }
            (Style::Delimited(_), Datum::List(items)) if items.is_empty() => Ok(()),
            _ => {
                self.list.push((self.escape.name(name), style.inline(name, value, self.escape)?));
                Ok(())
            }
        }
    }

    fn push(&mut self, name: &str, value: &RawValue) -> Result<(), RequestError> {
        self.count(name)?;
        self.list.push((self.escape.name(name), self.escape.apply(&text(value)).into()));
        Ok(())
    }

    fn descend(
        &mut self,
        name: &str,
        key: impl Display,
        value: &RawValue,
    ) -> Result<(), RequestError> {
        self.count(name)?;
        self.add(Style::DeepObject, &format!("{name}[{key}]"), value)
    }

    fn count(&mut self, name: &str) -> Result<(), RequestError> {
        self.name_bytes += name.len();
        if self.name_bytes > MAX_REPEATED_NAME_BYTES { Err(RequestError::TooLarge) } else { Ok(()) }
    }
}

fn join(value: &RawValue, between: &str, after_key: &str, escape: Escape) -> String {
    let piece = |value| escape.apply(&text(value)).into_owned();
    let pieces: Vec<_> = match Datum::read(value) {
        Datum::Scalar => return piece(value),
        Datum::List(items) => items.into_iter().map(piece).collect(),
        Datum::Object(members) => {
            let member = |(key, value): (String, _)| escape.name(&key) + after_key + &piece(value);
            members.into_iter().map(member).collect()
        }
    };
    pieces.join(between)
}

//! What an HTTP body is, going by its `Content-Type`, and how a model is shown it.
#![forbid(unsafe_code)]

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::{Encoding, UTF_8};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use mime::Mime;
use serde_json::{Value, json};

/// The `application/…` subtypes and suffixes that are text.
const TEXT_SUBTYPES: [&str; 12] = [
    "json",
    "xml",
    "yaml",
    "x-yaml",
    "toml",
    "javascript",
    "x-javascript",
    "x-ndjson",
    "jsonl",
    "x-www-form-urlencoded",
    "graphql",
    "x-sh",
];

/// The formats that models take as pictures.
const PICTURE_SUBTYPES: [&str; 4] = ["png", "jpeg", "gif", "webp"];

/// The media type of a body. One that states none is taken as plain text.
#[derive(Debug, Clone)]
pub struct Media(Mime);

impl Media {
    pub fn of(headers: &HeaderMap) -> Self {
        Self::named(headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or(""))
    }

    pub fn named(content_type: &str) -> Self {
        Self(content_type.parse().unwrap_or(mime::TEXT_PLAIN))
    }

    /// The type in lower case, without its parameters.
    pub fn essence(&self) -> &str {
        self.0.essence_str()
    }

    pub fn is_json(&self) -> bool {
        self.0.subtype() == mime::JSON || self.0.suffix() == Some(mime::JSON)
    }

    pub fn is_html(&self) -> bool {
        matches!(self.essence(), "text/html" | "application/xhtml+xml")
    }

    pub fn is_text(&self) -> bool {
        self.0.type_() == mime::TEXT
            || TEXT_SUBTYPES.contains(&self.0.suffix().unwrap_or(self.0.subtype()).as_str())
    }

    pub fn is_picture(&self) -> bool {
        self.0.type_() == mime::IMAGE && PICTURE_SUBTYPES.contains(&self.0.subtype().as_str())
    }

    /// The body in its stated character set, or else as UTF-8.
    pub fn decode<'a>(&self, body: &'a [u8]) -> Cow<'a, str> {
        let charset = self.0.get_param(mime::CHARSET);
        let encoding = charset.and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
        encoding.unwrap_or(UTF_8).decode(body).0
    }

    /// Content blocks for the body. The first is always text: the body itself, or what it is.
    pub fn blocks(&self, body: &[u8]) -> Vec<Value> {
        if self.is_text() {
            return vec![text_block(self.decode(body))];
        }
        let (essence, data) = (self.essence(), BASE64_STANDARD.encode(body));
        let block = if self.is_picture() {
            json!({"type": "image", "mimeType": essence, "data": data})
        } else {
            let resource = json!({"uri": "response:body", "mimeType": essence, "blob": data});
            json!({"type": "resource", "resource": resource})
        };
        vec![text_block(format!("{} bytes of {essence}", body.len())), block]
    }
}

pub fn text_block(text: impl Into<String>) -> Value {
    let mut block = json!({"type": "text"});
    block["text"] = Value::String(text.into());
    block
}

/// At most `limit` characters from `offset` on, and then where the next part starts, if there is
/// one. The error says that the text is shorter than `offset`.
pub fn part(text: &str, offset: usize, limit: usize) -> Result<String, String> {
    let total = text.chars().count();
    if offset > 0 && offset >= total {
        return Err(format!("The page has only {total} characters. Use a smaller offset."));
    }
    let mut part: String = text.chars().skip(offset).take(limit).collect();
    let end = offset + limit;
    if end < total {
        part +=
            &format!("\n\n[Truncated at character {end} of {total}. For more, use offset {end}.]");
    }
    Ok(part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_in_its_stated_character_set() {
        assert_eq!(Media::named("Text/Plain; Charset=ISO-8859-1").decode(b"caf\xe9"), "café");
        assert_eq!(Media::named("").decode("\u{feff}café".as_bytes()), "café");
    }

    #[test]
    fn a_suffix_makes_a_type_text() {
        assert!(Media::named("application/problem+json").is_text());
        assert!(Media::named("image/svg+xml").is_text());
        assert!(!Media::named("application/pdf").is_text());
    }

    #[test]
    fn binary_bodies_arrive_whole_after_a_text_block() {
        let picture = Media::named("image/png").blocks(b"\x89PNG");
        assert_eq!(picture[0]["text"], "4 bytes of image/png");
        assert_eq!(
            picture[1],
            json!({"type": "image", "mimeType": "image/png", "data": "iVBORw=="})
        );
        assert_eq!(
            Media::named("application/zip").blocks(b"PK\xff")[1]["resource"]["blob"],
            "UEv/"
        );
    }
}

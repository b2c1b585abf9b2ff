//! An MCP result on its way to the caller. It stays as text, so a large one is scanned once and
//! whatever its author wrote arrives untouched.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// The largest result that a tool may give.
pub const MAX_REPLY_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplyKind {
    #[default]
    Complete,
    /// Complete, with `isError: true`.
    Error,
    /// The upstream wants the request again, with the client's input.
    InputRequired,
}

/// A result object, split where the gateway adds to it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    pub kind: ReplyKind,
    /// Its members apart from `_meta` and `resultType`, each followed by a comma.
    pub members: Bytes,
    /// The members of its `_meta` in the same form, less those that only the gateway may write.
    pub meta: Bytes,
}

impl Reply {
    /// One text block.
    pub fn text(text: &str) -> Self {
        Self::blocks(&[TextBlock { r#type: "text", text }], None, false)
    }

    /// One text block that says why the tool failed.
    pub fn error(text: &str) -> Self {
        Self::blocks(&[TextBlock { r#type: "text", text }], None, true)
    }

    /// A JSON object as `structuredContent`, and as text for clients that read only that.
    pub fn structured(value: &Value) -> Self {
        Self::blocks(&[TextBlock { r#type: "text", text: &value.to_string() }], Some(value), false)
    }

    /// A picture, after a text block for clients that show none.
    pub fn image(text: &str, mime_type: &str, base64: &str) -> Self {
        let image = json!({"type": "image", "mimeType": mime_type, "data": base64});
        Self::blocks(&[json!({"type": "text", "text": text}), image], None, false)
    }

    /// Any content blocks.
    pub fn blocks(content: &[impl Serialize], structured: Option<&Value>, is_error: bool) -> Self {
        let mut members = Vec::with_capacity(128);
        write_member(&mut members, "content", content);
        if let Some(structured) = structured {
            write_member(&mut members, "structuredContent", structured);
        }
        write_member(&mut members, "isError", &is_error);
        let kind = if is_error { ReplyKind::Error } else { ReplyKind::Complete };
        Self { kind, members: members.into(), meta: Bytes::new() }
    }

    /// A result of any method, from a JSON object.
    pub fn object(value: &Value) -> Self {
        let mut members = Vec::new();
        for (key, value) in value.as_object().into_iter().flatten() {
            write_member(&mut members, key, value);
        }
        Self { members: members.into(), ..Self::default() }
    }

    /// Reads a result object from any JSON deserializer that borrows its input. Use it with
    /// `#[serde(deserialize_with)]` to take a result out of its envelope in the same pass.
    pub fn from_result<'de, D: Deserializer<'de>>(result: D) -> Result<Self, D::Error> {
        let mut reply = Self::default();
        let (mut members, mut meta) = (Vec::new(), Vec::new());
        for (key, value) in Members::deserialize(result)?.0 {
            match (&*key, value.get()) {
                ("resultType", r#""input_required""#) => reply.kind = ReplyKind::InputRequired,
                ("resultType", _) | ("_meta", "null") => {}
                ("_meta", text) => {
                    let Members(entries) =
                        serde_json::from_str(text).map_err(serde::de::Error::custom)?;
                    for (key, value) in entries.iter().filter(|(key, _)| !is_gateways(key)) {
                        write_member(&mut meta, key, value);
                    }
                }
                (key, text) => {
                    if (key, text, reply.kind) == ("isError", "true", ReplyKind::Complete) {
                        reply.kind = ReplyKind::Error;
                    }
                    members.reserve(key.len() + text.len() + 32);
                    write_member(&mut members, key, value);
                }
            }
        }
        Ok(Self { members: members.into(), meta: meta.into(), ..reply })
    }

    /// The result as a value, for the few callers that must look inside.
    pub fn to_value(&self) -> Result<Value, serde_json::Error> {
        let object = |members: &[u8]| {
            serde_json::from_slice::<Value>(
                &[b"{", members.strip_suffix(b",").unwrap_or(members), b"}"].concat(),
            )
        };
        let mut value = object(&self.members)?;
        if !self.meta.is_empty() {
            value["_meta"] = object(&self.meta)?;
        }
        Ok(value)
    }
}

/// An upstream must not be able to forge a bill, or to speak as this server.
fn is_gateways(meta_key: &str) -> bool {
    meta_key.starts_with("dev.tollgate/") || meta_key == "io.modelcontextprotocol/serverInfo"
}

fn write_member<T: Serialize + ?Sized>(out: &mut Vec<u8>, key: &str, value: &T) {
    serde_json::to_writer(&mut *out, key).expect("a string serialises");
    out.push(b':');
    serde_json::to_writer(&mut *out, value).expect("content blocks serialise");
    out.push(b',');
}

#[derive(Serialize)]
struct TextBlock<'a> {
    r#type: &'static str,
    text: &'a str,
}

/// An object's members, in order, with their values unread.
struct Members<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Key(key), value)) = map.next_entry()? {
            self.0.push((key, value));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Reply {
        Reply::from_result(&mut serde_json::Deserializer::from_str(text)).unwrap()
    }

    #[test]
    fn unknown_members_and_numbers_pass_untouched() {
        let reply = parse(r#"{"content":[],"x":1.10,"resultType":"complete","isError":true}"#);
        assert_eq!(reply.members, r#""content":[],"x":1.10,"isError":true,"#);
        assert_eq!(reply.kind, ReplyKind::Error);
    }

    #[test]
    fn an_upstream_cannot_write_the_bill() {
        let reply = parse(r#"{"_meta":{"dev.tollgate/call":{"cost":0},"theirs":1}}"#);
        assert_eq!(reply.to_value().unwrap(), json!({"_meta": {"theirs": 1}}));
    }

    #[test]
    fn text_is_one_block() {
        let expected = json!({"content": [{"type": "text", "text": "hi\n"}], "isError": false});
        assert_eq!(Reply::text("hi\n").to_value().unwrap(), expected);
    }
}

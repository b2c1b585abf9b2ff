//! Form bodies, URL-encoded and multipart, and the files in them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::RequestError;
use crate::datum::{Datum, is_structured, text};
use crate::style::{Escape, Style};

pub(crate) const URLENCODED: &str = "application/x-www-form-urlencoded";
pub(crate) const MULTIPART: &str = "multipart/form-data";
const MAX_FORM_BYTES: usize = 64 << 20;

/// How one field is written. With no style, an array repeats the field and an object is JSON.
#[derive(Debug, Clone, Default)]
pub(crate) struct Field {
    pub style: Option<Style>,
    pub content_type: Option<String>,
    pub is_file: bool,
}

/// A body being written.
pub(crate) struct Form {
    /// Random, so that no argument can hold it. A URL-encoded form has none.
    boundary: Option<String>,
    bytes: Vec<u8>,
}

impl Form {
    pub fn new(is_multipart: bool) -> Self {
        let boundary = is_multipart.then(|| uuid::Uuid::now_v7().simple().to_string());
        Self { boundary, bytes: Vec::new() }
    }

    pub fn add(&mut self, name: &str, value: &RawValue, field: &Field) -> Result<(), RequestError> {
        let is_multipart = self.boundary.is_some();
        if let Some(style) = field.style.filter(|_| !field.is_file) {
            let escape = if is_multipart { Escape::None } else { Escape::Strict };
            for (name, value) in style.pairs(name, value, escape)? {
                self.write(&name, None, None, value.as_bytes())?;
            }
            return Ok(());
        }
        let is_json = field.content_type.as_deref() == Some("application/json") && !field.is_file;
        let values = match Datum::read(value) {
            Datum::List(items) if !is_json => items,
            _ => vec![value],
        };
        for value in values {
            if field.is_file {
                self.add_file(name, File::read(name, value)?, field)?;
            } else if is_multipart {
                let implied = is_structured(value).then_some("application/json");
                let content_type = field.content_type.as_deref().or(implied);
                self.write(name, None, content_type, text(value).as_bytes())?;
            } else {
                let escaped = Escape::Strict.apply(&text(value)).into_owned();
                self.write(&Escape::Strict.apply(name), None, None, escaped.as_bytes())?;
            }
        }
        Ok(())
    }

    fn add_file(&mut self, name: &str, file: File, field: &Field) -> Result<(), RequestError> {
        // Servers tell a file from a field by its having a name.
        let filename = file.filename.as_deref().unwrap_or(name);
        let content_type = (file.content_type.as_deref())
            .or(field.content_type.as_deref())
            .or(mime_guess::from_path(filename).first_raw())
            .unwrap_or("application/octet-stream");
        self.write(name, Some(filename), Some(content_type), &file.bytes)
    }

    fn write(
        &mut self,
        name: &str,
        filename: Option<&str>,
        media: Option<&str>,
        content: &[u8],
    ) -> Result<(), RequestError> {
        let head = match &self.boundary {
            None if self.bytes.is_empty() => format!("{name}="),
            None => format!("&{name}="),
            Some(boundary) => {
                let filename = filename.map(|text| format!("; filename=\"{}\"", quote(text)));
                let media = media.map(|media| format!("\r\nContent-Type: {media}"));
                format!(
                    "--{boundary}\r\nContent-Disposition: form-data; name=\"{}\"{}{}\r\n\r\n",
                    quote(name),
                    filename.unwrap_or_default(),
                    media.unwrap_or_default(),
                )
            }
        };
        self.bytes.extend_from_slice(head.as_bytes());
        self.bytes.extend_from_slice(content);
        if self.boundary.is_some() {
            self.bytes.extend_from_slice(b"\r\n");
        }
        if self.bytes.len() > MAX_FORM_BYTES { Err(RequestError::TooLarge) } else { Ok(()) }
    }

    /// The body's `Content-Type` and bytes.
    pub fn finish(mut self) -> (String, Vec<u8>) {
        let Some(boundary) = self.boundary else { return (URLENCODED.into(), self.bytes) };
        self.bytes.extend_from_slice(format!("--{boundary}--\r\n").as_bytes());
        (format!("{MULTIPART}; boundary={boundary}"), self.bytes)
    }
}

/// Escapes a part's name as browsers do, and the backslash that some servers take as an escape.
fn quote(name: &str) -> String {
    name.replace('"', "%22").replace('\\', "%5C").replace('\r', "%0D").replace('\n', "%0A")
}

pub(crate) struct File {
    filename: Option<String>,
    pub content_type: Option<String>,
    pub bytes: Vec<u8>,
}

#[derive(Deserialize)]
struct FileArgument {
    filename: Option<String>,
    content_type: Option<String>,
    text: Option<String>,
    base64: Option<String>,
}

impl File {
    pub fn read(name: &str, value: &RawValue) -> Result<Self, RequestError> {
        if !is_structured(value) {
            let bytes = text(value).into_owned().into_bytes();
            return Ok(Self { filename: None, content_type: None, bytes });
        }
        let refuse = |problem: String| RequestError::argument(name, problem);
        let file: FileArgument = serde_json::from_str(value.get())
            .map_err(|error| refuse(format!("is not a file: {error}")))?;
        if file.content_type.as_ref().is_some_and(|text| text.contains(char::is_control)) {
            return Err(refuse("has a control character in its `content_type`".into()));
        }
        let bytes = match (file.text, file.base64) {
            (Some(text), None) => text.into_bytes(),
            (None, Some(mut encoded)) => {
                // The `base64` command wraps its lines.
                encoded.retain(|c| !c.is_ascii_whitespace());
                let decoded = BASE64_STANDARD.decode(encoded);
                decoded.map_err(|error| refuse(format!("has invalid `base64`: {error}")))?
            }
            _ => return Err(refuse("needs exactly one of `text` and `base64`".into())),
        };
        Ok(Self { filename: file.filename, content_type: file.content_type, bytes })
    }
}

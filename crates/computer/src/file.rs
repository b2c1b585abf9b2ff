//! The `file` capability.

use std::fmt::Write as _;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tollgate_sandbox::{HOME, OUTPUTS, Result, files};
use tollgate_tool::Reply;

use crate::registry::{BuiltIn, Context, refuse};
use crate::transcript::remark;
use crate::view::{MAX_ENTRIES, MAX_TEXT_BYTES, listed, one_line};

const MAX_READ_BYTES: u64 = 4 << 20;
const MAX_MATCHES: usize = 200;

#[derive(Deserialize, JsonSchema, Default, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    #[default]
    #[serde(rename = "utf-8")]
    Utf8,
    Base64,
}

/// Read a file in your workspace exactly as it is, without line numbers. A long file comes in parts,
/// and a second block of text says where the next one starts.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Read {
    /// Absolute, or relative to /home/assistant.
    path: String,
    /// The byte to start at.
    offset: Option<u64>,
    /// How many bytes to read. 131,072 when left out.
    #[schemars(range(min = 4, max = MAX_READ_BYTES))]
    length: Option<u64>,
    /// Choose base64 for a binary file.
    encoding: Option<Encoding>,
}

impl BuiltIn for Read {
    const READ_ONLY: bool = true;

    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let offset = self.offset.unwrap_or(0);
        let length = self.length.map_or(MAX_TEXT_BYTES as u64, |length| length.min(MAX_READ_BYTES));
        let chunk = context.file(files::Read { path: self.path.clone(), offset, length }).await?;
        if offset > chunk.size {
            return refuse(format!(
                "{}: offset {offset} is past its {} bytes",
                self.path, chunk.size
            ));
        }
        let mut end = offset + chunk.bytes.len() as u64;
        let content = match (self.encoding.unwrap_or_default(), str::from_utf8(&chunk.bytes)) {
            (Encoding::Base64, _) => STANDARD.encode(&chunk.bytes),
            (Encoding::Utf8, Ok(text)) if !text.contains('\0') => text.into(),
            // The part ends within a character, which the next part will start with.
            (Encoding::Utf8, Err(error)) if error.error_len().is_none() && end < chunk.size => {
                end = offset + error.valid_up_to() as u64;
                String::from_utf8_lossy(&chunk.bytes[..error.valid_up_to()]).into_owned()
            }
            (Encoding::Utf8, _) => {
                return refuse(format!(
                    "{}: this is binary, or text that is not UTF-8. Read it with encoding base64",
                    self.path
                ));
            }
        };
        let more = (end < chunk.size)
            .then(|| format!("[The file has {} bytes. Continue with offset {end}]", chunk.size));
        let blocks =
            [content].into_iter().chain(more).map(|text| json!({"type": "text", "text": text}));
        Ok(Reply::blocks(&blocks.collect::<Vec<_>>(), None, false))
    }
}

/// Write a file in your workspace, with any folders that it needs.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Write {
    /// A path in /home/assistant, /mnt/user-data/outputs or /tmp.
    path: String,
    /// What to write.
    content: String,
    /// Choose base64 for binary content.
    encoding: Option<Encoding>,
    /// Add to the end of the file instead of replacing it.
    append: Option<bool>,
}

impl BuiltIn for Write {
    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let mut data = self.content.into_bytes();
        if self.encoding == Some(Encoding::Base64) {
            data.retain(|byte| !byte.is_ascii_whitespace());
            data = STANDARD
                .decode(data)
                .or_else(|error| refuse(format!("content is not base64: {error}")))?;
        }
        let done = format!("Wrote {} bytes to {}", data.len(), self.path);
        let append = self.append.unwrap_or(false);
        context.file(files::Write { path: self.path, data: data.into(), append }).await?;
        Ok(Reply::text(&done))
    }
}

/// List a folder in your workspace, with the size of each file.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct List {
    /// /home/assistant when left out.
    path: Option<String>,
    /// How many levels to list. 1 when left out.
    #[schemars(range(min = 1))]
    depth: Option<usize>,
    /// Include hidden files, and what is in node_modules.
    all: Option<bool>,
}

impl BuiltIn for List {
    const READ_ONLY: bool = true;

    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let list = files::List {
            path: self.path.unwrap_or_else(|| HOME.into()),
            depth: self.depth.unwrap_or(1),
            all: self.all.unwrap_or(false),
            max_entries: MAX_ENTRIES,
        };
        Ok(Reply::text(&listed(&context.file(list).await?)))
    }
}

/// Search your workspace: for lines in text files (pattern), for files by name (glob), or for lines
/// in the files so named (both).
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Search {
    /// A regular expression that a line must match.
    pattern: Option<String>,
    /// The files to consider, such as *.py or src/**/*.rs.
    glob: Option<String>,
    /// The folder or file to search. /home/assistant when left out.
    path: Option<String>,
    /// Let upper and lower case match each other.
    ignore_case: Option<bool>,
    /// Include hidden files, and what is in node_modules.
    all: Option<bool>,
}

impl BuiltIn for Search {
    const READ_ONLY: bool = true;

    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        if self.pattern.is_none() && self.glob.is_none() {
            return refuse("Give a pattern to find lines, or a glob to find files");
        }
        let search = files::Search {
            path: self.path.unwrap_or_else(|| HOME.into()),
            pattern: self.pattern,
            glob: self.glob,
            ignore_case: self.ignore_case.unwrap_or(false),
            all: self.all.unwrap_or(false),
            max_matches: MAX_MATCHES,
        };
        let found = context.file(search).await?;
        let mut text = String::new();
        for files::Match { path, line } in &found.matches {
            let _ = match line {
                Some((number, line)) => writeln!(text, "{}:{number}:{line}", one_line(path)),
                None => writeln!(text, "{}", one_line(path)),
            };
        }
        if found.cut_short {
            remark(
                &mut text,
                format_args!("Truncated at {MAX_MATCHES} matches. Narrow the search"),
            );
        } else if text.is_empty() {
            remark(&mut text, "No matches");
        }
        Ok(Reply::text(&text))
    }
}

/// Move or rename a file or folder in your workspace.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Move {
    /// What to move.
    source: String,
    /// Its whole new path, including its name. Missing folders are made.
    destination: String,
    /// Replace a file that is already there.
    overwrite: Option<bool>,
}

impl BuiltIn for Move {
    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let done = format!("Moved {} to {}", self.source, self.destination);
        let overwrite = self.overwrite.unwrap_or(false);
        context.file(files::Move { from: self.source, to: self.destination, overwrite }).await?;
        Ok(Reply::text(&done))
    }
}

/// Delete a file or folder in your workspace.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Delete {
    /// What to delete. A link is deleted itself, not what it points to.
    path: String,
    /// Needed to delete a folder with all that is in it.
    recursive: Option<bool>,
}

impl BuiltIn for Delete {
    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let done = format!("Deleted {}", self.path);
        context
            .file(files::Delete { path: self.path, recursive: self.recursive.unwrap_or(false) })
            .await?;
        Ok(Reply::text(&done))
    }
}

/// Get a link from which the user can download a file. Anyone who has the link can use it, until it
/// expires.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Share {
    /// A file in /mnt/user-data/outputs.
    path: String,
}

impl BuiltIn for Share {
    const READ_ONLY: bool = true;

    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let Some(share) = &context.settings.share else {
            return refuse("This server gives no links to files");
        };
        let file =
            context.file(files::Read { path: self.path.clone(), offset: 0, length: 0 }).await?;
        match file.path.strip_prefix(OUTPUTS).and_then(|rest| rest.strip_prefix('/')) {
            Some(output) => Ok(Reply::text(&share(output))),
            None => refuse(format!(
                "{}: only outputs can be shared. Put it in {OUTPUTS} first",
                self.path
            )),
        }
    }
}

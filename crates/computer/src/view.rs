//! `view`, and the text of a folder's listing.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;
use tollgate_sandbox::Result;
use tollgate_sandbox::files::{self, Kind, Lines, Listing, Viewed};
use tollgate_tool::Reply;

use crate::registry::{BuiltIn, Context, refuse};
use crate::transcript::remark;

/// The most of a file that one call shows.
pub(crate) const MAX_TEXT_BYTES: usize = 128 << 10;
/// In base64 this is 5 MiB, the most that model providers commonly take.
const MAX_PICTURE_BYTES: u64 = 3840 << 10;
pub(crate) const MAX_ENTRIES: usize = 1000;

/// Look at a file or folder in your sandbox. A text file comes with line numbers, a picture (PNG,
/// JPEG, GIF or WebP) as an image, and a folder as a list two levels deep, without hidden files.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct View {
    /// A path in /home/assistant, /mnt/user-data/outputs, /mnt/user-data/uploads, /mnt/skills or /tmp.
    path: String,
    /// The first and last line to show, counted from 1. A last line of -1 means the end of the file.
    view_range: Option<[i64; 2]>,
}

impl BuiltIn for View {
    const READ_ONLY: bool = true;

    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let (first_line, last_line) = match self.view_range {
            None => (1, None),
            Some([first, -1]) if first >= 1 => (first as u64, None),
            Some([first, last]) if (1..=last).contains(&first) => (first as u64, Some(last as u64)),
            Some(range) => {
                return refuse(format!(
                    "view_range {range:?} is not valid. Lines count from 1, and the last must be \
                     -1 or no less than the first"
                ));
            }
        };
        let path = self.path;
        let view = files::View {
            path: path.clone(),
            first_line,
            last_line,
            max_text_bytes: MAX_TEXT_BYTES,
            max_picture_bytes: MAX_PICTURE_BYTES,
            max_entries: MAX_ENTRIES,
        };
        match context.file(view).await? {
            Viewed::Text(lines) => Ok(Reply::text(&numbered(&lines, first_line))),
            Viewed::Folder(listing) => Ok(Reply::text(&listed(&listing))),
            Viewed::Picture { mime_type, size, data: Some(data) } => {
                let text = format!("Image {path} ({mime_type}, {})", ByteSize(size));
                Ok(Reply::image(&text, &mime_type, &STANDARD.encode(data)))
            }
            Viewed::Picture { size, .. } => refuse(format!(
                "{path}: this picture has {}, and the limit is {}. Make a smaller copy, and view that",
                ByteSize(size),
                ByteSize(MAX_PICTURE_BYTES)
            )),
            Viewed::TooShort { lines } => refuse(format!(
                "{path}: view_range starts at line {first_line}, but the file has {lines} lines"
            )),
            Viewed::Binary { size, start } => {
                refuse(match encoding_rs::Encoding::for_bom(&start) {
                    Some((encoding, 2)) => {
                        let name = encoding.name();
                        format!(
                            "{path}: it is {name} text. Convert it with: iconv -f UTF-16 -t UTF-8"
                        )
                    }
                    _ => format!(
                        "{path}: it is a binary file of {}. Read it with a program that knows its format",
                        ByteSize(size)
                    ),
                })
            }
        }
    }
}

/// As `cat -n` prints it, with CRLF shown as LF.
fn numbered(lines: &Lines, first: u64) -> String {
    if lines.bytes.is_empty() {
        return "[Empty file]".into();
    }
    let content = String::from_utf8_lossy(&lines.bytes).replace("\r\n", "\n");
    let (mut text, mut last) = (String::new(), first);
    for (number, line) in (first..).zip(content.split_inclusive('\n')) {
        let _ = write!(text, "{number:>6}\t{line}");
        last = number;
    }
    if lines.cut_short {
        let limit = ByteSize(MAX_TEXT_BYTES as u64);
        let place = if content.ends_with('\n') { "after" } else { "within" };
        let next = last + 1;
        remark(
            &mut text,
            format_args!(
                "Truncated at {limit}, {place} line {last}. Continue with view_range [{next}, -1]"
            ),
        );
    }
    text
}

/// A line for each entry: its size or kind, a tab, and its path.
pub(crate) fn listed(listing: &Listing) -> String {
    let mut text = String::new();
    for entry in &listing.entries {
        let path = one_line(&entry.path);
        let _ = match entry.kind {
            Kind::File => writeln!(text, "{}\t{path}", ByteSize(entry.size)),
            Kind::Folder => writeln!(text, "folder\t{path}/"),
            Kind::Link => writeln!(text, "link\t{path}"),
            Kind::Special => writeln!(text, "special\t{path}"),
        };
    }
    if listing.cut_short {
        remark(
            &mut text,
            format_args!("Truncated at {MAX_ENTRIES} entries. List a folder further down"),
        );
    } else if text.is_empty() {
        remark(&mut text, "Empty folder");
    }
    text
}

/// A name with a line break in it must not pass for two entries.
pub(crate) fn one_line(name: &str) -> String {
    if name.contains(char::is_control) { format!("{name:?}") } else { name.into() }
}

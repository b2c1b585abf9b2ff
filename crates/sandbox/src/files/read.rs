//! Reading a file by lines or by bytes, in memory that does not depend on its size.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read as _, Seek, SeekFrom};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::path::{Intent, Target, open_regular};
use super::{List, Listing, Operation};

const BUFFER_BYTES: usize = 64 << 10;
/// A NUL this early marks a file as binary.
const SNIFFED_BYTES: usize = 8 << 10;
const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

/// Whatever is at `path`, in the form that suits it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct View {
    pub path: String,
    /// Counted from 1.
    pub first_line: u64,
    pub last_line: Option<u64>,
    pub max_text_bytes: usize,
    pub max_picture_bytes: u64,
    pub max_entries: usize,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Viewed {
    Text(Lines),
    /// The file ends before the first line that was asked for.
    TooShort {
        lines: u64,
    },
    /// `data` is missing when it is too large.
    Picture {
        mime_type: String,
        size: u64,
        data: Option<Bytes>,
    },
    Binary {
        size: u64,
        start: Bytes,
    },
    /// Two levels of it.
    Folder(Listing),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Lines {
    /// Whole lines with their endings, unless the first alone is too long.
    pub bytes: Bytes,
    /// The size limit left out some of what was asked for.
    pub cut_short: bool,
}

impl Operation for View {
    type Output = Viewed;

    fn perform(self) -> Result<Viewed, String> {
        let target = Target::resolve(&self.path, Intent::Read)?;
        if target.path.is_dir() {
            let list =
                List { path: self.path, depth: 2, all: false, max_entries: self.max_entries };
            return list.perform().map(Viewed::Folder);
        }
        target.attempt(|path| self.view(open_regular(path, File::options().read(true))?))
    }
}

impl View {
    fn view(&self, file: File) -> io::Result<Viewed> {
        let size = file.metadata()?.len();
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, file);
        let start = reader.fill_buf()?;
        if let Some(mime_type) = picture_type(start) {
            let data = (size <= self.max_picture_bytes).then(|| read_up_to(reader, size));
            return Ok(Viewed::Picture {
                mime_type: mime_type.into(),
                size,
                data: data.transpose()?,
            });
        }
        if is_binary(start) {
            return Ok(Viewed::Binary { size, start: read_up_to(reader, 4)? });
        }
        skip_bom(&mut reader)?;

        let skipped = skip_lines(&mut reader, self.first_line.saturating_sub(1))?;
        if self.first_line > 1 && reader.fill_buf()?.is_empty() {
            return Ok(Viewed::TooShort { lines: skipped });
        }
        let (mut bytes, mut cut_short) = (Vec::new(), false);
        for _ in self.first_line..=self.last_line.unwrap_or(u64::MAX) {
            let whole_lines = bytes.len();
            let room = self.max_text_bytes - whole_lines;
            if reader.by_ref().take(room as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
            if bytes.len() > self.max_text_bytes {
                bytes.truncate(if whole_lines > 0 { whole_lines } else { room });
                cut_short = true;
                break;
            }
        }
        Ok(Viewed::Text(Lines { bytes: bytes.into(), cut_short }))
    }
}

pub(super) fn is_binary(start: &[u8]) -> bool {
    memchr::memchr(0, &start[..start.len().min(SNIFFED_BYTES)]).is_some()
}

pub(super) fn skip_bom(reader: &mut impl BufRead) -> io::Result<()> {
    if reader.fill_buf()?.starts_with(UTF8_BOM) {
        reader.consume(UTF8_BOM.len());
    }
    Ok(())
}

/// The formats that models take, by content, since a name can lie.
fn picture_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1A, b'\n', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] if is_binary(start) => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

/// Returns how many lines there were to skip. A last line with no ending counts.
fn skip_lines(reader: &mut impl BufRead, wanted: u64) -> io::Result<u64> {
    let (mut skipped, mut mid_line) = (0, false);
    while skipped < wanted {
        let buffer = reader.fill_buf()?;
        let Some(last) = buffer.last() else { return Ok(skipped + u64::from(mid_line)) };
        mid_line = *last != b'\n';
        let here = (memchr::memchr_iter(b'\n', buffer).count() as u64).min(wanted - skipped);
        skipped += here;
        let last_end =
            (skipped == wanted).then(|| memchr::memchr_iter(b'\n', buffer).nth(here as usize - 1));
        let used = last_end.flatten().map_or(buffer.len(), |end| end + 1);
        reader.consume(used);
    }
    Ok(skipped)
}

fn read_up_to(reader: impl io::Read, length: u64) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    reader.take(length).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// Up to `length` bytes of a file, from `offset`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Read {
    pub path: String,
    pub offset: u64,
    pub length: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    pub bytes: Bytes,
    /// Of the whole file.
    pub size: u64,
    /// Where the file really is, with no link in the path.
    pub path: String,
}

impl Operation for Read {
    type Output = Chunk;

    fn perform(self) -> Result<Chunk, String> {
        Target::resolve(&self.path, Intent::Read)?.attempt(|path| {
            let mut file = open_regular(path, File::options().read(true))?;
            let size = file.metadata()?.len();
            file.seek(SeekFrom::Start(self.offset.min(size)))?;
            let path = path.to_string_lossy().into_owned();
            Ok(Chunk { bytes: read_up_to(file, self.length)?, size, path })
        })
    }
}

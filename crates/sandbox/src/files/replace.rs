//! Replacing the one occurrence of a text. Every other byte of the file stays as it was.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::Operation;
use super::path::{Intent, Target, open_regular};
use super::write::rewrite;

const CHUNK_BYTES: usize = 256 << 10;
/// Counting stops here, since overlapping matches can take quadratic time.
const MAX_COUNTED: usize = 20;
/// How far from a match its line's ending is looked for.
const NEARBY_BYTES: u64 = 16 << 10;

/// Text with LF endings also matches CRLF, and the replacement then takes CRLF too.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Replace {
    pub path: String,
    pub old: String,
    pub new: String,
}

impl Operation for Replace {
    type Output = ();

    fn perform(self) -> Result<(), String> {
        let target = Target::resolve(&self.path, Intent::Write)?;
        if self.old.is_empty() {
            return Err("old_str is empty. Give the text to replace".into());
        }
        target.attempt(|path| {
            let mut file = &open_regular(path, File::options().read(true).write(true))?;
            let (span, new) = self.locate(file)?;
            rewrite(path, Some(file), |copy| {
                file.rewind()?;
                io::copy(&mut file.take(span.start), copy)?;
                copy.write_all(new.as_bytes())?;
                file.seek(SeekFrom::Start(span.end))?;
                io::copy(&mut file, copy).map(drop)
            })
        })
    }

    fn growth(&self) -> Option<u64> {
        Some(self.new.len().saturating_sub(self.old.len()) as u64)
    }
}

impl Replace {
    /// The bytes to take out, and the text to put there.
    fn locate(&self, file: &File) -> io::Result<(Range<u64>, String)> {
        let (mut old, mut new) = (self.old.clone(), self.new.clone());
        let mut starts = occurrences(file, old.as_bytes())?;
        for convert in [with_crlf, with_lf] {
            if starts.is_empty() && convert(&self.old) != self.old {
                (old, new) = (convert(&self.old), convert(&self.new));
                starts = occurrences(file, old.as_bytes())?;
            }
        }
        let [start] = starts[..] else {
            return Err(io::Error::other(not_unique(file, starts.len())?));
        };
        let mut span = start..start + old.len() as u64;

        // Text with no line ending of its own, or with half of one, says nothing of the file's.
        if old.starts_with('\n') && start > 0 && read_at(file, start - 1, 1)? == b"\r" {
            span.start -= 1;
            new = with_crlf(&new);
        } else if !old.contains('\n') && new.contains('\n') && line_ends_in_crlf(file, &span)? {
            new = with_crlf(&new);
        }
        Ok((span, new))
    }
}

fn with_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

fn with_crlf(text: &str) -> String {
    with_lf(text).replace('\n', "\r\n")
}

fn not_unique(file: &File, count: usize) -> io::Result<String> {
    if count > 0 {
        let count =
            if count < MAX_COUNTED { count.to_string() } else { format!("{count} or more") };
        return Ok(format!(
            "old_str appears {count} times, and must appear exactly once. \
             Include more of the text around it"
        ));
    }
    let advice = match read_at(file, 0, 2)?[..] {
        [0xFF, 0xFE] | [0xFE, 0xFF] => "The file is UTF-16; convert it to UTF-8 with iconv first",
        _ => "It must match exactly, spaces included, and without line numbers",
    };
    Ok(format!("old_str was not found. {advice}"))
}

/// Where `needle` starts, overlapping matches included.
fn occurrences(mut file: impl Read + Seek, needle: &[u8]) -> io::Result<Vec<u64>> {
    let finder = Finder::new(needle);
    let (mut starts, mut window, mut offset) = (Vec::new(), Vec::new(), 0);
    file.rewind()?;
    while file.by_ref().take(CHUNK_BYTES.max(needle.len()) as u64).read_to_end(&mut window)? > 0 {
        let mut from = 0;
        while let Some(found) = finder.find(&window[from..]) {
            starts.push(offset + (from + found) as u64);
            if starts.len() == MAX_COUNTED {
                return Ok(starts);
            }
            from += found + 1;
        }
        // What stays is one byte too short to hold a match that was already counted.
        let done = window.len().saturating_sub(needle.len() - 1);
        window.drain(..done);
        offset += done as u64;
    }
    Ok(starts)
}

/// Judged by the end of the line that holds `span`, or for a last line by the one before.
fn line_ends_in_crlf(file: &File, span: &Range<u64>) -> io::Result<bool> {
    let after = read_at(file, span.end, NEARBY_BYTES)?;
    if let Some(end) = memchr::memchr(b'\n', &after) {
        return Ok(after[..end].ends_with(b"\r"));
    }
    let length = span.start.min(NEARBY_BYTES);
    let before = read_at(file, span.start - length, length)?;
    Ok(memchr::memrchr(b'\n', &before).is_some_and(|end| before[..end].ends_with(b"\r")))
}

fn read_at(file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    let read = file.read_at(&mut bytes, offset)?;
    bytes.truncate(read);
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_is_found_once_wherever_a_chunk_ends() {
        for start in CHUNK_BYTES - 5..CHUNK_BYTES + 2 {
            let mut text = vec![b'.'; CHUNK_BYTES + 16];
            text[start..start + 5].copy_from_slice(b"ababa");
            let found = occurrences(io::Cursor::new(text), b"aba").unwrap();
            assert_eq!(found, [start as u64, start as u64 + 2]);
        }
    }
}

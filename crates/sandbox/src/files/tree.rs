//! Listing and searching a folder. Neither follows a link.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use globset::GlobBuilder;
use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use super::Operation;
use super::path::{Intent, Target, open_regular};
use super::read::{is_binary, skip_bom};

/// A longer line is searched in pieces of this size.
const MAX_LINE_BYTES: u64 = 1 << 20;
/// How much of a matching line is shown.
const EXCERPT_BYTES: usize = 300;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct List {
    pub path: String,
    pub depth: usize,
    /// Includes hidden names, and what is in `node_modules`.
    pub all: bool,
    pub max_entries: usize,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// In order of name, each folder followed by its contents.
    pub entries: Vec<Entry>,
    pub cut_short: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub path: String,
    pub kind: Kind,
    pub size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Folder,
    Link,
    Special,
}

/// What can be read beneath `root`, or `root` itself if it is a file.
fn walk(root: &Path, depth: usize, all: bool) -> io::Result<impl Iterator<Item = DirEntry>> {
    let is_folder = root.metadata()?.is_dir();
    if is_folder {
        root.read_dir()?;
    }
    let wanted = move |entry: &DirEntry| {
        let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        let vendored = entry.depth() > 1
            && entry.path().parent().is_some_and(|parent| parent.ends_with("node_modules"));
        all || entry.depth() == 0 || !(hidden || vendored)
    };
    let entries =
        WalkDir::new(root).min_depth(is_folder.into()).max_depth(depth).sort_by_file_name();
    Ok(entries.into_iter().filter_entry(wanted).flatten())
}

impl Operation for List {
    type Output = Listing;

    fn perform(self) -> Result<Listing, String> {
        Target::resolve(&self.path, Intent::Read)?.attempt(|root| {
            let mut found = walk(root, self.depth, self.all)?.map(|entry| {
                let kind = match entry.file_type() {
                    kind if kind.is_file() => Kind::File,
                    kind if kind.is_dir() => Kind::Folder,
                    kind if kind.is_symlink() => Kind::Link,
                    _ => Kind::Special,
                };
                let size = entry.metadata().map_or(0, |file| file.len());
                Entry { path: entry.path().to_string_lossy().into_owned(), kind, size }
            });
            let entries = found.by_ref().take(self.max_entries).collect();
            Ok(Listing { entries, cut_short: found.next().is_some() })
        })
    }
}

/// Finds files by name, or lines in text files by content, or both.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Search {
    pub path: String,
    /// A regular expression for a line.
    pub pattern: Option<String>,
    /// For a file's name or, if it has a slash, its path from `path`.
    pub glob: Option<String>,
    pub ignore_case: bool,
    /// As for [`List`].
    pub all: bool,
    pub max_matches: usize,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Found {
    pub matches: Vec<Match>,
    pub cut_short: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Match {
    pub path: String,
    /// Its number and text, when there was a pattern.
    pub line: Option<(u64, String)>,
}

impl Operation for Search {
    type Output = Found;

    fn perform(self) -> Result<Found, String> {
        let target = Target::resolve(&self.path, Intent::Read)?;
        let pattern = self
            .pattern
            .as_ref()
            .map(|pattern| RegexBuilder::new(pattern).case_insensitive(self.ignore_case).build());
        let pattern =
            pattern.transpose().map_err(|error| format!("The pattern is not valid: {error}"))?;
        let glob = self.glob.as_ref().map(|glob| {
            let glob = if glob.contains('/') { glob.clone() } else { format!("**/{glob}") };
            GlobBuilder::new(&glob)
                .literal_separator(true)
                .case_insensitive(self.ignore_case)
                .build()
        });
        let glob = glob.transpose().map_err(|error| format!("The glob is not valid: {error}"))?;
        let glob = glob.map(|glob| glob.compile_matcher());

        target.attempt(|root| {
            let mut matches = Vec::new();
            for entry in
                walk(root, usize::MAX, self.all)?.filter(|entry| entry.file_type().is_file())
            {
                let relative = entry.path().strip_prefix(root).ok().filter(|_| entry.depth() > 0);
                if glob
                    .as_ref()
                    .is_some_and(|glob| !glob.is_match(relative.unwrap_or(entry.path())))
                {
                    continue;
                }
                let path = entry.path().to_string_lossy();
                let mut keep = |line| {
                    matches.push(Match { path: path.to_string(), line });
                    matches.len() <= self.max_matches
                };
                let go_on = match &pattern {
                    // A file that cannot be read has no matches.
                    Some(pattern) => {
                        grep(entry.path(), pattern, |line| keep(Some(line))).unwrap_or(true)
                    }
                    None => keep(None),
                };
                if !go_on {
                    matches.pop();
                    return Ok(Found { matches, cut_short: true });
                }
            }
            Ok(Found { matches, cut_short: false })
        })
    }
}

/// Returns false as soon as `keep` does.
fn grep(
    path: &Path,
    pattern: &Regex,
    mut keep: impl FnMut((u64, String)) -> bool,
) -> io::Result<bool> {
    let mut reader =
        BufReader::with_capacity(64 << 10, open_regular(path, File::options().read(true))?);
    if is_binary(reader.fill_buf()?) {
        return Ok(true);
    }
    skip_bom(&mut reader)?;
    let (mut line, mut number) = (Vec::new(), 1);
    while reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        let text = line.strip_suffix(b"\n").unwrap_or(&line);
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        if let Some(found) = pattern.find(text) {
            let start = if text.len() <= EXCERPT_BYTES {
                0
            } else {
                found.start().saturating_sub(EXCERPT_BYTES / 3)
            };
            let excerpt = &text[start..text.len().min(start + EXCERPT_BYTES)];
            if !keep((number, String::from_utf8_lossy(excerpt).into_owned())) {
                return Ok(false);
            }
        }
        number += u64::from(line.ends_with(b"\n"));
        line.clear();
    }
    Ok(true)
}

//! The archive's own records, and reading one through to see that it is whole.

use std::io::{self, Read};
use std::path::Path;

use flate2::read::GzDecoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tollgate_model::{Timestamp, WorkspaceId};

use crate::BackupError;

pub(crate) const FORMAT: u32 = 1;
pub(crate) const PREFACE: &str = "backup.json";
pub(crate) const NODE: &str = "node";
pub(crate) const STORE: &str = "store";
pub(crate) const WORKSPACES: &str = "workspaces";
pub(crate) const LABEL: &str = "workspace.json";
pub(crate) const SUMMARY: &str = "summary.json";
/// Further omissions are only counted.
const MAX_NAMED_OMISSIONS: usize = 100;
const MAX_RECORD_BYTES: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Preface {
    pub format: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Label {
    pub id: WorkspaceId,
    pub used_bytes: u64,
}

/// What a backup holds.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub taken_at: Timestamp,
    /// The names of the node's secret files that it has.
    pub secrets: Vec<String>,
    pub workspaces: u64,
    pub files: u64,
    /// How many files or folders could not be read.
    pub omitted: u64,
    /// The first of those, each with its cause.
    pub omissions: Vec<String>,
}

impl Summary {
    pub(crate) fn omit(&mut self, what: &Path, why: impl std::fmt::Display) {
        self.omitted += 1;
        if self.omissions.len() < MAX_NAMED_OMISSIONS {
            self.omissions.push(format!("{}: {why}", what.display()));
        }
    }
}

pub(crate) fn read_record<T: DeserializeOwned>(entry: impl Read) -> io::Result<T> {
    Ok(serde_json::from_reader(io::BufReader::new(entry.take(MAX_RECORD_BYTES)))?)
}

/// Reads all of an archive, which proves it whole and of a known format. It blocks.
pub fn inspect(archive: impl Read) -> Result<Summary, BackupError> {
    let mut archive = tar::Archive::new(GzDecoder::new(archive));
    let mut entries = archive.entries()?;
    let first = entries.next().and_then(Result::ok);
    let preface = first.filter(|entry| *entry.path_bytes() == *PREFACE.as_bytes());
    let Preface { format } =
        preface.and_then(|entry| read_record(entry).ok()).ok_or(BackupError::Foreign)?;
    if format > FORMAT {
        return Err(BackupError::NewerFormat(format));
    }
    let find_summary = |found, entry: io::Result<tar::Entry<_>>| match entry? {
        entry if *entry.path_bytes() == *SUMMARY.as_bytes() => read_record(entry).map(Some),
        _ => Ok(found),
    };
    let summary = entries.try_fold(None, find_summary).map_err(BackupError::Damaged)?;
    // The checksum is at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(BackupError::Damaged)?;
    summary.ok_or(BackupError::Damaged(io::ErrorKind::UnexpectedEof.into()))
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, write::GzEncoder};

    use super::*;
    use crate::pack::append_record;

    fn archive(format: u32, summary: Option<&Summary>) -> Vec<u8> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
        append_record(&mut tar, PREFACE.as_ref(), &Preface { format }).unwrap();
        summary.iter().for_each(|it| append_record(&mut tar, SUMMARY.as_ref(), it).unwrap());
        tar.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn only_a_whole_archive_of_a_known_format_passes() {
        let summary = Summary { files: 7, ..Summary::default() };
        let whole = archive(FORMAT, Some(&summary));
        assert_eq!(inspect(&*whole).unwrap(), summary);

        let mut flipped = whole.clone();
        flipped[900] ^= 1;
        for damaged in [&flipped, &whole[..whole.len() - 1], &archive(FORMAT, None)] {
            assert!(matches!(inspect(damaged), Err(BackupError::Damaged(_))));
        }
        let newer = archive(FORMAT + 1, Some(&summary));
        assert!(matches!(inspect(&*newer), Err(BackupError::NewerFormat(_))));
        assert!(matches!(inspect(&b"hello"[..]), Err(BackupError::Foreign)));
    }
}

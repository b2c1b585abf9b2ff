//! The regular files in a folder. No link is followed.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use cap_std::fs::Dir;
use md5::{Digest, Md5};
use quick_cache::sync::Cache;
use tollgate_dispatch::{FileInfo, FilePath, Listing};
use tollgate_model::{Timestamp, WorkspaceId};
use tollgate_sandbox::Workspace;

pub(super) const MAX_ENTRIES: usize = 10_000;
const MAX_REMEMBERED: usize = 20_000;

/// A workspace, an inode, and its size and time of change, which no sandbox can set back.
type Version = (WorkspaceId, u64, u64, (i64, i64));

/// A chat front end asks for the manifest at every message.
static DIGESTS: LazyLock<Cache<Version, String>> = LazyLock::new(|| Cache::new(MAX_REMEMBERED));

/// In the order of their paths. What cannot be named in a request, or vanishes, is left out.
pub(super) fn list(root: &Dir) -> io::Result<Listing> {
    let (mut listing, mut waiting, mut seen) = (Listing::default(), vec![String::new()], 0);
    while let Some(prefix) = waiting.pop() {
        let entries =
            if prefix.is_empty() { Some(root.entries()?) } else { root.read_dir(&prefix).ok() };
        for entry in entries.into_iter().flatten().flatten() {
            seen += 1;
            if seen > MAX_ENTRIES {
                listing.is_partial = true;
                waiting.clear();
                break;
            }
            let (Ok(name), Ok(found)) = (entry.file_name().into_string(), entry.metadata()) else {
                continue;
            };
            let path = format!("{prefix}{name}");
            if FilePath::try_from(path.clone()).is_err() {
                continue;
            } else if found.is_dir() {
                waiting.push(path + "/");
            } else if found.is_file() {
                let modified = timestamp(found.modified()?.into_std());
                listing.files.push(FileInfo { path, size: found.len(), modified, md5: None });
            }
        }
    }
    listing.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(listing)
}

pub(super) fn add_md5(
    listing: &mut Listing,
    root: &Dir,
    workspace: &WorkspaceId,
) -> io::Result<()> {
    let mut buffer = vec![0; super::CHUNK_BYTES];
    for info in &mut listing.files {
        let Ok(file) = Workspace::open_file_in(root, Path::new(&info.path)) else { continue };
        let found = file.metadata()?;
        let version =
            (workspace.clone(), found.ino(), found.len(), (found.ctime(), found.ctime_nsec()));
        let digest = || {
            let (mut md5, mut content) = (Md5::new(), file.take(info.size));
            loop {
                match content.read(&mut buffer)? {
                    0 => return io::Result::Ok(hex::encode(md5.finalize())),
                    length => md5.update(&buffer[..length]),
                }
            }
        };
        info.md5 = Some(DIGESTS.get_or_insert_with(&version, digest)?);
    }
    Ok(())
}

pub(super) fn describe(path: String, file: &File) -> io::Result<FileInfo> {
    let found = file.metadata()?;
    Ok(FileInfo { path, size: found.len(), modified: timestamp(found.modified()?), md5: None })
}

fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp(time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64))
}

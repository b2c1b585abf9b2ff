//! An uploaded archive as plain files in memory. Nothing is written until all of it has passed.

use std::io::{self, Cursor, Read};
use std::path::{Component, Path, PathBuf};

use flate2::bufread::GzDecoder;
use zip::ZipArchive;

use crate::tree::{File, Files};
use crate::{SkillError, manifest};

pub const MAX_ARCHIVE_BYTES: usize = 16 << 20;
const MAX_UNPACKED_BYTES: u64 = 64 << 20;
const MAX_ENTRIES: usize = 2000;
const MAX_PATH_BYTES: usize = 255;
/// Room for each tar entry's header, extended header and padding.
const TAR_OVERHEAD_BYTES: u64 = 4096 * MAX_ENTRIES as u64;

enum Kind {
    Folder,
    File { mode: u32 },
    Other,
}

/// The skill's files, with `SKILL.md` among them.
pub(crate) fn unpack(archive: &[u8]) -> Result<Files, SkillError> {
    let mut unpacked = Unpacked::default();
    let outcome = match archive {
        _ if archive.len() > MAX_ARCHIVE_BYTES => {
            Err(refuse(format!("it is larger than {} MiB", MAX_ARCHIVE_BYTES >> 20)))
        }
        [b'P', b'K', ..] => unpacked.zip(archive),
        [0x1f, 0x8b, ..] => unpacked.tar(archive),
        _ => Err(refuse("it is neither a zip nor a tar.gz file".into())),
    };
    (outcome.and_then(|()| rooted(unpacked.files))).map_err(|error| {
        SkillError::Invalid(format!("the skill's archive cannot be used: {error}"))
    })
}

#[derive(Default)]
struct Unpacked {
    files: Files,
    entries: usize,
    bytes: u64,
}

impl Unpacked {
    fn zip(&mut self, archive: &[u8]) -> io::Result<()> {
        let mut archive = ZipArchive::new(Cursor::new(archive))?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            let kind = match (entry.is_dir(), entry.is_symlink()) {
                (true, _) => Kind::Folder,
                (_, true) => Kind::Other,
                _ => Kind::File { mode: entry.unix_mode().unwrap_or(0) },
            };
            // Some Windows programs write their own separator.
            self.add(&entry.name()?.replace('\\', "/"), kind, entry)?;
        }
        Ok(())
    }

    fn tar(&mut self, mut archive: &[u8]) -> io::Result<()> {
        // A gzip file may have several members, and padding after the last.
        let (mut plain, most) = (Vec::new(), MAX_UNPACKED_BYTES + TAR_OVERHEAD_BYTES);
        while archive.starts_with(&[0x1f, 0x8b]) {
            GzDecoder::new(&mut archive).take(most - plain.len() as u64).read_to_end(&mut plain)?;
            if plain.len() as u64 == most {
                return Err(too_large());
            }
        }
        for entry in tar::Archive::new(&plain[..]).entries()? {
            let entry = entry?;
            let kind = match entry.header().entry_type() {
                tar::EntryType::Directory | tar::EntryType::XGlobalHeader => Kind::Folder,
                tar::EntryType::Regular => Kind::File { mode: entry.header().mode()? },
                _ => Kind::Other,
            };
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            self.add(&name, kind, entry)?;
        }
        Ok(())
    }

    fn add(&mut self, name: &str, kind: Kind, reader: impl Read) -> io::Result<()> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            return Err(refuse(format!("it has more than {MAX_ENTRIES} files and folders")));
        }
        let path = relative(name)?;
        let mode = match kind {
            Kind::Folder => return Ok(()),
            Kind::File { mode } => mode,
            Kind::Other => return Err(refuse(format!("{name:?} is a link or a special file"))),
        };
        let mut content = Vec::new();
        self.bytes +=
            reader.take(MAX_UNPACKED_BYTES - self.bytes + 1).read_to_end(&mut content)? as u64;
        if self.bytes > MAX_UNPACKED_BYTES {
            return Err(too_large());
        }
        let is_executable = mode & 0o100 != 0 || content.starts_with(b"#!");
        if !is_clutter(&path) && self.files.insert(path, File { content, is_executable }).is_some()
        {
            return Err(refuse(format!("{name:?} is in it twice")));
        }
        Ok(())
    }
}

fn relative(name: &str) -> io::Result<PathBuf> {
    if name.len() > MAX_PATH_BYTES || name.contains(char::is_control) {
        return Err(refuse(format!(
            "a path has control characters, or more than {MAX_PATH_BYTES} bytes"
        )));
    }
    let parts = Path::new(name).components().filter(|part| *part != Component::CurDir);
    parts
        .map(|part| match part {
            Component::Normal(part) => Ok(part),
            _ => Err(refuse(format!("the path {name:?} leads outside the skill's folder"))),
        })
        .collect()
}

/// What macOS adds to an archive.
fn is_clutter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.starts_with("__MACOSX") || name == ".DS_Store" || name.starts_with("._")
}

/// People pack either a folder's contents or the folder itself.
fn rooted(mut files: Files) -> io::Result<Files> {
    let is_manifest = |path: &&PathBuf| {
        path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(manifest::FILE))
    };
    let missing = || refuse(format!("it must hold one skill, with {} at its top", manifest::FILE));
    let found = files.keys().filter(is_manifest).min_by_key(|path| path.components().count());
    let found = found.ok_or_else(missing)?.clone();
    let manifest = files.remove(&found).ok_or_else(missing)?;
    let mut rooted = Files::from([(manifest::FILE.into(), manifest)]);
    let root = found.parent().ok_or_else(missing)?;
    for (path, file) in files {
        rooted.entry(path.strip_prefix(root).map_err(|_| missing())?.into()).or_insert(file);
    }
    let mut folders = rooted.keys().flat_map(|path| path.ancestors().skip(1));
    match folders.find(|folder| rooted.contains_key(*folder)) {
        Some(clash) => Err(refuse(format!("{clash:?} is both a file and a folder"))),
        None => Ok(rooted),
    }
}

fn too_large() -> io::Error {
    refuse(format!("it unpacks to more than {} MiB", MAX_UNPACKED_BYTES >> 20))
}

fn refuse(problem: String) -> io::Error {
    io::Error::other(problem)
}

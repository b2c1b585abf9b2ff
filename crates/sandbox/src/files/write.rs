//! Writing a file so that a reader, or a failure, sees all of the old or all of the new.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Seek, Write as _};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Operation;
use super::path::{Intent, Target, open_regular};

/// Creates a file with its folders, or replaces or extends its contents.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Write {
    pub path: String,
    pub data: Bytes,
    pub append: bool,
}

impl Operation for Write {
    type Output = ();

    fn perform(self) -> Result<(), String> {
        let target = Target::resolve(&self.path, Intent::Write)?;
        if self.path.ends_with('/') {
            return Err(target.fail("it names a folder, not a file"));
        }
        target.attempt(|path| {
            let existing = match open_regular(path, File::options().write(true).append(self.append))
            {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                opened => Some(opened?),
            };
            match existing {
                Some(mut file) if self.append => {
                    let length = file.metadata()?.len();
                    file.write_all(&self.data).inspect_err(|_| drop(file.set_len(length)))
                }
                existing => rewrite(path, existing.as_ref(), |file| file.write_all(&self.data)),
            }
        })
    }

    fn growth(&self) -> Option<u64> {
        Some(self.data.len() as u64)
    }
}

/// Gives `path` the contents that `fill` writes. An `existing` file, open for writing, keeps its mode.
pub(super) fn rewrite(
    path: &Path,
    existing: Option<&File>,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    let before = existing.map(File::metadata).transpose()?;
    if before.is_none() {
        fs::create_dir_all(folder)?;
    }
    let mut new = tempfile::Builder::new().prefix(".tollgate-").tempfile_in(folder)?;
    fill(new.as_file_mut())?;

    if let (Some(mut file), true) = (existing, before.as_ref().is_some_and(|file| file.nlink() > 1))
    {
        // A rename would part the file from its other names, so it is overwritten, once the room
        // for that is certain.
        let length = new.stream_position()?;
        if length > 0 {
            rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, length)?;
        }
        new.rewind()?;
        file.rewind()?;
        io::copy(new.as_file_mut(), &mut file)?;
        return file.set_len(length);
    }
    let mode = before.map_or(Permissions::from_mode(0o644), |file| file.permissions());
    new.as_file().set_permissions(mode)?;
    new.persist(path)?;
    Ok(())
}

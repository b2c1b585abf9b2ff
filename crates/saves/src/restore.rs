//! Writes a saved part into a new workspace, which nothing else is using yet. All of this blocks.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};

use cap_std::fs::{Dir, Metadata, OpenOptions};
use rustix::fs::{Timespec, Timestamps, futimens};

use crate::capture::{Index, Known, Stamp};
use crate::format::{Attributes, Entry, Name, path};
use crate::{Bucket, Error, packs};

const BLOCK_BYTES: u64 = 4 << 10;
/// A workspace's image has an inode for each this many bytes.
const BYTES_PER_INODE: u64 = 16 << 10;

/// The disk that these parts need, in MiB. It may be more than their gateway allows by now.
pub(crate) fn room_for(parts: &[Index]) -> u64 {
    let entries = parts.iter().flat_map(|index| index.entries.values());
    let pieces = entries.clone().flat_map(|known| known.entry.pieces());
    let data: u64 =
        pieces.map(|(_, chunk)| u64::from(chunk.length).next_multiple_of(BLOCK_BYTES)).sum();
    let count = entries.count() as u64;
    (((data + count * BLOCK_BYTES).max(count * BYTES_PER_INODE) / 10 * 11) >> 20) + 2
}

/// `reserve` may refuse a number of bytes before they are written.
pub(crate) fn restore(
    index: &mut Index,
    areas: &[Dir; 2],
    bucket: &Bucket,
    reserve: impl Fn(u64) -> io::Result<()>,
) -> Result<(), Error> {
    let area = |name: &Name| &areas[usize::from(name.in_second)];
    // A new workspace has a README, which its user may have deleted.
    for area in areas {
        area.entries()?.try_for_each(|entry| entry?.remove_file())?;
    }
    for (name, known) in &index.entries {
        match &known.entry {
            Entry::Folder(_) => area(name).create_dir(path(&name.path))?,
            Entry::File { length, .. } => area(name).create(path(&name.path))?.set_len(*length)?,
            Entry::SymbolicLink(target) => {
                area(name).symlink_contents(path(target), path(&name.path))?
            }
            Entry::HardLink(_) => {}
        }
    }

    let pieces = index.entries.iter().flat_map(|(name, known)| {
        known.entry.pieces().iter().map(move |(offset, chunk)| (*chunk, (name, *offset)))
    });
    packs::read(bucket, pieces, |bytes, (name, offset)| {
        reserve(bytes.len() as u64)?;
        let file = area(name).open_with(path(&name.path), OpenOptions::new().write(true))?;
        Ok(file.into_std().write_all_at(bytes, offset)?)
    })?;

    for (name, known) in &index.entries {
        if let Entry::HardLink(first) = &known.entry {
            area(name).hard_link(path(first), area(name), path(&name.path))?;
        }
    }
    // Backwards, so that a folder is closed only when all in it is done.
    for (name, Known { entry, stamp }) in index.entries.iter_mut().rev() {
        if let Entry::Folder(attributes) | Entry::File { attributes, .. } = entry {
            let file = area(name).open(path(&name.path))?.into_std();
            set(&file, attributes)?;
            *stamp = Some(Metadata::from_file(&file)?)
                .filter(Metadata::is_file)
                .as_ref()
                .map(Stamp::at_rest);
        }
    }
    Ok(())
}

fn set(file: &File, Attributes { mode, modified }: &Attributes) -> io::Result<()> {
    let time = Timespec { tv_sec: modified.0, tv_nsec: modified.1 };
    futimens(file, &Timestamps { last_access: time, last_modification: time })?;
    file.set_permissions(Permissions::from_mode(*mode))
}

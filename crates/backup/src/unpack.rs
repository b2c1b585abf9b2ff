//! Putting entries back into one folder. No path or link in an archive can lead out of it.

use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use cap_std::fs::{Dir, Permissions, PermissionsExt};
use tar::{Entry, EntryType};

use crate::pack::PERMISSIONS;

pub(crate) struct Unpacker {
    root: Dir,
    /// The root's path in the archive.
    prefix: PathBuf,
    /// Modes and times, which wait until the folders are filled. Parents come first.
    folders: Vec<(PathBuf, u32, u64)>,
}

impl Unpacker {
    pub fn new(root: Dir, prefix: PathBuf) -> Self {
        Self { root, prefix, folders: Vec::new() }
    }

    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.prefix)
    }

    fn relative(&self, path: &Path) -> io::Result<PathBuf> {
        path.strip_prefix(&self.prefix).map(Into::into).map_err(io::Error::other)
    }

    pub fn entry(&mut self, entry: &mut Entry<impl Read>) -> io::Result<()> {
        let path = self.relative(&entry.path()?)?;
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(ErrorKind::InvalidFilename.into());
        };
        let parent = self.root.open_dir(Path::new(".").join(parent))?;
        let (header, target) = (entry.header(), entry.link_name()?.unwrap_or_default());
        let mode = header.mode()? & PERMISSIONS;
        match header.entry_type() {
            EntryType::Directory => {
                parent.create_dir(name)?;
                self.folders.push((path, mode, header.mtime()?));
                Ok(())
            }
            EntryType::Symlink => parent.symlink_contents(target, name),
            EntryType::Link => self.root.hard_link(self.relative(&target)?, &parent, name),
            // The library restores holes, but only at a path. It never follows the last name.
            EntryType::Regular | EntryType::GNUSparse => {
                let open_parent = format!("/proc/self/fd/{}", parent.as_raw_fd());
                entry.unpack(Path::new(&open_parent).join(name)).map(drop)
            }
            other => Err(io::Error::other(format!("a backup has no entry of type {other:?}"))),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        for (path, mode, modified) in self.folders.iter().rev() {
            let folder = self.root.open(path)?;
            folder.set_permissions(Permissions::from_mode(*mode))?;
            if let Some(time) = UNIX_EPOCH.checked_add(Duration::from_secs(*modified)) {
                folder.into_std().set_modified(time)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};

    use super::*;
    use crate::Summary;
    use crate::pack::Packer;

    fn open(folder: &Path) -> Dir {
        Dir::open_ambient_dir(folder, cap_std::ambient_authority()).unwrap()
    }

    fn unpack(archive: &[u8], into: &Path) -> io::Result<()> {
        let mut unpacker = Unpacker::new(open(into), "area".into());
        tar::Archive::new(archive).entries()?.try_for_each(|entry| unpacker.entry(&mut entry?))?;
        unpacker.finish()
    }

    fn round_trip(from: &Path) -> (tempfile::TempDir, Summary, usize) {
        let (into, mut summary) = (tempfile::tempdir().unwrap(), Summary::default());
        let mut tar = tar::Builder::new(Vec::new());
        let mut packer = Packer::new(&mut tar, &mut summary, into.path());
        packer.folder(&open(from), "area".as_ref()).unwrap();
        let archive = tar.into_inner().unwrap();
        unpack(&archive, into.path()).unwrap();
        (into, summary, archive.len())
    }

    #[test]
    fn modes_times_links_and_holes_come_back() {
        let from = tempfile::tempdir().unwrap();
        let at = |name: &str| from.path().join(name);
        let (long, time) = ("é".repeat(120), UNIX_EPOCH + Duration::from_secs(1_000_000));
        fs::create_dir(at(&long)).unwrap();
        let script = format!("{long}/run");
        fs::write(at(&script), "#!/bin/sh").unwrap();
        fs::hard_link(at(&script), at("twin")).unwrap();
        for (name, mode) in [(&script, 0o751), (&long, 0o1750)] {
            File::open(at(name)).unwrap().set_modified(time).unwrap();
            fs::set_permissions(at(name), fs::Permissions::from_mode(mode)).unwrap();
        }
        let targets = [("short", "/no//such/./".into()), ("long", format!("./{long}//run"))];
        targets.iter().for_each(|(name, target)| symlink(target, at(name)).unwrap());
        let sparse = File::create(at("sparse")).unwrap();
        sparse.write_all_at(b"middle", 1 << 32).unwrap();
        sparse.set_len(1 << 33).unwrap();

        let (into, summary, bytes) = round_trip(from.path());
        let at = |name: &str| into.path().join(name);
        assert!(summary.omitted == 0 && bytes < 1 << 20, "{summary:?} in {bytes} bytes");
        for (name, mode) in [(&script, 0o751), (&long, 0o1750)] {
            let found = at(name).metadata().unwrap();
            assert_eq!((found.mode() & 0o7777, found.modified().unwrap()), (mode, time));
        }
        assert_eq!(fs::read(at("twin")).unwrap(), b"#!/bin/sh");
        assert_eq!(at("twin").metadata().unwrap().nlink(), 2);
        for (name, target) in targets {
            assert_eq!(fs::read_link(at(name)).unwrap().as_os_str(), &*target);
        }
        let (sparse, mut middle) = (File::open(at("sparse")).unwrap(), [0; 6]);
        sparse.read_exact_at(&mut middle, 1 << 32).unwrap();
        assert_eq!((&middle, sparse.metadata().unwrap().len()), (b"middle", 1 << 33));
    }

    #[test]
    fn what_is_nested_too_deeply_is_reported_and_the_rest_is_kept() {
        let from = tempfile::tempdir().unwrap();
        fs::create_dir_all(from.path().join("d/".repeat(120))).unwrap();
        fs::write(from.path().join("kept"), "").unwrap();
        let (into, summary, _) = round_trip(from.path());
        assert!(into.path().join("kept").exists());
        assert!(summary.omissions[0].ends_with("nested too deeply"), "{summary:?}");
    }

    #[test]
    fn a_link_in_an_archive_does_not_lead_out_of_the_folder() {
        let (outside, into) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let mut tar = tar::Builder::new(Vec::new());
        let mut link = tar::Header::new_gnu();
        link.set_entry_type(EntryType::Symlink);
        link.set_mode(0o777);
        link.set_size(0);
        tar.append_link(&mut link, "area/out", outside.path()).unwrap();
        crate::pack::append(&mut tar, "area/out/marker".as_ref(), 0, io::empty()).unwrap();
        assert!(unpack(&tar.into_inner().unwrap(), into.path()).is_err());
        assert!(into.path().join("out").is_symlink());
        assert!(!outside.path().join("marker").exists());
    }
}

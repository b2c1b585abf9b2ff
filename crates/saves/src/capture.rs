//! Finds what has changed in one part of a workspace, which a sandbox may be changing meanwhile,
//! and uploads it. All of this blocks.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cap_std::fs::{Dir, Metadata, MetadataExt};
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use tollgate_sandbox::Workspace;

use crate::format::{Attributes, Chunk, Entry, Name, PackId, Tree, path};
use crate::packs::{self, Writer};
use crate::{Bucket, Error};

/// A file is cut at each multiple of this, so a change in place or at its end uploads little.
const PIECE_BYTES: u64 = 1 << 20;
/// The kernel takes no path over 4,096 bytes.
const MAX_PATH_BYTES: usize = 4_000;
/// A file that was read this soon after its last change may have changed again within one tick of
/// the file system's clock, so it is read again.
pub(crate) const CLOCK_TICK: Duration = Duration::from_millis(20);
/// The same for a last save. A write through a mapping moves no time until its page has been flushed.
pub(crate) const WRITE_BACK: Duration = Duration::from_secs(60);
const SMALL_PACK_BYTES: u32 = 1 << 20;
const MAX_SMALL_PACKS: usize = 32;

/// A saved part, as its worker remembers it.
#[derive(Default)]
pub(crate) struct Index {
    pub tree: Tree,
    pub entries: BTreeMap<Name, Known>,
    /// The packs whose live chunks the next save writes anew.
    pub wasteful: HashSet<PackId>,
}

pub(crate) struct Known {
    pub entry: Entry,
    /// For a file whose local copy is known to have these contents.
    pub stamp: Option<Stamp>,
}

#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    /// The inode, and the time of its last change, which no program can set.
    version: (u64, i64, i64),
    /// From that change until the file was read.
    quiet_for: Duration,
}

impl Stamp {
    fn now(file: &Metadata) -> Self {
        let changed =
            UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        Self {
            quiet_for: SystemTime::now().duration_since(changed).unwrap_or_default(),
            ..Self::at_rest(file)
        }
    }

    /// For a file that nothing will touch for a [`CLOCK_TICK`].
    pub fn at_rest(file: &Metadata) -> Self {
        Self { version: (file.ino(), file.ctime(), file.ctime_nsec()), quiet_for: Duration::MAX }
    }
}

impl Index {
    pub fn load(bucket: &Bucket, tree: Tree) -> Result<Self, Error> {
        let mut entries = BTreeMap::new();
        packs::read(bucket, tree.pages.iter().map(|page| (*page, ())), |page, ()| {
            let page: Vec<(Name, Entry)> =
                postcard::from_bytes(page).map_err(|_| Error::Damaged)?;
            entries
                .extend(page.into_iter().map(|(name, entry)| (name, Known { entry, stamp: None })));
            Ok(())
        })?;
        Ok(Self { tree, entries, wasteful: HashSet::new() })
    }

    fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        let pieces = self.entries.values().flat_map(|known| known.entry.pieces());
        pieces.map(|(_, chunk)| chunk).chain(&self.tree.pages)
    }

    /// Uploads what is new in `areas`, and gives the index that a commit would make true. A file's
    /// stamp is believed if it had been quiet for `margin` when it was read.
    pub fn capture(
        &self,
        areas: &[Dir; 2],
        mut writer: Writer<'_>,
        margin: Duration,
    ) -> Result<Self, Error> {
        let mut walk = Walk {
            last: self,
            writer: &mut writer,
            margin,
            entries: BTreeMap::new(),
            buffer: Vec::new(),
        };
        walk.area(&areas[0], false)?;
        walk.area(&areas[1], true)?;
        let mut next = Self { entries: walk.entries, ..Self::default() };
        let is_same = self.wasteful.is_empty() && next.listing().eq(self.listing());
        if is_same {
            return Ok(Self { tree: self.tree.clone(), ..next });
        }
        self.offer_to(&mut writer);
        // Cut by name, so that a new or changed entry changes one page.
        let listing: Vec<_> = next.listing().collect();
        let pages =
            listing.split_inclusive(|(name, _)| blake3::hash(&name.path).as_bytes()[0] == 0);
        let pages = pages.map(|page| writer.add(&postcard::to_vec(page).expect("a page encodes")));
        next.tree.pages = pages.collect::<Result<_, _>>()?;
        let mut sizes = writer.finish()?;
        sizes.extend(&self.tree.packs);
        next.take_stock(sizes);
        Ok(next)
    }

    fn listing(&self) -> impl Iterator<Item = (&Name, &Entry)> {
        self.entries.iter().map(|(name, known)| (name, &known.entry))
    }

    /// Done only once a change is found, because most walks find none.
    fn offer_to(&self, writer: &mut Writer<'_>) {
        if writer.known.is_empty() {
            let kept = self.chunks().filter(|chunk| !self.wasteful.contains(&chunk.pack));
            writer.known.extend(kept.map(|chunk| (chunk.hash, *chunk)));
        }
    }

    /// Keeps the store within about twice the live data, and a restore to few requests.
    fn take_stock(&mut self, mut sizes: BTreeMap<PackId, u32>) {
        let distinct: HashSet<_> =
            self.chunks().map(|chunk| (chunk.pack, chunk.offset, chunk.length)).collect();
        let mut live = HashMap::<_, u64>::new();
        distinct
            .iter()
            .for_each(|(pack, _, length)| *live.entry(*pack).or_default() += u64::from(*length));
        sizes.retain(|pack, _| live.contains_key(pack));
        let stored: u64 = sizes.values().copied().map(u64::from).sum();
        let is_sparse = stored > 2 * live.values().sum::<u64>() + u64::from(SMALL_PACK_BYTES);
        let is_scattered =
            sizes.values().filter(|size| **size < SMALL_PACK_BYTES).count() > MAX_SMALL_PACKS;
        let wasteful = sizes.iter().filter(|(pack, size)| {
            (is_sparse && 2 * live[*pack] < u64::from(**size))
                || (is_scattered && **size < SMALL_PACK_BYTES)
        });
        self.wasteful = wasteful.map(|(pack, _)| *pack).collect();
        self.tree.packs = sizes;
    }
}

struct Walk<'a, 'b> {
    last: &'a Index,
    writer: &'a mut Writer<'b>,
    margin: Duration,
    entries: BTreeMap<Name, Known>,
    buffer: Vec<u8>,
}

impl Walk<'_, '_> {
    /// By a list of paths, so that no depth of folders uses up the stack or the descriptors.
    fn area(&mut self, area: &Dir, in_second: bool) -> Result<(), Error> {
        let mut waiting = vec![Vec::new()];
        // By inode, the first path of each file that has several.
        let mut linked = HashMap::<u64, Vec<u8>>::new();
        while let Some(parent) = waiting.pop() {
            let opened = area.open_dir(path(&[b"./", &parent[..]].concat()));
            let Some(folder) = unless_raced(opened)? else { continue };
            let names =
                folder.entries().and_then(|all| all.map(|entry| Ok(entry?.file_name())).collect());
            let mut names: Vec<_> = unless_raced(names)?.unwrap_or_default();
            names.sort_unstable();
            names.dedup();
            for own in names {
                let name = Name { in_second, path: [&parent, own.as_bytes()].concat() };
                if name.path.len() > MAX_PATH_BYTES {
                    tracing::debug!("a path is too long to be saved");
                    continue;
                }
                let Some(found) = unless_raced(folder.symlink_metadata(&own))? else { continue };
                let unstamped = |entry| Known { entry, stamp: None };
                let known = if found.is_dir() {
                    waiting.push([&name.path, &b"/"[..]].concat());
                    Some(unstamped(Entry::Folder(attributes(&found))))
                } else if found.is_symlink() {
                    let target = unless_raced(folder.read_link_contents(&own))?;
                    target.map(|target| {
                        unstamped(Entry::SymbolicLink(target.into_os_string().into_vec()))
                    })
                } else if !found.is_file() {
                    // A pipe or a socket means nothing without its process.
                    None
                } else if let Some(first) = linked.get(&found.ino()).filter(|_| found.nlink() > 1) {
                    Some(unstamped(Entry::HardLink(first.clone())))
                } else if let Some(unchanged) = self.unchanged(&name, &found) {
                    Some(unchanged)
                } else {
                    let file = unless_raced(Workspace::open_file_in(&folder, own.as_ref()))?;
                    file.map(|file| self.read(file)).transpose()?
                };
                let Some(known) = known else { continue };
                if known.stamp.is_some() && found.nlink() > 1 {
                    linked.insert(found.ino(), name.path.clone());
                }
                self.entries.insert(name, known);
            }
        }
        Ok(())
    }

    fn unchanged(&self, name: &Name, found: &Metadata) -> Option<Known> {
        let Known { entry, stamp } = self.last.entries.get(name)?;
        let is_true = |stamp: &Stamp| {
            stamp.version == Stamp::at_rest(found).version && stamp.quiet_for >= self.margin
        };
        let stamp = Some(stamp.filter(is_true)?);
        let must_move =
            entry.pieces().iter().any(|(_, chunk)| self.last.wasteful.contains(&chunk.pack));
        (!must_move).then(|| Known { entry: entry.clone(), stamp })
    }

    fn read(&mut self, mut file: File) -> Result<Known, Error> {
        let found = Metadata::from_file(&file)?;
        let (stamp, length) = (Stamp::now(&found), found.len());
        self.last.offer_to(self.writer);
        let (mut pieces, mut offset, mut hole) = (Vec::new(), 0, 0);
        while offset < length {
            if offset >= hole {
                let data = seek(&file, SeekFrom::Data(offset));
                (offset, hole) =
                    match data.and_then(|start| Ok((start, seek(&file, SeekFrom::Hole(start))?))) {
                        Err(Errno::NXIO) => break,
                        found => found.map_err(io::Error::from)?,
                    };
                file.seek(io::SeekFrom::Start(offset))?;
            }
            let end = (offset + 1).next_multiple_of(PIECE_BYTES).min(hole).min(length);
            self.buffer.clear();
            if (&file).take(end.saturating_sub(offset)).read_to_end(&mut self.buffer)? == 0 {
                break;
            }
            pieces.push((offset, self.writer.add(&self.buffer)?));
            offset += self.buffer.len() as u64;
        }
        let entry =
            Entry::File { attributes: attributes(&found), length, pieces: Arc::from(pieces) };
        Ok(Known { entry, stamp: Some(stamp) })
    }
}

/// Set-id bits are not kept: a workspace is mounted so that they do nothing.
fn attributes(found: &Metadata) -> Attributes {
    Attributes { mode: found.mode() & 0o1777, modified: (found.mtime(), found.mtime_nsec()) }
}

/// `None` if the sandbox has just removed the entry, or put another kind in its place. That is a
/// change, so another save follows.
fn unless_raced<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| match Errno::from_io_error(&error) {
        Some(
            Errno::NOENT
            | Errno::NOTDIR
            | Errno::LOOP
            | Errno::INVAL
            | Errno::NXIO
            | Errno::NAMETOOLONG,
        ) => Ok(None),
        // It is not a regular file any more, or it is a link that leads out of the area.
        None if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::PermissionDenied) => {
            Ok(None)
        }
        _ => Err(error),
    })
}

//! The write-ahead log: two files that take turns. Each turn is a lap, which overwrites the file
//! from its start, so that a sync has no size or block map to record.
//!
//! A lap is a header (its number, and a random key) and then records (a length, a hash under that
//! key, and rows). It ends at the first record whose hash is wrong: a torn one, or an older lap's.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;

use super::blocks::{BLOCK_BYTES, Blocks};
use super::writer::SyncFile;

/// A lap ends with the record that passes this.
pub(super) const LAP_BYTES: u64 = 4 << 20;
const HASH_BYTES: usize = 16;

/// Keys with their new values, or `None` to delete them.
pub(super) type Rows = Vec<(Bytes, Option<Bytes>)>;

/// About how many bytes they take.
pub(super) fn size(rows: &Rows) -> usize {
    rows.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, Bytes::len) + 16).sum()
}

pub(super) struct Wal {
    files: [Blocks; 2],
    sync: SyncFile,
    lap: u64,
    key: [u8; 32],
    written: u64,
    /// What has been written of the last block, which the next record writes again.
    tail: Vec<u8>,
}

impl Wal {
    /// Gives the rows of the laps after `drained`, oldest first. The last of them is the current
    /// lap, to which nothing more may be added.
    pub(super) fn open(folder: &Path, drained: u64, sync: SyncFile) -> io::Result<(Self, Rows)> {
        let mut laps = Vec::new();
        let mut open = |name| {
            let mut options = File::options();
            let mut file = options.read(true).write(true).create(true).open(folder.join(name))?;
            // What a killed process left in the page cache is about to count as stored.
            file.sync_all()?;
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            laps.extend(parse(&bytes, drained)?);
            Blocks::new(file)
        };
        let files = [open("wal-0")?, open("wal-1")?];
        File::open(folder)?.sync_all()?;
        laps.sort_by_key(|(lap, _)| *lap);
        let lap = laps.last().map_or(drained, |(lap, _)| *lap);
        let rows = laps.into_iter().flat_map(|(_, rows)| rows).collect();
        Ok((Self { files, sync, lap, key: [0; 32], written: 0, tail: Vec::new() }, rows))
    }

    pub(super) fn is_full(&self) -> bool {
        self.written >= LAP_BYTES
    }

    /// Ends the lap, and gives its number. The one before it must be drained before the next
    /// `append`, which overwrites it.
    pub(super) fn turn(&mut self) -> u64 {
        (self.lap, self.key, self.written) = (self.lap + 1, rand::random(), 0);
        self.tail.clear();
        self.lap - 1
    }

    /// Returns once all of the rows are on disk. After a crash, all or none are.
    pub(super) fn append(&mut self, rows: &Rows) -> io::Result<()> {
        let mut out = Vec::with_capacity(self.tail.len() + 128 + size(rows));
        out.extend(&self.tail);
        let blocks = &mut self.files[(self.lap % 2) as usize];
        if self.written == 0 {
            blocks.trim(LAP_BYTES)?;
            out.extend(self.lap.to_be_bytes().into_iter().chain(self.key));
        }
        let (head, body) = (out.len(), out.len() + 8 + HASH_BYTES);
        out.resize(body, 0);
        postcard::to_extend(rows, &mut out).map_err(io::Error::other)?;
        let (size, hash) = ((out.len() - body) as u64, hash(&self.key, self.lap, &out[body..]));
        out[head..body].copy_from_slice(&[&size.to_be_bytes()[..], &hash].concat());

        let start = self.written - self.tail.len() as u64;
        blocks.write(&out, start)?;
        self.written = start + out.len() as u64;
        self.tail.clear();
        self.tail.extend(out.as_chunks::<BLOCK_BYTES>().1);
        (self.sync)(&blocks.file)
    }
}

fn hash(key: &[u8; 32], lap: u64, body: &[u8]) -> [u8; HASH_BYTES] {
    let hash = blake3::Hasher::new_keyed(key).update(body).update(&lap.to_be_bytes()).finalize();
    std::array::from_fn(|index| hash.as_bytes()[index])
}

/// A file's lap, if it has any record and comes after `drained`.
fn parse(file: &[u8], drained: u64) -> io::Result<Option<(u64, Rows)>> {
    let Some((lap, rest)) = file.split_first_chunk() else { return Ok(None) };
    let lap = u64::from_be_bytes(*lap);
    let Some((key, mut rest)) = rest.split_first_chunk().filter(|_| lap > drained) else {
        return Ok(None);
    };
    let bodies = std::iter::from_fn(|| {
        let (size, after) = rest.split_first_chunk()?;
        let (expected, after) = after.split_first_chunk()?;
        let (body, after) = after.split_at_checked(u64::from_be_bytes(*size).try_into().ok()?)?;
        rest = after;
        (hash(key, lap, body) == *expected).then_some(body)
    });
    let records: Vec<Rows> =
        bodies.map(postcard::from_bytes).collect::<Result<_, _>>().map_err(io::Error::other)?;
    Ok((!records.is_empty()).then(|| (lap, records.concat())))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn open(folder: &Path, drained: u64) -> (Wal, Vec<Bytes>) {
        let (wal, rows) = Wal::open(folder, drained, Arc::new(|_| Ok(()))).unwrap();
        (wal, rows.into_iter().map(|(key, _)| key).collect())
    }

    fn write_laps(folder: &Path, laps: &[&[&'static str]]) -> Wal {
        let (mut wal, _) = open(folder, 0);
        for keys in laps {
            wal.turn();
            keys.iter().for_each(|key| wal.append(&vec![((*key).into(), None)]).unwrap());
        }
        wal
    }

    #[test]
    fn only_undrained_laps_come_back_and_never_the_tail_of_an_older_one() {
        let folder = tempfile::tempdir().unwrap();
        write_laps(folder.path(), &[&["a", "b", "c"], &["d"], &["e"]]);
        assert_eq!(open(folder.path(), 1).1, ["d", "e"]);
        assert_eq!(open(folder.path(), 2).1, ["e"]);
        assert_eq!(open(folder.path(), 2).0.turn(), 3);
        assert!(open(folder.path(), 3).1.is_empty());
    }

    #[test]
    fn records_come_back_wherever_they_end_in_a_block() {
        let folder = tempfile::tempdir().unwrap();
        let mut wal = write_laps(folder.path(), &[&["first"]]);
        let mut keys = vec![Bytes::from("first")];
        let mut ended_a_block = false;
        // Records of an odd size end at every offset, and some large ones make the file grow.
        for size in std::iter::repeat_n(4, BLOCK_BYTES).chain([5_000, 200_000, 1]) {
            keys.push(vec![keys.len() as u8; size].into());
            wal.append(&vec![(keys[keys.len() - 1].clone(), None)]).unwrap();
            ended_a_block |= wal.tail.is_empty();
        }
        assert!(ended_a_block);
        assert_eq!(open(folder.path(), 0).1, keys);
    }

    #[test]
    fn a_record_that_is_torn_at_any_byte_is_dropped_alone() {
        let folder = tempfile::tempdir().unwrap();
        let mut wal = write_laps(folder.path(), &[&["kept"]]);
        let start = wal.written;
        wal.append(&vec![("torn".into(), Some("value".into()))]).unwrap();
        let path = folder.path().join("wal-1");
        let whole = std::fs::read(&path).unwrap();
        for at in start as usize..wal.written as usize {
            let mut flipped = whole.clone();
            flipped[at] ^= 0xff;
            for damaged in [&flipped[..], &whole[..at]] {
                std::fs::write(&path, damaged).unwrap();
                assert_eq!(open(folder.path(), 0).1, ["kept"]);
            }
        }
    }
}

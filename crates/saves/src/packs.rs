//! Chunks in and out of packs, with a few packs in memory at most. All of this blocks.

use std::collections::{BTreeMap, HashMap, VecDeque};

use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::format::{Chunk, PackId};
use crate::{Bucket, Error};

/// A pack takes no further chunk once it has this much.
const PACK_BYTES: usize = 8 << 20;
/// The packs that are on their way while the next one is made or used.
const MAX_TRANSFERS: usize = 2;

pub(crate) struct Writer<'a> {
    bucket: &'a Bucket,
    open: (PackId, Vec<u8>),
    uploads: VecDeque<JoinHandle<Result<(), Error>>>,
    /// The chunks that need no upload, by hash.
    pub known: HashMap<[u8; 32], Chunk>,
    /// The new packs, with their sizes.
    written: BTreeMap<PackId, u32>,
}

impl<'a> Writer<'a> {
    pub fn new(bucket: &'a Bucket, epoch: u64) -> Self {
        let open = (PackId { epoch, random: rand::random() }, Vec::new());
        let (uploads, known, written) = Default::default();
        Self { bucket, open, uploads, known, written }
    }

    pub fn add(&mut self, bytes: &[u8]) -> Result<Chunk, Error> {
        let hash = blake3::hash(bytes).into();
        if let Some(chunk) = self.known.get(&hash) {
            return Ok(*chunk);
        }
        let (pack, filling) = &mut self.open;
        let chunk =
            Chunk { hash, pack: *pack, offset: filling.len() as u32, length: bytes.len() as u32 };
        filling.extend_from_slice(bytes);
        self.known.insert(hash, chunk);
        if filling.len() >= PACK_BYTES {
            self.seal(MAX_TRANSFERS)?;
        }
        Ok(chunk)
    }

    /// Gives the new packs, once all are in the store.
    pub fn finish(mut self) -> Result<BTreeMap<PackId, u32>, Error> {
        self.seal(0)?;
        Ok(self.written)
    }

    fn seal(&mut self, still_in_flight: usize) -> Result<(), Error> {
        let next = PackId { random: rand::random(), ..self.open.0 };
        let (pack, bytes) = std::mem::replace(&mut self.open, (next, Vec::new()));
        if !bytes.is_empty() {
            self.written.insert(pack, bytes.len() as u32);
            self.uploads.push_back(tokio::spawn(self.bucket.clone().put(pack, bytes)));
        }
        let overdue = self.uploads.len().saturating_sub(still_in_flight);
        self.uploads.drain(..overdue).try_for_each(|upload| Handle::current().block_on(upload)?)
    }
}

/// Gives each chunk's checked bytes to `take`, in any order. Each pack is fetched once.
pub(crate) fn read<T>(
    bucket: &Bucket,
    wanted: impl Iterator<Item = (Chunk, T)>,
    mut take: impl FnMut(&[u8], T) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut by_pack = BTreeMap::<_, Vec<_>>::new();
    wanted.for_each(|wish| by_pack.entry(wish.0.pack).or_default().push(wish));
    let span = |chunk: &Chunk| {
        (u64::from(chunk.offset), u64::from(chunk.offset) + u64::from(chunk.length))
    };
    let mut fetches = by_pack.into_iter().map(|(pack, wishes)| {
        let spans = wishes.iter().map(|(chunk, _)| span(chunk));
        let (start, end) =
            spans.fold((u64::MAX, 0), |all, one| (all.0.min(one.0), all.1.max(one.1)));
        (tokio::spawn(bucket.clone().get(pack, start..end)), start, wishes)
    });
    let mut ahead: VecDeque<_> = fetches.by_ref().take(MAX_TRANSFERS).collect();
    while let Some((fetch, base, wishes)) = ahead.pop_front() {
        ahead.extend(fetches.next());
        let fetched = Handle::current().block_on(fetch)??;
        for (chunk, purpose) in wishes {
            let (start, end) = span(&chunk);
            let bytes = fetched.get((start - base) as usize..(end - base) as usize);
            take(
                bytes.filter(|bytes| blake3::hash(bytes) == chunk.hash).ok_or(Error::Damaged)?,
                purpose,
            )?;
        }
    }
    Ok(())
}

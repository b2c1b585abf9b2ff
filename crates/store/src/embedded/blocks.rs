//! A file that is overwritten in whole blocks, so that its writes need not pass through the page
//! cache. They still need a sync, for the drive's own cache.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{AtFlags, OFlags, StatxFlags};

pub(super) const BLOCK_BYTES: usize = 4 << 10;
/// A file that is too short for a write is padded to a multiple of this.
const GROW_BYTES: u64 = 64 << 10;

pub(super) struct Blocks {
    pub(super) file: File,
    length: u64,
}

impl Blocks {
    pub(super) fn new(file: File) -> io::Result<Self> {
        // Zero is the answer where there is no direct I/O, and before Linux 6.1.
        let fits = |alignment: u32| BLOCK_BYTES.is_multiple_of(alignment as usize);
        let facts = rustix::fs::statx(&file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN);
        if facts.is_ok_and(|it| fits(it.stx_dio_mem_align) && fits(it.stx_dio_offset_align)) {
            rustix::fs::fcntl_setfl(&file, OFlags::DIRECT)?;
        }
        Ok(Self { length: file.metadata()?.len(), file })
    }

    /// Cuts the file to `length` if it has grown to more than twice that.
    pub(super) fn trim(&mut self, length: u64) -> io::Result<()> {
        if self.length > 2 * length {
            self.file.set_len(length)?;
            self.length = length;
        }
        Ok(())
    }

    /// Writes from the start of a block, and fills the last one with zeros.
    pub(super) fn write(&mut self, bytes: &[u8], start: u64) -> io::Result<()> {
        let mut end = start + bytes.len().next_multiple_of(BLOCK_BYTES) as u64;
        if end > self.length {
            end = end.next_multiple_of(GROW_BYTES);
            self.length = end;
        }
        let size = (end - start) as usize;
        let mut buffer = vec![0; size + BLOCK_BYTES];
        let skip = buffer.as_ptr().align_offset(BLOCK_BYTES);
        let aligned = &mut buffer[skip..skip + size];
        aligned[..bytes.len()].copy_from_slice(bytes);
        self.file.write_all_at(aligned, start)
    }
}

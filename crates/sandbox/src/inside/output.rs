//! A command's output on its way to the node. The middle of a flood is dropped here, where the
//! work counts against the sandbox's own CPU.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};

use bytes::Bytes;

use crate::protocol::FromWorker;
use crate::wire::Channel;

/// This much is passed on as it appears.
const STREAMED_BYTES: usize = 1 << 20;
/// Of the rest, this much of the end follows when the command is over.
const TAIL_BYTES: usize = 64 << 10;
const FIRST_READ: usize = 4 << 10;
const MAX_READ: usize = 64 << 10;

/// By default it has no pipe, for a program whose streams go straight to the node.
#[derive(Default)]
pub struct Relay {
    /// Gone once every writer has closed it.
    pipe: Option<PipeReader>,
    buffer: Vec<u8>,
    streamed: usize,
    skipped: u64,
    tail: VecDeque<u8>,
}

impl Relay {
    pub fn new(pipe: PipeReader) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok(Self { pipe: Some(pipe), buffer: vec![0; FIRST_READ], ..Self::default() })
    }

    pub fn source(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    /// Reads once, and returns how much came.
    pub fn discard(&mut self) -> io::Result<usize> {
        let Some(pipe) = &mut self.pipe else { return Ok(0) };
        let read = match pipe.read(&mut self.buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(0),
            read => read?,
        };
        if read == 0 {
            self.pipe = None;
        } else if read == self.buffer.len() {
            self.buffer.resize(MAX_READ, 0);
        }
        Ok(read)
    }

    /// Reads once and passes it on. Returns how much came.
    pub fn pass_on(&mut self, node: &Channel) -> io::Result<usize> {
        let read = self.discard()?;
        let bytes = &self.buffer[..read];
        if self.streamed >= STREAMED_BYTES {
            self.tail.extend(bytes);
            let excess = self.tail.len().saturating_sub(TAIL_BYTES);
            self.tail.drain(..excess);
            self.skipped += excess as u64;
        } else if read > 0 {
            self.streamed += read;
            node.send(&FromWorker::Output(Bytes::copy_from_slice(bytes)), &[])?;
        }
        Ok(read)
    }

    /// Passes on what was written up to now. A background job may keep the pipe from ever emptying.
    pub fn finish(&mut self, node: &Channel) -> io::Result<()> {
        let mut waiting = self.source().map_or(Ok(0), rustix::io::ioctl_fionread)?;
        while waiting > 0 {
            match self.pass_on(node)? {
                0 => break,
                read => waiting = waiting.saturating_sub(read as u64),
            }
        }
        if self.skipped > 0 {
            node.send(&FromWorker::Skipped(self.skipped), &[])?;
        }
        if !self.tail.is_empty() {
            node.send(&FromWorker::Output(Vec::from(std::mem::take(&mut self.tail)).into()), &[])?;
        }
        Ok(())
    }
}

//! Messages and file descriptors over a Unix socket: a four-byte length, then postcard.
//! Both ends are always the same build, so the format has no version.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, Interest};

/// The largest message that the node reads from a sandbox.
const MAX_FROM_SANDBOX: usize = 16 << 20;
/// The most descriptors in one message.
const MAX_FDS: usize = 64;
const HEADER: usize = 4;
/// Small, because every idle sandbox keeps a few buffers of this size.
const MIN_READ: usize = 512;

fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; HEADER];
    postcard::to_extend(message, &mut frame).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - HEADER).map_err(io::Error::other)?;
    frame[..HEADER].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

fn send_some(socket: BorrowedFd<'_>, bytes: &[u8], fds: &[BorrowedFd<'_>]) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() && !control.push(SendAncillaryMessage::ScmRights(fds)) {
        return Err(io::Error::other(format!("a message can carry at most {MAX_FDS} files")));
    }
    let bytes = [IoSlice::new(bytes)];
    Ok(retry_on_intr(|| sendmsg(socket, &bytes, &mut control, SendFlags::NOSIGNAL))?)
}

/// Bytes that have arrived and are not yet a message.
#[derive(Default)]
struct Inbox(Vec<u8>);

impl Inbox {
    /// The size of the first frame, as far as it is known.
    fn wanted(&self) -> usize {
        HEADER + self.0.first_chunk().map_or(0, |header| u32::from_le_bytes(*header) as usize)
    }

    fn room_to_read(&self) -> usize {
        self.wanted().saturating_sub(self.0.len()).clamp(MIN_READ, 256 << 10)
    }

    fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let end = self.wanted();
        let Some(body) = self.0.get(HEADER..end) else { return Ok(None) };
        let message = postcard::from_bytes(body).map_err(io::Error::other)?;
        self.0.drain(..end);
        self.0.shrink_to(2 * MIN_READ);
        Ok(Some(message))
    }
}

/// A blocking end, for processes with no runtime and for setting a sandbox up.
pub(crate) struct Channel {
    socket: UnixStream,
    inbox: Inbox,
    fds: VecDeque<OwnedFd>,
}

impl Channel {
    pub fn new(socket: impl Into<UnixStream>) -> Self {
        Self { socket: socket.into(), inbox: Inbox::default(), fds: VecDeque::new() }
    }

    pub fn send(&self, message: &impl Serialize, mut fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        let frame = encode(message)?;
        let mut sent = 0;
        while sent < frame.len() {
            sent += send_some(self.socket.as_fd(), &frame[sent..], std::mem::take(&mut fds))?;
        }
        Ok(())
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            if let Some(message) = self.inbox.take()? {
                return Ok(message);
            }
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let filled = self.inbox.0.len();
            self.inbox.0.resize(filled + self.inbox.room_to_read(), 0);
            let mut room = [IoSliceMut::new(&mut self.inbox.0[filled..])];
            let flags = RecvFlags::CMSG_CLOEXEC;
            let read = retry_on_intr(|| recvmsg(&self.socket, &mut room, &mut control, flags))
                .map(|message| message.bytes);
            self.inbox.0.truncate(filled + read.unwrap_or(0));
            if read? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(fds) = message {
                    self.fds.extend(fds);
                }
            }
        }
    }

    /// Receives the other end's account of a step that can fail.
    pub fn outcome<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.receive::<Result<T, String>>()?.map_err(io::Error::other)
    }

    /// The next descriptor that came with the messages received so far.
    pub fn take_fd(&mut self) -> io::Result<OwnedFd> {
        self.fds.pop_front().ok_or_else(|| io::Error::other("too many files are open"))
    }

    /// Whether part of another message was read along with the last one.
    pub fn has_unread(&self) -> bool {
        !self.inbox.0.is_empty()
    }

    pub fn into_link(self) -> io::Result<Link> {
        self.socket.set_nonblocking(true)?;
        Ok(Link { socket: tokio::net::UnixStream::from_std(self.socket)?, inbox: self.inbox })
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// The node's end once tenants' code may run. It accepts no descriptors and no huge message.
pub(crate) struct Link {
    socket: tokio::net::UnixStream,
    inbox: Inbox,
}

impl Link {
    pub async fn send(
        &self,
        message: &(impl Serialize + Sync),
        mut fds: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        let frame = encode(message)?;
        let mut sent = 0;
        while sent < frame.len() {
            let send = || send_some(self.socket.as_fd(), &frame[sent..], fds);
            sent += self.socket.async_io(Interest::WRITABLE, send).await?;
            fds = &[];
        }
        Ok(())
    }

    /// Cancel-safe.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            if let Some(message) = self.inbox.take()? {
                return Ok(message);
            }
            if self.inbox.wanted() > MAX_FROM_SANDBOX {
                return Err(io::Error::other("the sandbox sent an oversized message"));
            }
            self.inbox.0.reserve(self.inbox.room_to_read());
            if self.socket.read_buf(&mut self.inbox.0).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tollgate_test_seeds::mutants;

    use super::*;
    use crate::Ending;
    use crate::protocol::FromWorker;

    #[tokio::test]
    async fn mutated_frames_end_in_an_error_and_reserve_little_memory() {
        let messages = [
            FromWorker::Started,
            FromWorker::Output("some output".into()),
            FromWorker::Refused("é".into()),
            FromWorker::Skipped(u64::MAX),
            FromWorker::Ended { ending: Ending::Stopped, left_jobs: true },
        ];
        let whole = messages.map(|message| encode(&message).unwrap()).concat();
        for mutant in mutants(2000, &[whole]) {
            let (ours, mut theirs) = UnixStream::pair().unwrap();
            theirs.write_all(&mutant.bytes).unwrap();
            drop(theirs);
            let (mut link, mut taken) = (Channel::new(ours).into_link().unwrap(), 0);
            while let Ok(message) = link.receive::<FromWorker>().await {
                taken += encode(&message).unwrap().len();
            }
            assert!(taken <= mutant.bytes.len() && link.inbox.0.capacity() < 1 << 20);
        }
    }
}

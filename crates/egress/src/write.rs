//! Writes an HTTP message's head and body together.

use std::io::{self, IoSlice, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;

const SMALL_BYTES: usize = 1 << 10;

/// Joins small parts first. That costs less than `writev`, which goes through the kernel's file
/// layer as `send` does not.
pub fn poll_write_parts(
    stream: &mut (impl AsyncWrite + Unpin),
    context: &mut Context<'_>,
    parts: &[IoSlice<'_>],
) -> Poll<io::Result<usize>> {
    if parts.iter().map(|part| part.len()).sum::<usize>() > SMALL_BYTES {
        return Pin::new(stream).poll_write_vectored(context, parts);
    }
    let mut joined = [0; SMALL_BYTES];
    let length = joined.as_mut_slice().write_vectored(parts)?;
    Pin::new(stream).poll_write(context, &joined[..length])
}

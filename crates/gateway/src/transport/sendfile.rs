//! Sends a file as a response's body without copying it, which hyper cannot. hyper sends the head,
//! and the socket is then taken from it, so the connection ends with that response.

use std::convert::Infallible;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use http::HeaderValue;
use http::header::CONNECTION;
use rustix::fs::sendfile;
use rustix::net::{Shutdown, shutdown};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tollgate_dispatch::OnDisk;

use super::stall::Phase;

/// For less, keeping the connection is worth more than the copy.
const FROM_BYTES: u64 = 4 << 20;
/// The most that is sent before the order to stop is looked for again.
const TURN_BYTES: u64 = 64 << 20;

/// A response with this extension has that part of the file as its body.
#[derive(Clone)]
pub(crate) struct Part(pub OnDisk, pub Range<u64>);

pub(super) struct Sending {
    part: Part,
    /// It keeps the file's session.
    _body: Body,
}

impl Sending {
    /// Leaves the response a body that never comes, and that tells `phase` when it is wanted.
    pub fn take_from(response: &mut Response, phase: &Phase) -> Option<Self> {
        let part = response.extensions_mut().remove::<Part>();
        let part = part.filter(|Part(_, range)| range.end - range.start >= FROM_BYTES)?;
        let phase = phase.clone();
        let absent = futures::stream::poll_fn(move |_| {
            phase.head_written();
            Poll::<Option<Result<Bytes, Infallible>>>::Pending
        });
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        Some(Self {
            part,
            _body: std::mem::replace(response.body_mut(), Body::from_stream(absent)),
        })
    }

    /// After a failure the client has fewer bytes than it was promised, and so knows of it.
    pub async fn send(self, stream: TcpStream) -> io::Result<()> {
        let (Part(OnDisk { file, stop }, mut left), stream) = (self.part, Arc::new(stream));
        while !left.is_empty() {
            tokio::select! {
                biased;
                _ = stop.ordered() => return Ok(()),
                writable = stream.writable() => writable?,
            }
            let (to, from, mut at) = (stream.clone(), file.clone(), left.start);
            let most = (left.end - left.start).min(TURN_BYTES) as usize;
            let send = move || {
                to.try_io(Interest::WRITABLE, || Ok(sendfile(&to, &from, Some(&mut at), most)?))
            };
            // It may have to wait for the disk.
            match tokio::task::spawn_blocking(send).await? {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(sent) => left.start += sent as u64,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        Ok(shutdown(&stream, Shutdown::Write)?)
    }
}

//! The body of a guest's request.
//!
//! A guest goes on writing it after the request is handed over, and the JavaScript engine traps if
//! that stream has closed. So when a request is refused or cut short, the rest of its body is read
//! and dropped, and the guest learns of the failure from the response.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use tokio::runtime::Handle;
use wasmtime_wasi_http::{Error, WasiBody};

pub(super) struct RequestBody {
    /// `None` once it has ended.
    rest: Option<WasiBody>,
}

impl RequestBody {
    pub(super) fn new(body: WasiBody) -> Self {
        Self { rest: (!body.is_end_stream()).then_some(body) }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(rest).poll_frame(context));
        if frame.is_none() {
            self.rest = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_none()
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        if let Some(mut rest) = self.rest.take()
            && let Ok(runtime) = Handle::try_current()
        {
            // It ends with the instance, at the latest.
            runtime.spawn(async move { while let Some(Ok(_)) = rest.frame().await {} });
        }
    }
}

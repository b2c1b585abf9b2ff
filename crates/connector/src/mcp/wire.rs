//! The ways that a message reaches a server, and what it means when one does not get through.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;
use tollgate_tool::{Call, Failure};

use super::http::HttpWire;
use super::message::{Answer, Message};
use super::request::Request;

/// How long a message that needs no answer has to get through.
const TELL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) enum Wire {
    Http(Arc<HttpWire>),
    /// The queue of lines for a process's input.
    Pipe(mpsc::Sender<Bytes>),
}

/// Why a request has no answer.
pub(super) enum Setback {
    /// The server does not know the session, so the request did not run and a new one may take it.
    Forgotten(Failure),
    /// The server turned the request away unread.
    Refused(http::StatusCode, Failure),
    Failed(Failure),
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Setback> for Failure {
    fn from(setback: Setback) -> Self {
        let (Setback::Forgotten(failure) | Setback::Refused(_, failure) | Setback::Failed(failure)) =
            setback;
        failure
    }
}

impl Wire {
    /// Sends a request once. Its answer is `None` when it will come through the switchboard.
    /// `hear` gets what the server says first.
    pub(super) async fn ask(
        &self,
        request: &Request<'_>,
        id: u64,
        modern: bool,
        hear: impl Fn(Message),
    ) -> Result<Option<Answer>, Setback> {
        match self {
            Self::Http(wire) => wire.ask(request, id, modern, hear).await,
            Self::Pipe(lines) => {
                let room = lines.reserve().await.map_err(|_| Setback::Forgotten(exited()))?;
                request.call.into_iter().for_each(Call::start);
                room.send(request.encode(id, modern));
                Ok(None)
            }
        }
    }

    /// Sends a notification or a response.
    pub(super) async fn tell(&self, message: Bytes) -> Result<(), Failure> {
        let sending = async {
            match self {
                Self::Http(wire) => wire.tell(message).await,
                Self::Pipe(lines) => lines.send(message).await.map_err(|_| exited()),
            }
        };
        let late =
            |_| Err(Failure::broke("upstream_unreachable", "the upstream takes no messages"));
        tokio::time::timeout(TELL_TIMEOUT, sending).await.unwrap_or_else(late)
    }
}

fn exited() -> Failure {
    Failure::broke("upstream_unreachable", "the server has exited")
}

/// Runs a farewell from a destructor, which cannot wait and may find the runtime gone.
pub(super) fn in_background(farewell: impl Future<Output: Send> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async {
            let _ = tokio::time::timeout(TELL_TIMEOUT, farewell).await;
        });
    }
}

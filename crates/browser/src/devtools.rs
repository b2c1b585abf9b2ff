//! The DevTools protocol on Chromium's pipes: JSON messages, each ended by a zero byte.
//!
//! Nothing reads between calls. Chromium queues its events, within the sandbox's memory limit, and
//! an idle browser costs the node no task.

use futures::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead, FramedWrite};

use crate::error::{Error, Result};

/// A screenshot, a PDF or a page's accessibility tree has to fit.
const MAX_MESSAGE_BYTES: usize = 30 << 20;

/// The answer to a command if it has an `id`, or else an event.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Message {
    pub id: Option<u64>,
    pub result: Option<Box<RawValue>>,
    pub error: Option<Refusal>,
    #[serde(default)]
    pub method: String,
    pub params: Option<Box<RawValue>>,
    pub session_id: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Refusal {
    pub message: String,
}

/// Either method can be cancelled at any point without leaving half a message.
pub(crate) struct Pipes {
    commands: FramedWrite<Sender, AnyDelimiterCodec>,
    messages: FramedRead<Receiver, AnyDelimiterCodec>,
    last_id: u64,
}

impl Pipes {
    pub fn new(commands: Sender, messages: Receiver) -> Self {
        let codec = AnyDelimiterCodec::new_with_max_length(vec![0], vec![0], MAX_MESSAGE_BYTES);
        let commands = FramedWrite::new(commands, codec.clone());
        Self { commands, messages: FramedRead::new(messages, codec), last_id: 0 }
    }

    /// Sends a command to a page's session or to the browser, and gives the id of its answer.
    pub async fn send(
        &mut self,
        session: Option<&str>,
        method: &str,
        params: Value,
    ) -> Result<u64> {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = session {
            command["sessionId"] = session.into();
        }
        self.commands.send(command.to_string()).await.map_err(|_| ENDED)?;
        Ok(self.last_id)
    }

    pub async fn receive(&mut self) -> Result<Message> {
        match self.messages.next().await {
            Some(Ok(frame)) => serde_json::from_slice(&frame).map_err(|_| NONSENSE),
            Some(Err(AnyDelimiterCodecError::MaxChunkLengthExceeded)) => {
                Err(Error::Gone("the page is too large to hand over"))
            }
            Some(Err(AnyDelimiterCodecError::Io(_))) | None => Err(ENDED),
        }
    }
}

const ENDED: Error = Error::Gone("it was killed, or ran out of memory");
pub(crate) const NONSENSE: Error = Error::Gone("it sent a message that makes no sense");

//! Reads a request body within limits of size, time and the node's memory.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::StatusCode;
use http_body::Body;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::problem::Problem;

const MAX_BODY_BYTES: usize = 32 << 20;
/// A body gets this long, and more for each part that arrives, at the slowest rate below.
const PATIENCE: Duration = Duration::from_secs(10);
const MIN_BYTES_PER_SECOND: f64 = 16_384.0;
/// Bodies up to this size are bounded by the limit on connections, and need no room of their own.
const SMALL_BODY_BYTES: usize = 64 << 10;

/// The memory for all large bodies that are being read.
static ROOM: Semaphore = Semaphore::const_new(512 << 20);

pub(crate) async fn read(mut body: impl Body<Data = Bytes> + Unpin) -> Result<Bytes, Problem> {
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let mut deadline = Instant::now() + PATIENCE;
    let mut whole = BytesMut::new();
    let mut room: Vec<SemaphorePermit> = Vec::new();
    while let Some(frame) =
        tokio::time::timeout_at(deadline, body.frame()).await.map_err(|_| too_slow())?
    {
        let frame = frame.map_err(|_| Problem::bad_request("The request's body was cut short"))?;
        let Ok(part) = frame.into_data() else { continue };
        if whole.is_empty() && body.is_end_stream() && part.len() <= SMALL_BODY_BYTES {
            return Ok(part);
        }
        if whole.len() + part.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        if whole.len() + part.len() > SMALL_BODY_BYTES {
            let more = ROOM.try_acquire_many(part.len() as u32).map_err(|_| {
                tollgate_telemetry::metrics::queue_refused("request_bodies");
                Problem::unavailable(
                    "This node is reading as many large requests as it has memory for",
                )
            })?;
            match room.first_mut() {
                Some(held) => held.merge(more),
                None => room.push(more),
            }
        }
        let earned = Duration::from_secs_f64(part.len() as f64 / MIN_BYTES_PER_SECOND);
        deadline = (deadline + earned).min(Instant::now() + PATIENCE);
        whole.extend_from_slice(&part);
    }
    Ok(whole.freeze())
}

fn too_large() -> Problem {
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("A request may be at most {} MiB", MAX_BODY_BYTES >> 20),
    )
}

fn too_slow() -> Problem {
    Problem::new(
        StatusCode::REQUEST_TIMEOUT,
        "The request's body stalled, or came slower than 16 KiB a second",
    )
}

//! Open-loop load: requests leave at a fixed rate whether or not earlier ones have been answered,
//! each on an idle connection or a new one.

use std::time::{Duration, Instant};

use anyhow::ensure;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::StatusCode;

use crate::client::{Ask, Connection};

/// Fewer than loopback has ports for.
const MAX_CONNECTIONS: usize = 20_000;

/// The time that each request took, from when it was due.
#[derive(Default)]
pub struct Answers {
    pub right: Vec<Duration>,
    pub refused: Vec<Duration>,
}

pub struct Offer<'a> {
    ask: &'a Ask,
    idle: Vec<Connection>,
}

impl<'a> Offer<'a> {
    pub fn new(ask: &'a Ask) -> Self {
        Self { ask, idle: Vec::new() }
    }

    /// Returns when every request has been answered, with how many were answered rightly while the
    /// load lasted.
    pub async fn send(
        &mut self,
        per_second: f64,
        span: Duration,
        answers: &mut Answers,
    ) -> anyhow::Result<u32> {
        let (ask, mut good) = (self.ask, 0);
        let send = async |idle: Option<Connection>, due: Instant| {
            let mut connection = match idle {
                Some(connection) => connection,
                None => Connection::open(ask.address).await?,
            };
            let (response, is_right) = connection.send(ask.clone()).await?;
            let is_refusal = || {
                response.status() == StatusCode::SERVICE_UNAVAILABLE
                    || String::from_utf8_lossy(response.body()).contains("plugin_busy")
            };
            ensure!(is_right || is_refusal(), "a wrong answer: {response:.400?}");
            Ok((connection, is_right, due.elapsed()))
        };
        let (mut open, began, mut sent) = (FuturesUnordered::new(), Instant::now(), 0);
        let (all, gap) =
            ((per_second * span.as_secs_f64()) as u32, Duration::from_secs(1).div_f64(per_second));
        let mut ticks = tokio::time::interval(Duration::from_millis(1));
        while sent < all || !open.is_empty() {
            tokio::select! {
                _ = ticks.tick() => while sent < all && gap * sent <= began.elapsed() {
                    ensure!(open.len() < MAX_CONNECTIONS, "{MAX_CONNECTIONS} requests wait, unrefused");
                    open.push(send(self.idle.pop(), began + gap * sent));
                    sent += 1;
                },
                Some(answered) = open.next() => {
                    let (connection, is_right, took) = answered?;
                    self.idle.push(connection);
                    good += u32::from(is_right && began.elapsed() <= span);
                    if is_right { &mut answers.right } else { &mut answers.refused }.push(took);
                }
            }
        }
        Ok(good)
    }
}

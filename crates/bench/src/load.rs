//! Closed-loop load: each connection sends its next request when the last is answered.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use futures::future::try_join_all;

use crate::client::{Ask, Connection};
use crate::process::Server;

/// So that a mistake in a scenario cannot load the machine without end.
const LONGEST: Duration = Duration::from_secs(1800);

#[derive(Clone, Copy)]
pub enum Until {
    Time(Duration),
    Calls(u64),
}

#[derive(Clone, Copy)]
pub struct Measured {
    /// Those with a right answer.
    pub calls: u64,
    pub took: Duration,
    pub p50: Duration,
    pub p99: Duration,
    /// Of the watched servers, for each call.
    pub cpu: Duration,
}

impl Measured {
    pub fn rate(&self) -> f64 {
        self.calls as f64 / self.took.as_secs_f64()
    }
}

#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub connections: usize,
    pub until: Until,
    pub watched: &'a [&'a Server],
    /// What a refusal holds. Any other wrong answer is an error.
    pub refusal: Option<&'static str>,
    /// The least time between one connection's requests.
    pub pace: Duration,
}

impl<'a> Load<'a> {
    pub fn new(connections: usize, until: Until, watched: &'a [&'a Server]) -> Self {
        Self { connections, until, watched, refusal: None, pace: Duration::ZERO }
    }

    pub async fn repeat(self, ask: &Ask) -> anyhow::Result<Measured> {
        self.run(|_| ask.clone()).await
    }

    /// `ask` gives the request with each number.
    pub async fn run(self, ask: impl Fn(u64) -> Ask) -> anyhow::Result<Measured> {
        let mut connections = Vec::new();
        for number in 0..self.connections {
            connections.push(Connection::open(ask(number as u64).address).await?);
        }
        let (span, most) = match self.until {
            Until::Time(span) => (span, u64::MAX),
            Until::Calls(calls) => (LONGEST, calls),
        };
        let cpu = || self.watched.iter().map(|server| server.cpu()).sum::<Duration>();
        let (sent, latencies, cpu_before, began) =
            (Cell::new(0), RefCell::new(Vec::new()), cpu(), Instant::now());
        try_join_all(connections.iter_mut().map(async |connection| {
            let mut next = tokio::time::Instant::now();
            while sent.get() < most && began.elapsed() < span {
                let (ask, at) = (ask(sent.replace(sent.get() + 1)), Instant::now());
                let is_right = match self.refusal {
                    None => connection.checked(ask).await.map(|_| true)?,
                    Some(refusal) => {
                        let (response, is_right) = connection.send(ask).await?;
                        let text = || String::from_utf8_lossy(response.body());
                        anyhow::ensure!(
                            is_right || text().contains(refusal),
                            "a wrong answer: {:.400}",
                            text()
                        );
                        is_right
                    }
                };
                latencies.borrow_mut().extend(is_right.then(|| at.elapsed()));
                if !self.pace.is_zero() {
                    next += self.pace;
                    tokio::time::sleep_until(next).await;
                }
            }
            anyhow::Ok(())
        }))
        .await?;
        let (took, mut latencies) = (began.elapsed(), latencies.into_inner());
        let calls = latencies.len() as u64;
        let (p50, p99) = (percentile(&mut latencies, 50), percentile(&mut latencies, 99));
        Ok(Measured {
            calls,
            took,
            p50,
            p99,
            cpu: (cpu() - cpu_before).div_f64(calls.max(1) as f64),
        })
    }
}

pub fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort_unstable();
    times.get(times.len() * percent / 100).copied().unwrap_or_default()
}

/// The median time of a request that is sent `count` times in turn.
pub async fn latency(ask: &Ask, count: u64) -> anyhow::Result<Duration> {
    Ok(Load::new(1, Until::Calls(count), &[]).repeat(ask).await?.p50)
}

/// The middle of three runs of each contestant, by CPU per call. They take turns, so that the
/// machine's drift falls on all alike.
pub async fn contest<const N: usize>(
    contestants: [(Load<'_>, &dyn Fn(u64) -> Ask); N],
) -> anyhow::Result<[Measured; N]> {
    let mut runs = [const { Vec::new() }; N];
    for _ in 0..3 {
        for ((load, ask), own) in contestants.iter().zip(&mut runs) {
            own.push(load.run(ask).await?);
        }
    }
    Ok(runs.map(|mut own| {
        own.sort_by_key(|measured| measured.cpu);
        own[1]
    }))
}

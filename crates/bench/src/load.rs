//! Closed-loop load: each connection sends its next request when the last is answered.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use futures::future::try_join_all;

use crate::client::{Ask, Connection};
use crate::process::Server;

/// So that a mistake in a scenario cannot load the machine without end.
const LONGEST: Duration = Duration::from_secs(1800);
const TURNS: u32 = 24;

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
        let mut run = Run::open(self, &ask).await?;
        run.turn().await?;
        Ok(run.measured())
    }
}

/// A load's connections, and what has been measured on them so far.
struct Run<'a> {
    load: Load<'a>,
    ask: &'a dyn Fn(u64) -> Ask,
    connections: Vec<Connection>,
    sent: Cell<u64>,
    latencies: RefCell<Vec<Duration>>,
    took: Duration,
    cpu: Duration,
}

impl<'a> Run<'a> {
    async fn open(load: Load<'a>, ask: &'a dyn Fn(u64) -> Ask) -> anyhow::Result<Self> {
        let mut connections = Vec::new();
        for number in 0..load.connections {
            connections.push(Connection::open(ask(number as u64).address).await?);
        }
        let (sent, latencies, took, cpu) = Default::default();
        Ok(Self { load, ask, connections, sent, latencies, took, cpu })
    }

    async fn turn(&mut self) -> anyhow::Result<()> {
        let Self { load, ask, connections, sent, latencies, .. } = self;
        let (span, most) = match load.until {
            Until::Time(span) => (span, u64::MAX),
            Until::Calls(calls) => (LONGEST, sent.get() + calls),
        };
        let cpu = || load.watched.iter().map(|server| server.cpu()).sum::<Duration>();
        let (cpu_before, began) = (cpu(), Instant::now());
        try_join_all(connections.iter_mut().map(async |connection| {
            let mut next = tokio::time::Instant::now();
            while sent.get() < most && began.elapsed() < span {
                let (ask, at) = (ask(sent.replace(sent.get() + 1)), Instant::now());
                let is_right = match load.refusal {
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
                if !load.pace.is_zero() {
                    next += load.pace;
                    tokio::time::sleep_until(next).await;
                }
            }
            anyhow::Ok(())
        }))
        .await?;
        self.took += began.elapsed();
        self.cpu += cpu() - cpu_before;
        Ok(())
    }

    fn measured(self) -> Measured {
        let mut latencies = self.latencies.into_inner();
        let calls = latencies.len() as u64;
        let (p50, p99) = (percentile(&mut latencies, 50), percentile(&mut latencies, 99));
        Measured { calls, took: self.took, p50, p99, cpu: self.cpu.div_f64(calls.max(1) as f64) }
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

/// The contestants take turns, so that the machine's drift falls on all alike. Every turn counts.
pub async fn contest<const N: usize>(
    contestants: [(Load<'_>, &dyn Fn(u64) -> Ask); N],
) -> anyhow::Result<[Measured; N]> {
    let mut runs = try_join_all(contestants.map(|(load, ask)| Run::open(load, ask))).await?;
    for _ in 0..TURNS {
        for run in &mut runs {
            run.turn().await?;
        }
    }
    Ok(std::array::from_fn(|_| runs.remove(0).measured()))
}

/// The median of each side, over `turns` of a measurement that gives one of each.
pub async fn medians<const N: usize>(
    turns: u64,
    mut measure: impl AsyncFnMut(u64) -> anyhow::Result<[Duration; N]>,
) -> anyhow::Result<[Duration; N]> {
    let mut all = Vec::new();
    for turn in 0..turns {
        all.push(measure(turn).await?);
    }
    Ok(std::array::from_fn(|side| {
        percentile(&mut Vec::from_iter(all.iter().map(|it| it[side])), 50)
    }))
}

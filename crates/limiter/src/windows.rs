//! The limiter's state machine: a sliding log for each caller and bucket. It does no I/O, and
//! takes the time as a span since any fixed moment.
//!
//! Requests that are close together share one entry, which takes the time of the latest. So a
//! log is small whatever its limit, and a request is forgotten a little late, never early.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use tollgate_model::{AccountId, Caller, GatewayId};

const WINDOW: Duration = Duration::from_secs(60);
/// Requests within one grain share an entry, so a log has at most 601.
const GRAIN_MILLIS: u128 = 100;
/// Callers seen within the last minute. A further one waits until some are forgotten.
const MAX_CALLERS: usize = 2_000_000;
const PARCEL_FORMAT: u8 = 1;

/// What is counted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Bucket {
    Calls,
    Initialize,
    Tool(SmolStr),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Limit {
    pub bucket: Bucket,
    pub per_minute: u64,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub gateway: GatewayId,
    pub caller: Caller,
    pub limits: Vec<Limit>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Refusal {
    /// The position of the limit that will be the last to have room.
    pub limit: usize,
    /// Whole milliseconds, rounded up, so that a client that waits as told is admitted.
    pub retry_after: Duration,
}

#[derive(Default, Serialize, Deserialize)]
struct Log {
    /// When each group of requests leaves the window, and its size; the soonest first.
    entries: VecDeque<(Duration, u64)>,
    count: u64,
}

impl Log {
    fn slide(&mut self, now: Duration) {
        while let Some((_, count)) = self.entries.pop_front_if(|(leaves, _)| *leaves <= now) {
            self.count -= count;
        }
    }

    /// How long until there is room under `limit`, unless there is now.
    fn wait(&self, limit: u64, now: Duration) -> Option<Duration> {
        let mut left = self.count;
        (left >= limit).then(|| {
            let frees = self.entries.iter().find(|(_, count)| {
                left -= count;
                left < limit
            });
            let wait = frees.map_or(WINDOW, |(leaves, _)| *leaves - now);
            Duration::from_millis(wait.as_nanos().div_ceil(1_000_000) as u64)
        })
    }

    fn record(&mut self, now: Duration) {
        let (leaves, grain) = (now + WINDOW, |time: Duration| time.as_millis() / GRAIN_MILLIS);
        self.count += 1;
        match self.entries.back_mut() {
            Some((last, count)) if grain(*last) >= grain(leaves) => {
                (*last, *count) = (leaves.max(*last), *count + 1)
            }
            _ => self.entries.push_back((leaves, 1)),
        }
    }
}

type Callers = HashMap<(AccountId, GatewayId, Caller), Vec<(Bucket, Log)>>;

#[derive(Default)]
pub struct Windows {
    callers: Callers,
}

impl Windows {
    /// Counts the request against every one of its limits, or against none.
    pub fn admit(
        &mut self,
        account: AccountId,
        request: &Request,
        now: Duration,
    ) -> Result<(), Refusal> {
        let caller = (account, request.gateway.clone(), request.caller.clone());
        if self.callers.len() >= MAX_CALLERS
            && !self.callers.contains_key(&caller)
            && !request.limits.is_empty()
        {
            return Err(Refusal { limit: 0, retry_after: WINDOW });
        }
        let logs = self.callers.entry(caller).or_insert_with(|| Vec::with_capacity(1));
        let refusals = request.limits.iter().enumerate().filter_map(|(index, limit)| {
            let log = log_of(logs, &limit.bucket);
            log.slide(now);
            log.wait(limit.per_minute, now).map(|retry_after| Refusal { limit: index, retry_after })
        });
        if let Some(refusal) = refusals.max_by_key(|refusal| refusal.retry_after) {
            return Err(refusal);
        }
        let counted = logs
            .iter_mut()
            .filter(|(bucket, _)| request.limits.iter().any(|limit| limit.bucket == *bucket));
        counted.for_each(|(_, log)| log.record(now));
        Ok(())
    }

    pub fn forget_idle(&mut self, now: Duration) {
        self.callers.retain(|_, logs| {
            logs.retain(|(_, log)| log.entries.back().is_some_and(|(leaves, _)| *leaves > now));
            !logs.is_empty()
        });
        self.callers.shrink_to(self.callers.len() * 2);
    }

    /// The windows, for the shard's next owner.
    pub fn pack(mut self, now: Duration) -> Bytes {
        self.forget_idle(now);
        self.shift(|leaves| leaves.saturating_sub(now));
        postcard::to_vec(&(PARCEL_FORMAT, self.callers)).unwrap_or_default().into()
    }

    /// Time in transit does not count, so nodes' clocks need not agree. A parcel in another
    /// format is a window forgotten, as after a crash.
    pub fn unpack(parcel: &[u8], now: Duration) -> Self {
        let mut windows = match postcard::from_bytes(parcel) {
            Ok((PARCEL_FORMAT, callers)) => Self { callers },
            _ => Self::default(),
        };
        windows.shift(|left| now + left);
        windows
    }

    fn shift(&mut self, shift: impl Fn(Duration) -> Duration) {
        let entries = self.callers.values_mut().flatten().flat_map(|(_, log)| &mut log.entries);
        entries.for_each(|(leaves, _)| *leaves = shift(*leaves));
    }
}

fn log_of<'a>(logs: &'a mut Vec<(Bucket, Log)>, bucket: &Bucket) -> &'a mut Log {
    let index = logs.iter().position(|(known, _)| known == bucket).unwrap_or_else(|| {
        logs.push((bucket.clone(), Log::default()));
        logs.len() - 1
    });
    &mut logs[index].1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn admit(
        windows: &mut Windows,
        limits: &[(Bucket, u64)],
        now: Duration,
    ) -> Result<(), Refusal> {
        let limits = limits
            .iter()
            .cloned()
            .map(|(bucket, per_minute)| Limit { bucket, per_minute })
            .collect();
        let request =
            Request { gateway: "g".parse().unwrap(), caller: "c".parse().unwrap(), limits };
        windows.admit("a".parse().unwrap(), &request, now)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// The model is the list of every admitted request.
        #[test]
        fn it_refuses_when_an_exact_log_would_and_at_most_a_grain_longer(
            calls in 1..12_u64,
            tool in 1..6_u64,
            steps in prop::collection::vec((prop_oneof![0..60_u64, 0..20_000_u64], any::<bool>(), 0..20_u8), 1..200),
        ) {
            let (mut windows, mut now, mut admitted) = (Windows::default(), Duration::ZERO, Vec::new());
            for (pause, is_tool, chore) in steps {
                now += Duration::from_millis(pause);
                match chore {
                    0 => windows.forget_idle(now),
                    1 => windows = Windows::unpack(&windows.pack(now), now),
                    _ => {}
                }
                let full_within = |span: Duration, now: Duration| {
                    let recent = || admitted.iter().filter(|(at, _): &&(Duration, bool)| *at + span > now);
                    recent().count() as u64 >= calls || is_tool && recent().filter(|(_, tool)| *tool).count() as u64 >= tool
                };
                let limits = [(Bucket::Calls, calls), (Bucket::Tool("t".into()), tool)];
                let limits = &limits[..1 + usize::from(is_tool)];
                match admit(&mut windows, limits, now) {
                    Ok(()) => {
                        prop_assert!(!full_within(WINDOW, now));
                        admitted.push((now, is_tool));
                    }
                    Err(refusal) => {
                        prop_assert!(full_within(WINDOW + Duration::from_millis(100), now));
                        prop_assert!(refusal.retry_after <= WINDOW && !full_within(WINDOW, now + refusal.retry_after));
                    }
                }
            }
        }
    }

    #[test]
    fn a_request_is_admitted_exactly_when_its_refusal_said() {
        let (mut windows, limits, at) =
            (Windows::default(), [(Bucket::Calls, 2)], Duration::from_secs);
        assert!(
            admit(&mut windows, &limits, at(0)).is_ok()
                && admit(&mut windows, &limits, at(10)).is_ok()
        );
        assert_eq!(
            admit(&mut windows, &limits, at(15)),
            Err(Refusal { limit: 0, retry_after: at(45) })
        );
        assert_eq!(
            admit(&mut windows, &[(Bucket::Calls, 1)], at(15)).unwrap_err().retry_after,
            at(55)
        );
        assert!(admit(&mut windows, &limits, at(60) - Duration::from_nanos(1)).is_err());
        assert!(admit(&mut windows, &limits, at(60)).is_ok());
    }

    #[test]
    fn memory_is_bounded_for_a_huge_limit_and_freed_when_the_caller_is_idle() {
        let mut windows = Windows::default();
        for step in 0..20_000 {
            admit(&mut windows, &[(Bucket::Calls, 1_000_000_000)], Duration::from_millis(step * 7))
                .unwrap();
        }
        assert!(windows.callers.values().flatten().all(|(_, log)| log.entries.len() <= 601));
        windows.forget_idle(Duration::from_secs(200));
        assert!(windows.callers.is_empty());
    }
}

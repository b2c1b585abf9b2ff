//! Where a call runs.
//!
//! A quick call runs on the thread that asked for it, and unless it is brief, lets the other
//! requests of that thread go first. One that waits, or outlasts two ticks, moves to a thread of
//! its own at low priority, where the kernel can preempt even a single long instruction. An
//! account's threads take turns, so that no more of them compete than there are cores, however many
//! calls it makes.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::oneshot;
use tokio::time::{timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tollgate_model::AccountId;
use wasmtime::Engine;

use super::Shares;
use super::threads::{Threads, lower_priority};
use super::ticker::{TICK, Ticker};

/// About what the rest of a call costs its serving thread.
const BRIEF: Duration = Duration::from_micros(100);
/// A call that has used this much of a core gives way to every other call.
const HOG_AFTER: Duration = Duration::from_millis(250);
const HOG_NICENESS: i32 = 15;

/// Why a job gave no output.
pub(crate) enum Halted {
    Stopped,
    TimedOut,
    /// Its thread could not start, or panicked.
    Broke(io::Error),
}

pub(crate) struct Job<T> {
    /// Must yield when the engine's epoch advances. Dropping it ends the guest.
    pub(crate) work: BoxFuture<'static, T>,
    pub(crate) account: AccountId,
    pub(crate) deadline: Instant,
    /// It makes system calls that block, so it never runs on a serving thread.
    pub(crate) blocks: bool,
}

/// Whether a tool's recent calls were quick. Those of a slow one start on their own threads, so a
/// flood of them does not cost the serving threads two ticks each.
pub(crate) struct Pace {
    slowness: AtomicU8,
    was_brief: AtomicBool,
}

impl Pace {
    /// Two slow calls close together reach it; one that was merely preempted does not.
    const SLOW: u8 = 8;

    /// A first call pays for page faults and memory images, so it counts as slow.
    pub(crate) fn new() -> Self {
        Self { slowness: AtomicU8::new(Self::SLOW), was_brief: AtomicBool::new(false) }
    }

    fn is_quick(&self) -> bool {
        self.slowness.load(Ordering::Relaxed) < Self::SLOW
    }

    /// `took` is `None` for a call that outlasted its ticks, or was halted.
    fn record(&self, took: Option<Duration>) {
        self.was_brief.store(took.is_some_and(|took| took < BRIEF), Ordering::Relaxed);
        let quick = took.is_some_and(|took| took < TICK);
        let next = |score: u8| if quick { score.checked_sub(1) } else { Some((score + 5).min(16)) };
        self.slowness.try_update(Ordering::Relaxed, Ordering::Relaxed, next).ok();
    }
}

pub(crate) struct Lanes {
    ticker: Ticker,
    threads: Threads,
    cores: Shares,
    serving_threads: Shares,
}

impl Lanes {
    pub(super) fn new(engine: &Engine) -> io::Result<Self> {
        let cores = thread::available_parallelism()?.get() as u32;
        // Between accounts, the kernel decides.
        let turns = || Shares::new(u32::MAX, cores);
        Ok(Self {
            ticker: Ticker::start(engine.clone())?,
            threads: Threads::default(),
            cores: turns(),
            serving_threads: turns(),
        })
    }

    /// Returns only once the job's work has ended and been dropped.
    pub(crate) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        mut job: Job<T>,
        pace: &Pace,
        stop: &CancellationToken,
    ) -> Result<T, Halted> {
        let here = !job.blocks && pace.is_quick();
        if here && let Some(output) = self.run_here(&mut job, pace, stop).await? {
            return Ok(output);
        }
        let halt = stop.child_token();
        // The watcher is a task, so the guest is halted even if this future is dropped.
        let _halt_on_drop = halt.drop_guard_ref();
        let watcher = tokio::spawn(self.clone().watch(job, halt.clone()));
        let ended = watcher.await.unwrap_or_else(|error| Err(Halted::Broke(error.into())));
        if !here {
            pace.record(ended.as_ref().ok().map(|(_, took)| *took));
        }
        ended.map(|(output, _)| output)
    }

    /// Gives no output if the job has to go on elsewhere.
    async fn run_here<T>(
        &self,
        job: &mut Job<T>,
        pace: &Pace,
        stop: &CancellationToken,
    ) -> Result<Option<T>, Halted> {
        let (mut _turn, mut cpu_before) = (None, None);
        if !pace.was_brief.load(Ordering::Relaxed) {
            // Calls that queued in the scheduler could not be refused, and would delay all others.
            _turn = Some(self.serving_threads.take(&job.account, 1).await);
            tokio::task::yield_now().await;
            if stop.is_cancelled() {
                return Err(Halted::Stopped);
            }
            // It costs a system call, which a brief call is spared.
            cpu_before = Some(cpu_time());
        }
        let (began, _ticking) = (Instant::now(), self.ticker.wind());
        let output = (&mut job.work).now_or_never();
        let elapsed = began.elapsed();
        let took = cpu_before.map_or(elapsed, |before| cpu_time().saturating_sub(before));
        // On a busy machine ticks also pass while the guest is off its core, through no fault of its own.
        let was_preempted = elapsed >= TICK && took < TICK;
        pace.record((output.is_some() || was_preempted).then_some(took));
        Ok(output)
    }

    /// Runs the job on a thread of its own, and halts it at its deadline or when `halt` says so.
    async fn watch<T: Send + 'static>(
        self: Arc<Self>,
        job: Job<T>,
        halt: CancellationToken,
    ) -> Result<(T, Duration), Halted> {
        let (deadline, blocks, halted) = (job.deadline, job.blocks, halt.clone());
        let (done, mut ended) = oneshot::channel();
        let lanes = self.clone();
        let run = move || drop(done.send(lanes.drive(job, &halted)));
        let thread = self.threads.start(run).map_err(Halted::Broke)?;

        let waited = halt.run_until_cancelled(timeout_at(deadline.into(), &mut ended)).await;
        let why = if halt.is_cancelled() { Halted::Stopped } else { Halted::TimedOut };
        halt.cancel();
        let mut outcome = waited.and_then(Result::ok);
        let is_on_time = outcome.is_some();
        let outcome = loop {
            match outcome {
                Some(Ok(outcome)) => break outcome,
                Some(Err(_)) => break Err(io::Error::other("its thread panicked")),
                None if blocks => thread.interrupt(),
                None => {}
            }
            outcome = timeout(TICK, &mut ended).await.ok();
        };
        let (output, took) = outcome.map_err(Halted::Broke)?.ok_or(why)?;
        // Any other may have a signal on its way, or a hog's priority.
        if is_on_time && took <= HOG_AFTER {
            self.threads.keep(thread);
        }
        Ok((output, took))
    }

    /// The output and the CPU time that it took, unless it was halted. Blocks.
    fn drive<T>(&self, job: Job<T>, halt: &CancellationToken) -> io::Result<Option<(T, Duration)>> {
        // With a runtime of its own, no shared thread inherits this one's priority, and dropping the
        // runtime waits for the guest's last write to a file.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .max_blocking_threads(2)
            .build()?;
        // Not the wall clock, by which a busy machine would keep a quick tool on this lane for good.
        let before = cpu_time();
        let output = runtime.block_on(async {
            tokio::select! {
                biased;
                () = halt.cancelled() => None,
                output = self.take_turns(job, before + HOG_AFTER) => Some(output),
            }
        });
        Ok(output.map(|output| (output, cpu_time().saturating_sub(before))))
    }

    async fn take_turns<T>(&self, mut job: Job<T>, hog_at: Duration) -> T {
        loop {
            let turn = (self.cores.take(&job.account, 1).await, self.ticker.wind());
            if let Poll::Ready(output) = futures::poll!(&mut job.work) {
                return output;
            }
            drop(turn);
            if cpu_time() > hog_at {
                lower_priority(HOG_NICENESS);
            }
            // Until the work wakes this task, which after a yield it already has.
            futures::pending!();
        }
    }
}

/// Of this thread.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_flood_of_quick_calls_lets_other_tasks_go_first() {
        let lanes = Arc::new(Lanes::new(&Engine::default()).unwrap());
        let (pace, ran) = (Arc::new(Pace::new()), Arc::new(AtomicU8::new(0)));
        (0..Pace::SLOW).for_each(|_| pace.record(Some(BRIEF)));
        let flood = (0..20).map(|_| {
            let (lanes, pace, ran) = (lanes.clone(), pace.clone(), ran.clone());
            let work = async move {
                thread::sleep(BRIEF);
                ran.fetch_add(1, Ordering::SeqCst);
            };
            let (account, deadline) = ("acme".parse().unwrap(), Instant::now() + HOG_AFTER * 100);
            let job = Job { work: work.boxed(), account, deadline, blocks: false };
            tokio::spawn(
                async move { lanes.run(job, &pace, &CancellationToken::new()).await.is_ok() },
            )
        });
        let (flood, seen) = (futures::future::try_join_all(flood), ran.clone());
        assert_eq!(tokio::spawn(async move { seen.load(Ordering::SeqCst) }).await.unwrap(), 0);
        assert_eq!(flood.await.unwrap(), [true; 20]);
    }

    #[tokio::test]
    async fn a_thread_serves_again_unless_a_hog_has_had_it() {
        let lanes = Arc::new(Lanes::new(&Engine::default()).unwrap());
        let run = async |busy: Duration| {
            let work = async move {
                let until = cpu_time() + busy;
                while cpu_time() < until {
                    tokio::task::yield_now().await;
                }
                let niceness = rustix::process::getpriority_process(Some(rustix::thread::gettid()));
                (thread::current().id(), niceness.unwrap())
            };
            let (account, deadline) = ("acme".parse().unwrap(), Instant::now() + HOG_AFTER * 100);
            let job = Job { work: work.boxed(), account, deadline, blocks: true };
            lanes.run(job, &Pace::new(), &CancellationToken::new()).await.ok().unwrap()
        };
        let first = run(HOG_AFTER * 3 / 4).await;
        assert_eq!(run(HOG_AFTER * 3 / 4).await, first);
        assert_eq!(run(HOG_AFTER * 5 / 4).await, (first.0, HOG_NICENESS.max(first.1)));
        let next = run(Duration::ZERO).await;
        assert_ne!(next.0, first.0);
        assert_eq!(next.1, first.1);
    }
}

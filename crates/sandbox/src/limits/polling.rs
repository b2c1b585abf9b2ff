//! The limits that the kernel cannot hold here, and the floor of free space, which it never can.
//! The node measures from outside, so a sandbox's word is not taken for anything.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::Limit;
use crate::Report;
use crate::live::{Live, Registry};
use crate::procfs::Entry;
use crate::spec::bytes_of;
use crate::workspace::Floor;

const PROCESS_INTERVAL: Duration = Duration::from_millis(50);
const DISK_INTERVAL: Duration = Duration::from_millis(100);
/// Measuring a workspace with many files takes at most one part in this many of a core.
const DISK_DUTY: u32 = 10;
/// How many seconds of its CPU limit a sandbox may save up, or owe.
const CPU_SAVINGS: f64 = 0.1;
const CPU_DEBT: f64 = 10.0;

/// Starts the threads, which end with the node. Disks have their own, because a walk can be slow.
pub(crate) fn start(registry: &Arc<Registry>, report: &Report, floor: Floor) -> io::Result<()> {
    let (memory, cpu) = (!report.memory.is_hard(), !report.cpu.is_hard());
    if memory || cpu {
        every(registry, PROCESS_INTERVAL, move |live, account: &mut CpuAccount| {
            let Ok(processes) = live.procfs.list() else { return };
            if memory {
                hold_memory(live, &processes);
            }
            if cpu {
                account.hold(live, &processes);
            }
        })?;
    }
    let disk = !report.disk.is_hard();
    every(registry, DISK_INTERVAL, move |live, usage: &mut DiskUsage| {
        usage.hold(live, disk, &floor)
    })
}

/// Visits each sandbox that may have something running, with a state of its own.
fn every<S: Default>(
    registry: &Arc<Registry>,
    interval: Duration,
    visit: impl Fn(&Live, &mut S) + Send + 'static,
) -> io::Result<()> {
    let registry = Arc::downgrade(registry);
    let thread = std::thread::Builder::new().name("sandbox-limits".into());
    let poll = move || {
        let mut states = HashMap::<u64, S>::new();
        while let Some(all) = registry.upgrade().map(|registry| registry.all()) {
            let mut earlier = std::mem::take(&mut states);
            for live in all {
                let mut state = earlier.remove(&live.number).unwrap_or_default();
                if live.is_busy() {
                    visit(&live, &mut state);
                }
                states.insert(live.number, state);
            }
            std::thread::sleep(interval);
        }
    };
    thread.spawn(poll).map(drop)
}

fn hold_memory(live: &Live, processes: &[Entry]) {
    let limit = bytes_of(live.spec.memory_mb);
    // Resident sizes count shared pages many times, but are cheap, and enough to rule a breach out.
    if processes.iter().map(|process| process.resident_bytes).sum::<u64>() <= limit {
        return;
    }
    let sizes = processes.iter().map(|process| {
        (live.procfs.own_bytes(process.pid).unwrap_or(process.resident_bytes), process.pid)
    });
    let mut sizes: Vec<_> = sizes.collect();
    sizes.sort_unstable();
    let mut total: u64 = sizes.iter().map(|(bytes, _)| bytes).sum();
    while total > limit
        && let Some((bytes, pid)) = sizes.pop()
    {
        live.blame(Limit::Memory { mb: live.spec.memory_mb });
        live.procfs.signal(pid, Signal::KILL);
        total -= bytes;
    }
}

/// A sandbox that has overspent its CPU is paused until it has earned the time back.
#[derive(Default)]
struct CpuAccount {
    last: Option<(Instant, u64)>,
    balance: f64,
    paused: Vec<i32>,
}

impl CpuAccount {
    fn hold(&mut self, live: &Live, processes: &[Entry]) {
        let (now, ticks) =
            (Instant::now(), processes.iter().map(|process| process.ticks).sum::<u64>());
        if let Some((then, earlier)) = self.last.replace((now, ticks)) {
            let cpus = live.spec.cpus.max(0.01);
            let spent = ticks.saturating_sub(earlier) as f64
                / rustix::param::clock_ticks_per_second() as f64;
            let earned = (now - then).as_secs_f64() * cpus;
            self.balance =
                (self.balance + earned - spent).clamp(-CPU_DEBT * cpus, CPU_SAVINGS * cpus);
        }
        if self.balance >= 0.0 {
            self.paused.drain(..).for_each(|pid| live.procfs.signal(pid, Signal::CONT));
            return;
        }
        // Workers keep running, so that deadlines still hold.
        for process in
            processes.iter().filter(|process| process.state != 'T' && !live.is_worker(process.pid))
        {
            live.procfs.signal(process.pid, Signal::STOP);
            if !self.paused.contains(&process.pid) {
                self.paused.push(process.pid);
            }
        }
    }
}

#[derive(Default)]
struct DiskUsage {
    /// The bytes used, and the shortfall of free space, at the last visit.
    last: Option<(u64, f64)>,
    next_at: Option<Instant>,
}

impl DiskUsage {
    /// Kills only a sandbox that is still growing, so that one over a limit can delete files.
    fn hold(&mut self, live: &Live, polled: bool, floor: &Floor) {
        let started = Instant::now();
        if self.next_at.is_some_and(|next_at| started < next_at) {
            return;
        }
        let Some(Ok(bytes)) = live.workspace().map(|workspace| workspace.used_bytes()) else {
            return;
        };
        self.next_at = Some(started + started.elapsed() * DISK_DUTY);
        let shortfall = floor.shortfall();
        let Some((bytes_then, shortfall_then)) = self.last.replace((bytes, shortfall)) else {
            return;
        };
        let grew = bytes > bytes_then;
        // A walk misses files that are deleted but open, so late on, every busy sandbox is suspect.
        let may_have_grown = polled && shortfall > 0.5 && shortfall > shortfall_then + 0.01;
        if grew && polled && bytes > bytes_of(live.spec.disk_mb) {
            live.blame(Limit::Disk { mb: live.spec.disk_mb });
        } else if (grew && shortfall > 0.0) || may_have_grown {
            live.blame(Limit::FreeSpace);
        } else {
            return;
        }
        for process in live.procfs.list().into_iter().flatten() {
            if !live.is_worker(process.pid) {
                live.procfs.signal(process.pid, Signal::KILL);
            }
        }
    }
}

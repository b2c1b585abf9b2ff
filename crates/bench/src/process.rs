//! The servers under test as processes: starting them, and reading their CPU and memory.

use std::net::SocketAddr;
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rustix::process::{Pid, Resource, Signal};

const START_TIMEOUT: Duration = Duration::from_secs(60);

pub fn allow_many_connections() -> std::io::Result<()> {
    let mut limit = rustix::process::getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    Ok(rustix::process::setrlimit(Resource::Nofile, limit)?)
}

/// Never the same one twice, and below the ports that the kernel gives to outgoing connections, so
/// that it is still free when a server starts on it.
pub fn free_address() -> std::io::Result<SocketAddr> {
    static UNTRIED: Mutex<Range<u16>> = Mutex::new(20_000..32_768);
    let mut untried = UNTRIED.lock().expect("nothing panics under it");
    let free = untried.find_map(|port| std::net::TcpListener::bind(("127.0.0.1", port)).ok());
    free.ok_or(std::io::ErrorKind::AddrInUse)?.local_addr()
}

/// Stopped when it is dropped.
pub struct Server {
    child: Child,
    pub address: SocketAddr,
}

impl Server {
    /// Returns when `address` takes connections.
    pub async fn start(command: &mut Command, address: SocketAddr) -> anyhow::Result<Self> {
        let name = command.get_program().display().to_string();
        let child = command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn()
            .with_context(|| format!("cannot run {name}"))?;
        let (mut server, began) = (Self { child, address }, Instant::now());
        while tokio::net::TcpStream::connect(address).await.is_err() {
            ensure!(
                server.child.try_wait()?.is_none() && began.elapsed() < START_TIMEOUT,
                "{name} did not start"
            );
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(server)
    }

    pub fn signal(&self, signal: Signal) {
        let _ = rustix::process::kill_process(Pid::from_child(&self.child), signal);
    }

    /// User and system time of the process itself.
    pub fn cpu(&self) -> Duration {
        let stat = read(self.child.id(), "stat");
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let ticks: u64 =
            fields.skip(11).take(2).filter_map(|field| field.parse::<u64>().ok()).sum();
        Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32
    }

    /// Resident bytes, its binary's pages included.
    pub fn memory(&self) -> u64 {
        kilobytes(self.child.id(), "status", "VmRSS:") * 1024
    }

    /// The proportional set size of all that it has started.
    pub fn descendants_memory(&self) -> u64 {
        let (mut total, mut waiting) = (0, children(self.child.id()));
        while let Some(pid) = waiting.pop() {
            total += kilobytes(pid, "smaps_rollup", "Pss:") * 1024;
            waiting.extend(children(pid));
        }
        total
    }

    pub fn stop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            [Signal::CONT, Signal::TERM].into_iter().for_each(|signal| self.signal(signal));
            let _ = self.child.wait();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn read(pid: u32, file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

fn kilobytes(pid: u32, file: &str, label: &str) -> u64 {
    let text = read(pid, file);
    text.split_whitespace()
        .skip_while(|word| *word != label)
        .nth(1)
        .and_then(|amount| amount.parse().ok())
        .unwrap_or(0)
}

fn children(pid: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = threads
        .filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    lists.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

//! One sandbox's processes, as its own `/proc` lists them. Nothing outside it can be named here.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{Dir, Mode, OFlags, openat};
use rustix::process::{Signal, pidfd_send_signal};

const AGENT: i32 = 1;
/// How much of a command line is read.
const MAX_COMMAND_LINE: u64 = 4096;

pub(crate) struct Procfs(OwnedFd);

#[derive(Debug, PartialEq)]
pub(crate) struct Entry {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub state: char,
    /// CPU time, with that of the children it has waited for.
    pub ticks: u64,
    pub resident_bytes: u64,
}

impl Procfs {
    pub fn new(root: OwnedFd) -> Self {
        Self(root)
    }

    pub fn open() -> io::Result<Self> {
        Ok(Self(File::open("/proc")?.into()))
    }

    /// Every process but the agent.
    pub fn list(&self) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for name in Dir::read_from(&self.0)? {
            let pid = name?.file_name().to_str().ok().and_then(|name| name.parse().ok());
            entries.extend(pid.filter(|pid| *pid != AGENT).and_then(|pid| self.entry(pid)));
        }
        Ok(entries)
    }

    fn entry(&self, pid: i32) -> Option<Entry> {
        parse_stat(pid, &self.read(pid, "stat")?).filter(|entry| entry.state != 'X')
    }

    /// The process's share of the memory that no file on disk backs.
    pub fn own_bytes(&self, pid: i32) -> Option<u64> {
        let rollup = self.read(pid, "smaps_rollup")?;
        let kilobytes = rollup.lines().find_map(|line| line.strip_prefix("Pss_Anon:"))?;
        Some(kilobytes.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
    }

    pub fn command_line(&self, pid: i32) -> Option<String> {
        Some(self.read(pid, "cmdline")?.trim_end_matches('\0').replace('\0', " "))
    }

    /// A process that has already gone needs no signal, so this cannot fail.
    pub fn signal(&self, pid: i32, signal: Signal) {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        if let Ok(process) = openat(&self.0, pid.to_string(), flags, Mode::empty()) {
            let _ = pidfd_send_signal(process, signal);
        }
    }

    fn read(&self, pid: i32, name: &str) -> Option<String> {
        let file = openat(&self.0, format!("{pid}/{name}"), OFlags::CLOEXEC, Mode::empty()).ok()?;
        let mut bytes = Vec::with_capacity(1024);
        File::from(file).take(MAX_COMMAND_LINE).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl AsFd for Procfs {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn parse_stat(pid: i32, text: &str) -> Option<Entry> {
    // A process names itself, brackets and spaces included, so the fields follow the last bracket.
    let fields: Vec<&str> = text.rsplit_once(") ")?.1.split(' ').collect();
    let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
    Some(Entry {
        pid,
        state: fields.first()?.chars().next()?,
        parent: fields.get(1)?.parse().ok()?,
        group: fields.get(2)?.parse().ok()?,
        ticks: (11..=14).map(number).sum::<Option<u64>>()?,
        resident_bytes: number(21)? * rustix::param::page_size() as u64,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_cannot_forge_its_figures_through_its_name() {
        let text = "7 (x) Z 1 1 (y) S 3 7 7 0 -1 0 0 0 0 0 10 20 30 40 20 0 1 0 5 4096 2 0\n";
        let entry = parse_stat(7, text).unwrap();
        assert_eq!((entry.state, entry.parent, entry.group, entry.ticks), ('S', 3, 7, 100));
    }
}

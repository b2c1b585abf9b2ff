//! The system calls that have no safe wrapper. Every caller is a process with a single thread.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use rustix::process::{Pid, Resource, Rlimit, setrlimit, setsid};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::error::checked;

/// Runs the rest of a forked process's life, and never lets it return into its parent's code.
pub fn finish(life: impl FnOnce() -> io::Result<()>) -> ! {
    let ended_well = matches!(catch_unwind(AssertUnwindSafe(life)), Ok(Ok(())));
    // SAFETY: `_exit` touches no memory.
    unsafe { libc::_exit((!ended_well).into()) }
}

/// Closes what the node's own parent left open.
pub fn close_inherited_files() -> io::Result<()> {
    // SAFETY: called before this process has opened anything, so nothing owns these descriptors.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }).map(drop)
}

/// Whether this is the child.
pub fn fork() -> io::Result<bool> {
    // SAFETY: there is no other thread, so no lock is held.
    Ok(checked(unsafe { libc::fork() })? == 0)
}

/// Forks into new namespaces. The parent gets the child's pid and pidfd.
pub fn fork_isolated() -> io::Result<Option<(i32, OwnedFd)>> {
    let flags = libc::CLONE_NEWUSER
        | libc::CLONE_NEWNS
        | libc::CLONE_NEWPID
        | libc::CLONE_NEWIPC
        | libc::CLONE_NEWUTS
        | libc::CLONE_PIDFD
        | libc::SIGCHLD;
    let mut pidfd: c_int = -1;
    // SAFETY: with no new stack and no shared memory this is `fork`, and there is no other thread.
    // The kernel writes one `c_int` through the pointer.
    let pid = checked(unsafe {
        libc::syscall(
            libc::SYS_clone,
            flags as libc::c_ulong,
            0usize,
            &raw mut pidfd,
            0usize,
            0usize,
        )
    })?;
    // SAFETY: in the parent, the kernel has just opened `pidfd` and nothing else owns it.
    Ok((pid != 0).then(|| (pid as i32, unsafe { OwnedFd::from_raw_fd(pidfd) })))
}

/// The two namespaces that should be made from within the sandbox's cgroups.
pub fn unshare_network_and_cgroups() -> io::Result<()> {
    // SAFETY: only unsharing the file table is unsound, and that is not asked for.
    Ok(unsafe { unshare_unsafe(UnshareFlags::NEWNET | UnshareFlags::NEWCGROUP) }?)
}

pub fn bring_up_loopback(socket: impl AsFd) -> io::Result<()> {
    // SAFETY: zeroes are a valid `ifreq`, and the request reads exactly one.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as c_char, b'o' as c_char]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as i16;
        checked(libc::ioctl(socket.as_fd().as_raw_fd(), libc::SIOCSIFFLAGS as _, &request))?;
    }
    Ok(())
}

/// From now on the kernel reaps children, and `wait` returns only when none is left.
pub fn reap_automatically() {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// Blocks every signal that can be blocked, and returns a file that is readable when a child ends.
pub fn hear_only_of_children() -> io::Result<File> {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `set` is filled before each use, no handler is installed, and the new descriptor
    // has no other owner.
    unsafe {
        libc::sigfillset(set.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), null_mut());
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigaddset(set.as_mut_ptr(), libc::SIGCHLD);
        let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
        Ok(File::from_raw_fd(checked(libc::signalfd(-1, set.as_ptr(), flags))?))
    }
}

/// Undoes the signals that Rust's runtime, or whoever started the node, chose to ignore or handle.
pub fn reset_signals() {
    let default_action = [0u64; 4];
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: the kernel reads one `sigaction`, in which all zeroes mean the default. Unlike
        // libc's wrapper, this reaches the two signals that `posix_spawn` leaves ignored.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &default_action, 0usize, 8usize) };
    }
}

/// Kills every process in the PID namespace but the caller, with none forking in between.
pub fn kill_all_others() {
    assert!(rustix::process::getpid().is_init(), "only a sandbox's first process may do this");
    // SAFETY: `kill` touches no memory. It fails only when there is nothing to kill.
    unsafe { libc::kill(-1, libc::SIGKILL) };
}

/// All that a new process needs between its start and `execve`.
pub struct Launch<'a> {
    pub path: &'a CStr,
    pub argv: &'a [CString],
    pub env: &'a [CString],
    /// They become its descriptors from 0 up.
    pub files: &'a [BorrowedFd<'a>],
    pub max_processes: u64,
}

struct Handover<'a> {
    launch: &'a Launch<'a>,
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    files: Vec<OwnedFd>,
    error: Option<io::Error>,
}

/// Starts a process in a session of its own. This is `posix_spawn`, which costs far less than a
/// fork of a large binary, with the one step that it lacks: lowering a resource limit.
pub fn spawn(launch: &Launch<'_>) -> io::Result<Pid> {
    const STACK_WORDS: usize = 2048;
    let pointers = |strings: &[CString]| {
        strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
    };
    // Above their final numbers, so that moving one into place cannot close another.
    let lowest = launch.files.len() as i32;
    let files = launch.files.iter().map(|file| rustix::io::fcntl_dupfd_cloexec(file, lowest));
    let mut handover = Handover {
        launch,
        argv: pointers(launch.argv),
        env: pointers(launch.env),
        files: files.collect::<Result<_, _>>()?,
        error: None,
    };
    let mut stack = [MaybeUninit::<u128>::uninit(); STACK_WORDS];
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: this thread sleeps until the child has called `execve` or ended, so the child has
    // `handover` and the 32 KiB `stack` to itself, and both outlive its use of them.
    let pid = checked(unsafe {
        libc::clone(child, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut handover).cast())
    })?;
    handover.error.map_or_else(|| Ok(Pid::from_raw(pid).expect("a child has a pid")), Err)
}

extern "C" fn child(handover: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes a `Handover` that nothing else uses meanwhile.
    let handover = unsafe { &mut *handover.cast::<Handover<'_>>() };
    handover.error = execute(handover).err();
    127
}

fn execute(handover: &Handover<'_>) -> io::Result<()> {
    setsid()?;
    let limit = Some(handover.launch.max_processes);
    setrlimit(Resource::Nproc, Rlimit { current: limit, maximum: limit })?;
    let mut no_signals = MaybeUninit::uninit();
    // SAFETY: the child has its own file table and signal mask, and no signal has a handler.
    // `argv` and `env` are null-terminated arrays of live C strings.
    unsafe {
        for (number, file) in handover.files.iter().enumerate() {
            checked(libc::dup2(file.as_raw_fd(), number as c_int))?;
        }
        libc::sigemptyset(no_signals.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, no_signals.as_ptr(), null_mut());
        libc::execve(handover.launch.path.as_ptr(), handover.argv.as_ptr(), handover.env.as_ptr());
    }
    Err(io::Error::last_os_error())
}

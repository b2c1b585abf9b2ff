//! The threads that calls run on. Starting and ending one costs as much as a short call, so some
//! are kept.

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::sync::{Once, mpsc};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use wasmtime::Engine;

const NICENESS: i32 = 5;
const MAX_IDLE: usize = 32;

type Work = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Threads {
    idle: Mutex<Vec<Thread>>,
}

/// It ends once this has been dropped and its work is done.
pub(super) struct Thread {
    queue: mpsc::Sender<Work>,
    handle: JoinHandle<()>,
}

impl Threads {
    /// Starts `work` at once, at low priority.
    pub(super) fn start(&self, work: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
        let idle = self.idle.lock().pop();
        let thread = idle.map_or_else(Thread::new, Ok)?;
        thread.queue.send(Box::new(work)).map_err(|_| io::Error::other("its thread has ended"))?;
        Ok(thread)
    }

    /// For a thread whose work has ended, and has left it as it was.
    pub(super) fn keep(&self, thread: Thread) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE {
            idle.push(thread);
        }
    }
}

impl Thread {
    fn new() -> io::Result<Self> {
        let (queue, waiting) = mpsc::channel::<Work>();
        let serve = move || {
            lower_priority(NICENESS);
            Engine::tls_eager_initialize();
            waiting.into_iter().for_each(|work| work());
        };
        Ok(Self { queue, handle: thread::Builder::new().name("plugin".into()).spawn(serve)? })
    }

    /// Ends the system call that it is blocked in. Opening a named pipe that a sandbox left in the
    /// workspace would otherwise block it for good.
    #[allow(unsafe_code)]
    pub(super) fn interrupt(&self) {
        extern "C" fn ignore(_: libc::c_int) {}
        static HANDLED: Once = Once::new();
        // SAFETY: all zeroes is a valid `sigaction`, and a handler that does nothing is safe at any
        // point. Nothing else here uses SIGURG. With no SA_RESTART, the system call fails with EINTR.
        HANDLED.call_once(|| unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = ignore as extern "C" fn(libc::c_int) as usize;
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigaction(libc::SIGURG, &action, std::ptr::null_mut());
        });
        // SAFETY: while its handle is held, the thread is neither joined nor detached, so its id is
        // valid even if it has ended.
        unsafe { libc::pthread_kill(self.handle.as_pthread_t(), libc::SIGURG) };
    }
}

/// Of this thread alone, and of those that it starts. It cannot be raised again.
pub(super) fn lower_priority(niceness: i32) {
    // It fails only where the process is already nicer than that.
    rustix::process::setpriority_process(Some(rustix::thread::gettid()), niceness).ok();
}

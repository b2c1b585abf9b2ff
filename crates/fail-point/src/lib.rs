//! Lets a test crash a node at a named point. A release build has none of it.
//!
//! `TOLLGATE_FAIL_PLAN` names a file, which the test may write at any time: the points to pass, in
//! order, and then `kill` or `panic`. `after_tool ledger_committed panic` panics the ledger at the
//! first commit after a tool has run. The file is removed when the plan is carried out.
#![forbid(unsafe_code)]

#[cfg(not(debug_assertions))]
#[inline(always)]
pub fn fail_point(_name: &str) {}

#[cfg(debug_assertions)]
pub fn fail_point(name: &str) {
    use std::ffi::OsString;
    use std::fs;
    use std::sync::{LazyLock, Mutex};

    use rustix::process::{Signal, getpid, kill_process};

    static FILE: LazyLock<Option<Mutex<OsString>>> =
        LazyLock::new(|| std::env::var_os("TOLLGATE_FAIL_PLAN").map(Mutex::new));

    let Some(file) = FILE.as_ref().and_then(|file| file.lock().ok()) else { return };
    let plan = fs::read_to_string(&*file).unwrap_or_default();
    let Some((_, rest)) = plan.split_once(' ').filter(|(next, _)| *next == name) else { return };
    if rest.contains(' ') {
        return fs::write(&*file, rest).expect("the plan can be written");
    }
    fs::remove_file(&*file).expect("the plan can be removed");
    // Or the panic would poison it.
    drop(file);
    if rest == "kill" {
        kill_process(getpid(), Signal::KILL).expect("a process may kill itself");
    }
    panic!("the fail point {name} was reached");
}

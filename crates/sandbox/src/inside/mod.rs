//! The processes that are not the node. Each has one thread and no runtime, so each may fork.

mod agent;
mod confine;
mod job;
mod output;
mod root;
mod seccomp;
mod sys;
mod worker;
mod zygote;

use crate::protocol::ZYGOTE_NAME;

/// Call this first in `main`, before any thread starts. In the process that forks a node's
/// sandboxes it never returns; in any other it does nothing.
pub fn enter_if_reexecuted() {
    if std::env::args_os().next().is_some_and(|name| name == ZYGOTE_NAME) {
        sys::finish(zygote::run);
    }
}

/// Does the same for a test binary, whose `main` belongs to the harness.
#[macro_export]
macro_rules! enter_before_main {
    () => {
        #[allow(unsafe_code)]
        #[used]
        #[unsafe(link_section = ".init_array")]
        static ENTER_SANDBOX: extern "C" fn() = {
            extern "C" fn enter() {
                $crate::enter_if_reexecuted();
            }
            enter
        };
    };
}

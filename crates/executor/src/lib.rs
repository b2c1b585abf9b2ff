//! The executor role: it runs each dispatched call once, meters it and settles its hold.
//!
//! ```text
//! executor        calls with no session
//! └─ session      one per live workspace: its sandbox, and its calls with no run
//!    └─ run       its calls, which it ends when it is superseded
//! ```
#![forbid(unsafe_code)]

mod call;
mod chores;
mod files;
mod meter;
mod session;
mod tools;
mod worker;

pub use session::InCluster;
pub use tools::Toolkit;
pub use worker::{Parts, SandboxLimits, Worker};

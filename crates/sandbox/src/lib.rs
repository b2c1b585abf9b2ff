//! Linux sandboxes and their workspaces.
//!
//! ```text
//! node ─ zygote ─ agent ─ worker ─ command
//!                 └──── one sandbox ─────┘
//! ```
//!
//! The zygote is this binary, re-executed once. It forks an agent, the first process of a new set
//! of namespaces, for each sandbox. The agent forks a worker for each concurrent call. All three
//! are in `inside`, and the rest of the crate is the node's side, which trusts none of their words
//! once a command has run.

mod command;
mod error;
pub mod files;
mod inside;
mod launcher;
mod limits;
mod live;
mod mounts;
mod node;
mod pool;
mod process;
mod procfs;
mod protocol;
mod report;
mod sandbox;
mod scope;
mod spec;
mod wire;
mod worker;
mod workspace;

pub use command::{Ending, Exit, Output};
pub use error::{Error, Result};
pub use inside::enter_if_reexecuted;
pub use limits::Limit;
pub use node::Sandboxes;
pub use process::{Process, Program};
pub use report::{Enforcement, Report, Unavailable};
pub use sandbox::{Loopback, Running, Sandbox, Status};
pub use spec::{Config, HOME, Mount, OUTPUTS, PROXY_PORT, SCRATCH, SKILLS, Spec, UPLOADS};
pub use workspace::{Area, NewFile, Workspace};

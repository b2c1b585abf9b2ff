//! The built-in tools that run in a sandbox: the `computer`, `file` and `sandbox` capabilities.
//! Each tool is the type of its arguments, and its doc comments are what the model reads.
#![forbid(unsafe_code)]

mod bash;
mod edit;
mod exec;
mod file;
mod lifecycle;
mod registry;
mod snapshot;
mod transcript;
mod view;

use std::sync::Arc;
use std::time::Duration;

pub use registry::{run, tools};

/// Makes a download link for a path relative to the workspace's outputs.
pub type Share = Arc<dyn Fn(&str) -> String + Send + Sync>;

/// Gives the reasons for which the sandbox's proxy has refused hosts since it was last asked.
pub type Refusals = Arc<dyn Fn() -> Vec<String> + Send + Sync>;

#[derive(Clone)]
pub struct Settings {
    /// For a command that names no timeout of its own.
    pub command_timeout: Duration,
    /// Without it, `file_share` reports that it has no links to give.
    pub share: Option<Share>,
    /// Asked after each command. What it gives is added to the output of one that failed, since
    /// most programs do not show why a proxy refused them.
    pub network_refusals: Option<Refusals>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { command_timeout: Duration::from_secs(120), share: None, network_refusals: None }
    }
}

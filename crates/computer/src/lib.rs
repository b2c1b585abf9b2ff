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

#[derive(Clone)]
pub struct Settings {
    /// For a command that names no timeout of its own.
    pub command_timeout: Duration,
    /// Without it, `file_share` reports that it has no links to give.
    pub share: Option<Share>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { command_timeout: Duration::from_secs(120), share: None }
    }
}

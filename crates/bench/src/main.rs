//! Measures Tollgate beside its peers, on loopback, and checks every reply. `scripts/bench` runs it.
#![forbid(unsafe_code)]

mod client;
mod load;
mod node;
mod offer;
mod peers;
mod process;
mod report;
mod scenarios;
mod upstream;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};

use crate::scenarios::Scenario;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
pub struct Options {
    /// What to measure [default: all but `endurance`]
    scenarios: Vec<Scenario>,
    /// The tollgate binary
    #[arg(long)]
    binary: PathBuf,
    /// The mcp-proxy binary
    #[arg(long, default_value = "mcp-proxy")]
    mcp_proxy: PathBuf,
    /// How long a load's turn lasts; those of `pressure` are 2 to 10 times this
    #[arg(long, default_value_t = 0.5)]
    seconds: f64,
    /// How many calls `endurance` makes
    #[arg(long, default_value_t = 10_000_000)]
    calls: u64,
}

impl Options {
    pub fn turn(&self) -> Duration {
        Duration::from_secs_f64(self.seconds)
    }
}

/// One thread, so that the load takes as little as it can from what it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<ExitCode> {
    process::allow_many_connections()?;
    if let Ok(address) = std::env::var(upstream::SERVE_AT) {
        return upstream::serve(&address).await;
    }
    let mut options = Options::parse();
    if options.scenarios.is_empty() {
        options.scenarios.extend(
            Scenario::value_variants().iter().filter(|scenario| **scenario != Scenario::Endurance),
        );
    }
    let mut ended = ExitCode::SUCCESS;
    for scenario in &options.scenarios {
        report::heading(&format!("{scenario:?}"));
        if let Err(error) = scenario.run(&options).await {
            eprintln!("error: {error:#}");
            ended = ExitCode::FAILURE;
        }
    }
    Ok(ended)
}

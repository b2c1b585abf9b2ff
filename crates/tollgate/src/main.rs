//! The `tollgate` command.
#![forbid(unsafe_code)]

mod backup;
mod config_file;
mod data_dir;
mod deployment;
mod doctor;
mod membership;
mod migrate;
mod node;
mod ports;
mod serve;
mod settings;
mod tls;
mod toolkit;
mod welcome;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::settings::Settings;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A tool-execution cluster for AI agents: every MCP call is checked, isolated and billed.
#[derive(Parser)]
#[command(name = "tollgate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node
    Serve(Box<Settings>),
    /// Say what a node with these settings could run on this machine, and how to get the rest
    Doctor(Box<Settings>),
    #[command(flatten)]
    Client(Box<tollgate_cli::Command>),
    /// Save a running node's store, workspaces and secrets in one file
    Backup(tollgate_cli::Remote<tollgate_cli::Download>),
    /// Make a data folder from a backup
    Restore(backup::Restore),
    /// Copy a stopped single node, with its workspaces, into a new cluster
    Migrate(migrate::Migrate),
}

fn main() -> ExitCode {
    // A sandbox's first process is this same binary, and must stay single-threaded.
    tollgate_sandbox::enter_if_reexecuted();
    run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> anyhow::Result<ExitCode> {
    let cli = Cli::from_arg_matches(&config_file::apply(Cli::command())?.get_matches())?;
    let runtime = tokio::runtime::Runtime::new()?;
    let ended = runtime.block_on(async {
        match cli.command {
            Command::Serve(settings) => serve::run(*settings).await,
            Command::Doctor(settings) => doctor::run(*settings).await,
            Command::Client(command) => tollgate_cli::run(*command, Cli::command()).await,
            Command::Backup(remote) => Ok(tollgate_cli::conclude(backup::backup(remote).await)),
            Command::Migrate(wish) => Ok(tollgate_cli::conclude(migrate::run(wish).await)),
            Command::Restore(from) => Ok(tollgate_cli::conclude(backup::restore(from).await)),
        }
    });
    // A plugin's compilation cannot be interrupted, and need not be waited for.
    runtime.shutdown_background();
    ended
}

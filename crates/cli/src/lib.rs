//! The commands that manage a running deployment. All but `import-chat`, which acts as a
//! caller, reach it through its admin API alone.
#![forbid(unsafe_code)]

mod api;
mod apply;
mod call;
mod chat_files;
mod connect;
mod download;
mod import;
mod input;
mod locate;
mod manage;
pub mod output;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use clap_complete::Shell;

use api::{Api, ApiError};
pub use download::Download;
pub use locate::{ADMIN_TOKEN_FILE, ADMIN_URL_FILE, default_data_dir};
use manage::{fleet, keys, money, records, settings, uploads};
use output::{Interrupted, Output};

/// The node could not be reached, or cannot answer now. Trying again may help.
const UNAVAILABLE: u8 = 3;
/// As a shell reports an interrupt.
const INTERRUPTED: u8 = 130;

#[derive(Subcommand)]
pub enum Command {
    /// Mint a key, and print a client's configuration for it
    Connect(Remote<connect::Connect>),
    /// Print a link that signs in to the console
    Console(Remote<connect::Console>),
    /// Call a tool, or list a gateway's tools
    Call(Remote<call::Call>),
    /// Make the deployment match a YAML, TOML or JSON file
    Apply(Remote<apply::Apply>),
    /// Turn the servers in an MCP client's configuration into connectors
    Import(Remote<import::Import>),
    /// Copy chats' existing uploads and outputs into their workspaces
    ImportChat(chat_files::ImportChat),
    /// Tenants, with their balances and limits
    Accounts(Remote<settings::Accounts>),
    /// Add credits to an account
    Credits(Remote<money::Credits>),
    /// An account's MCP endpoints
    Gateways(Remote<settings::Gateways>),
    /// Settings that many gateways follow
    Plans(Remote<settings::Plans>),
    /// The keys that callers use
    Keys(Remote<keys::Keys>),
    /// Outside MCP servers and REST APIs
    Connectors(Remote<settings::Connectors>),
    /// WebAssembly components, and their versions
    Plugins(Remote<uploads::Plugins>),
    /// An account's own skills
    Skills(Remote<uploads::Skills>),
    /// Admin tokens that are limited to one account
    Tokens(Remote<keys::Tokens>),
    /// Where to send word of a low balance or a cap reached
    Webhooks(Remote<settings::Webhooks>),
    /// Show an account's calls, or follow them
    Calls(Remote<records::Calls>),
    /// Show what an account used, by day, gateway, caller and tool
    Usage(Remote<records::Usage>),
    /// Give back what a call cost
    Refund(Remote<money::Refund>),
    /// Check the books, or read their entries
    Ledger(Remote<money::Ledger>),
    /// Live workspaces
    Sessions(Remote<fleet::Sessions>),
    /// The deployment's processes
    Nodes(Remote<fleet::Nodes>),
    /// Show who changed what
    Audit(Remote<records::Audit>),
    /// Print a shell's completion script
    Completions { shell: Shell },
}

/// A command, with the options that all clients of the admin API share.
#[derive(Args)]
pub struct Remote<T: Args> {
    #[command(flatten)]
    command: T,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    location: locate::Location,
}

impl<T: Args> Remote<T> {
    async fn run<R>(self, run: impl AsyncFnOnce(T, &Api, Output) -> Result<R>) -> Result<R> {
        let api = Api::new(self.location.find()?)?;
        run(self.command, &api, Output { json: self.json }).await
    }
}

/// Runs `command`, and reports its failure. `root` is the whole program's, for completions.
pub async fn run(command: Command, root: clap::Command) -> Result<ExitCode> {
    Ok(conclude(dispatch(command, root).await))
}

/// Prints a command's error, and gives the exit code of its kind.
pub fn conclude(outcome: Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    output::note(format_args!("error: {error:#}"));
    match error.downcast_ref::<ApiError>() {
        Some(error) if error.is_passing() => UNAVAILABLE.into(),
        _ if error.is::<Interrupted>() => INTERRUPTED.into(),
        _ => ExitCode::FAILURE,
    }
}

async fn dispatch(command: Command, mut root: clap::Command) -> Result<()> {
    match command {
        Command::Connect(remote) => remote.run(connect::Connect::run).await,
        Command::Console(remote) => remote.run(connect::Console::run).await,
        Command::Call(remote) => remote.run(call::Call::run).await,
        Command::Apply(remote) => remote.run(apply::Apply::run).await,
        Command::Import(remote) => remote.run(import::Import::run).await,
        Command::ImportChat(import) => import.run().await,
        Command::Accounts(remote) => remote.run(settings::Accounts::run).await,
        Command::Credits(remote) => remote.run(money::Credits::run).await,
        Command::Gateways(remote) => remote.run(settings::Gateways::run).await,
        Command::Plans(remote) => remote.run(settings::Plans::run).await,
        Command::Keys(remote) => remote.run(keys::Keys::run).await,
        Command::Connectors(remote) => remote.run(settings::Connectors::run).await,
        Command::Plugins(remote) => remote.run(uploads::Plugins::run).await,
        Command::Skills(remote) => remote.run(uploads::Skills::run).await,
        Command::Tokens(remote) => remote.run(keys::Tokens::run).await,
        Command::Webhooks(remote) => remote.run(settings::Webhooks::run).await,
        Command::Calls(remote) => remote.run(records::Calls::run).await,
        Command::Usage(remote) => remote.run(records::Usage::run).await,
        Command::Refund(remote) => remote.run(money::Refund::run).await,
        Command::Ledger(remote) => remote.run(money::Ledger::run).await,
        Command::Sessions(remote) => remote.run(fleet::Sessions::run).await,
        Command::Nodes(remote) => remote.run(fleet::Nodes::run).await,
        Command::Audit(remote) => remote.run(records::Audit::run).await,
        Command::Completions { shell } => {
            // The generator panics if its writer fails, as a closed pipe would make it.
            let (name, mut script) = (root.get_name().to_owned(), Vec::new());
            clap_complete::generate(shell, &mut root, name, &mut script);
            output::write(&String::from_utf8_lossy(&script)).map(drop)
        }
    }
}

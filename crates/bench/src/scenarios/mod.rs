//! What is measured, and the target of each figure.

mod admin;
mod cluster;
mod files;
mod plugin;
mod pressure;
mod proxy;
mod retries;
mod sandbox;
mod scale;
mod wide;

use crate::Options;

/// The connections of a load that is meant to fill the machine.
const BUSY: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Scenario {
    /// Start-up, and `bash_tool` beside bash and bubblewrap
    Sandbox,
    /// A proxied call beside nginx and mcp-proxy
    Proxy,
    /// Results from 1 kB to 10 MB, search over 10,000 tools, and tracing
    Connector,
    Plugin,
    /// Supersession, and a million idempotency keys
    Retries,
    /// The file tools, and transfers beside nginx
    Files,
    /// 10,000 accounts
    Accounts,
    /// Open streams, a flood and an overload
    Pressure,
    Cluster,
    /// Each tool, admin request and command, at a usual size and at ten times that
    Wide,
    /// 10 million calls over 10,000 accounts, then the admin API and a restart
    Endurance,
}

impl Scenario {
    pub async fn run(self, options: &Options) -> anyhow::Result<()> {
        match self {
            Self::Sandbox => sandbox::run(options).await,
            Self::Proxy => proxy::beside_peers(options).await,
            Self::Connector => proxy::sizes_search_and_tracing(options).await,
            Self::Plugin => plugin::run(options).await,
            Self::Retries => retries::run(options).await,
            Self::Files => files::run(options).await,
            Self::Accounts => scale::accounts(options).await,
            Self::Pressure => pressure::run(options).await,
            Self::Cluster => cluster::run(options).await,
            Self::Wide => wide::run(options).await,
            Self::Endurance => scale::endurance(options).await,
        }
    }
}

//! `tollgate serve`: runs a node until it is told to stop, or cannot go on.

use std::process::ExitCode;

use anyhow::anyhow;
use futures::FutureExt;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::data_dir::{self, DataDir};
use crate::node::Node;
use crate::settings::{Settings, variable};
use crate::welcome;

pub async fn run(settings: Settings) -> anyhow::Result<ExitCode> {
    let mut signals = Signals([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]);
    let data_dir = DataDir::open(data_dir::locate(settings.data_dir.clone())?)?;
    let id = match &settings.node_id {
        Some(id) => id.clone(),
        None => {
            data_dir.kept("node-id", || format!("node-{:08x}", rand::random::<u32>()))?.parse()?
        }
    };
    let _telemetry = tollgate_telemetry::init(settings.log_format, &settings.log, id.as_str())?;
    let node = Node::start(&settings, data_dir, id).await?;

    // Only a key that has just been made is printed: later starts may go to a shared log.
    let given = variable("MCP_API_KEY")?.map(|_| "$MCP_API_KEY");
    welcome::print(&node, node.first_key.as_deref().or(given));

    tokio::select! {
        () = signals.next() => {}
        () = node.drain_asked.cancelled() => {}
        error = node.store.failed() => return Err(anyhow!(error).context("the ledger cannot be written, so the node stops")),
        error = node.root.failed() => return Err(error.into()),
    }
    tracing::info!("shutting down");
    // A second signal stops the calls that are still running.
    let hurry = signals.next().shared();
    let patience = |time| tokio::time::timeout(time, hurry.clone()).map(drop);
    node.drain(patience(settings.cluster.drain_delay)).await;
    node.shutdown(patience(settings.shutdown_timeout)).await;
    Ok(ExitCode::SUCCESS)
}

struct Signals([Signal; 2]);

impl Signals {
    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

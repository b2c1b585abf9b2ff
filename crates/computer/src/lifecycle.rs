//! The tools that act on a sandbox as a whole.

use std::io;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tollgate_sandbox::{Error, Result};
use tollgate_tool::Reply;

use crate::registry::{BuiltIn, Context};
use crate::snapshot::Snapshots;

/// See your sandbox's limits, its running processes, its disk use and its snapshots.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Status {}

impl BuiltIn for Status {
    const READ_ONLY: bool = true;

    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let (status, spec) = (context.sandbox.status().await?, context.sandbox.spec());
        Ok(Reply::structured(&json!({
            "limits": {
                "memory_mb": spec.memory_mb,
                "cpus": spec.cpus,
                "processes": spec.processes,
                "disk_mb": spec.disk_mb,
            },
            "processes": status.processes,
            "disk_bytes": status.disk_bytes,
            "snapshots": with_snapshots(context, |snapshots| snapshots.list()).await?,
        })))
    }
}

/// Start afresh: end every process in your sandbox, and empty /tmp. Other files stay, unless you
/// set erase_files.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Reset {
    /// Also delete everything in /home/assistant and /mnt/user-data/outputs. Uploads and snapshots stay.
    erase_files: Option<bool>,
}

impl BuiltIn for Reset {
    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let erase = self.erase_files == Some(true);
        if erase {
            context.sandbox.whole().kill_all().await;
            with_snapshots(context, |snapshots| snapshots.erase_files()).await?;
        }
        context.sandbox.stop().await;
        let files = if erase { "were erased" } else { "are kept" };
        Ok(Reply::text(&format!("The sandbox was reset, and its files {files}")))
    }
}

/// Save the files in /home/assistant and /mnt/user-data/outputs, so that sandbox_restore can bring
/// them back. Only what changed since the last snapshot is copied. A workspace keeps up to 10, and
/// they count against its disk limit.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Snapshot {
    /// Replaces a snapshot of that name. One is made up when left out.
    #[schemars(pattern(r"^[A-Za-z0-9_-][A-Za-z0-9._-]{0,63}$"))]
    name: Option<String>,
    /// Delete the named snapshot instead of making one.
    delete: Option<bool>,
}

impl BuiltIn for Snapshot {
    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let result = with_snapshots(context, move |snapshots| match (self.delete, self.name) {
            (Some(true), Some(name)) => snapshots.delete(&name).map(|()| json!({"deleted": name})),
            (Some(true), None) => Err(io::Error::other("Name the snapshot to delete")),
            (_, name) => snapshots.take(name).map(|taken| json!(taken)),
        });
        Ok(Reply::structured(&result.await?))
    }
}

/// Put /home/assistant and /mnt/user-data/outputs back as they were in a snapshot. Files made since
/// are deleted, and running processes are ended.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Restore {
    /// The newest snapshot when left out.
    name: Option<String>,
}

impl BuiltIn for Restore {
    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let name = with_snapshots(context, |snapshots| snapshots.choose(self.name)).await?;
        context.sandbox.whole().kill_all().await;
        let done = format!("Restored snapshot {name}");
        with_snapshots(context, move |snapshots| snapshots.restore(&name)).await?;
        Ok(Reply::text(&done))
    }
}

async fn with_snapshots<T: Send + 'static>(
    context: &Context<'_>,
    work: impl FnOnce(&Snapshots) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let (workspace, stop) =
        (context.sandbox.workspace().ok_or(Error::Dead)?, context.call.stop.clone());
    let done = tokio::task::spawn_blocking(move || work(&Snapshots::open(workspace, stop)?)).await;
    done.map_err(io::Error::other)?.map_err(|error| match context.call.stop.is_cancelled() {
        true => Error::Stopped,
        false => Error::Refused(error.to_string()),
    })
}

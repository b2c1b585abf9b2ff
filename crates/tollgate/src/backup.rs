//! `tollgate backup` and `tollgate restore`.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;
use tollgate_backup::{Source, Summary};
use tollgate_cli::output::{self, Output};
use tollgate_cli::{ADMIN_TOKEN_FILE, Download, Remote};
use tollgate_executor::Toolkit;
use tollgate_store::Store;

use crate::data_dir::{self, DataDir, SECRET_KEY_FILE};

/// What a node's backups are taken from.
pub fn source(store: &Store, toolkit: &Toolkit, data_dir: &DataDir) -> Source {
    Source {
        store: store.clone(),
        sandboxes: toolkit.sandboxes.clone(),
        data_dir: data_dir.path().into(),
        secret_files: &[SECRET_KEY_FILE, ADMIN_TOKEN_FILE],
    }
}

pub async fn backup(remote: Remote<Download>) -> Result<()> {
    let check = |file: &File| {
        let bar = output::bar("Checking", "{bytes}");
        Ok(tollgate_backup::inspect(bar.wrap_read(file))?)
    };
    let (summary, out) = remote.save(check).await?;
    report("Saved", &summary, out)
}

#[derive(clap::Args)]
pub struct Restore {
    /// What `tollgate backup` wrote
    file: PathBuf,
    /// The data folder to make, which must be empty or absent
    #[arg(long, env = "TOLLGATE_DATA_DIR", value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

pub async fn restore(Restore { file, data_dir, json }: Restore) -> Result<()> {
    let failed = format!("cannot restore {}", file.display());
    let archive = File::open(&file).context(failed.clone())?;
    let data_dir = data_dir::locate(data_dir)?;
    let restoring = tokio::task::spawn_blocking(move || {
        let bar = output::bar("Checking, then restoring", "{bytes}");
        tollgate_backup::restore(bar.wrap_read(archive), &data_dir)
    });
    report("Restored", &restoring.await?.context(failed)?, Output { json })
}

fn report(done: &str, summary: &Summary, out: Output) -> Result<()> {
    let Summary { taken_at, workspaces, files, omitted, omissions, secrets } = summary;
    if *omitted > 0 {
        output::note(format_args!("warning: files or folders left out: {omitted}"));
        omissions.iter().for_each(|omission| output::note(output::cell(&json!(omission))));
    }
    output::note(match secrets.iter().any(|name| name == SECRET_KEY_FILE) {
        true => "The backup holds the secret key that the node made. Keep it private.",
        false => {
            "The backup lacks the secret key. A restored node needs the same TOLLGATE_SECRET_KEY."
        }
    });
    let contents = format!("the store as of {taken_at}; workspaces: {workspaces}, files: {files}");
    out.done(&json!(summary), format_args!("{done} {contents}"))
}

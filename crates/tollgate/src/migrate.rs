//! `tollgate migrate`: copies a stopped single node into a cluster's empty database.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tollgate_cli::output::{self, Output};
use tollgate_sandbox::{Config, Sandboxes};
use tollgate_saves::Saves;
use tollgate_store::Store;
use url::Url;

use crate::data_dir::{self, DataDir, SECRET_KEY_FILE};
use crate::membership::open_bucket;

#[derive(clap::Args)]
pub struct Migrate {
    /// The single node's data folder. The node must be stopped [default: tollgate in your data folder]
    #[arg(long, env = "TOLLGATE_DATA_DIR", value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// The cluster's PostgreSQL database, on which no node has run yet
    #[arg(long, env = "TOLLGATE_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    database_url: String,
    /// The cluster's object store, which gets the workspaces
    #[arg(long, env = "TOLLGATE_OBJECT_STORE", value_name = "URL")]
    object_store: Option<Url>,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

pub async fn run(Migrate { data_dir, database_url, object_store, json }: Migrate) -> Result<()> {
    let path = data_dir::locate(data_dir)?;
    ensure!(
        data_dir::store_in(&path).exists(),
        "{} is not a single node's data folder",
        path.display()
    );
    let data_dir = DataDir::open(path)?;
    let to = Store::connect(&database_url).await.context("cannot use --database-url")?;
    let bucket = open_bucket(object_store.as_ref()).await?;
    let folder = data_dir::store_in(data_dir.path());
    let from = tokio::task::spawn_blocking(move || Store::open(&folder)).await??;

    // The workspaces' heads go through the node's own store, so that the database gets everything
    // in one copy, which it refuses to open until that is whole.
    let saves = Saves::new(from.documents(), bucket, &"migration".parse()?);
    saves.forget_all().await?;
    let copied = async {
        let workspaces = save_workspaces(&data_dir, &saves, object_store.is_some()).await?;
        let _bar = output::bar("Copying the store", "");
        from.copy_to(&to).await.context("cannot copy the store")?;
        tollgate_ledger::fold_imported(&*to.journal()).await?;
        anyhow::Ok(workspaces)
    };
    let copied = copied.await;
    saves.forget_all().await?;
    from.close().await;
    let workspaces = copied?;

    let kept = data_dir.path().join(SECRET_KEY_FILE);
    let whence =
        if kept.exists() { format!(", which is in {}", kept.display()) } else { String::new() };
    output::note(format_args!(
        "Start the cluster with the node's TOLLGATE_SECRET_KEY{whence}, and with new data folders. Do not start the single node again: it would spend the same credits."
    ));
    Output { json }.done(
        &json!({"workspaces": workspaces}),
        format_args!("Migrated the store; workspaces: {workspaces}"),
    )
}

async fn save_workspaces(data_dir: &DataDir, saves: &Saves, has_bucket: bool) -> Result<usize> {
    if !Sandboxes::has_workspaces(data_dir.path()) {
        return Ok(0);
    }
    let sandboxes = Sandboxes::start(Config::new(data_dir.path()))
        .await
        .context("cannot open the workspaces")?;
    let saved = async {
        let all = sandboxes.workspaces().await?;
        ensure!(has_bucket || all.is_empty(), "the node has workspaces, which need --object-store");
        let bar = output::bar("Saving workspaces:", "{pos}");
        for id in bar.wrap_iter(all.iter()) {
            let failed = || format!("cannot save the workspace {}/{}", id.account, id.digest());
            let workspace = sandboxes
                .existing_workspace(id)
                .await
                .with_context(failed)?
                .with_context(failed)?;
            saves.import(id, workspace).await.with_context(failed)?;
        }
        Ok(all.len())
    };
    let saved = saved.await;
    sandboxes.shutdown().await;
    saved
}

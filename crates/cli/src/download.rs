//! Fetching a backup. The file appears only once it is whole and on disk.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use reqwest::Method;

use crate::Remote;
use crate::api::Api;
use crate::output::{self, Output};

#[derive(Args)]
pub struct Download {
    /// Where to write it, such as tollgate.tar.gz
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    replace: bool,
}

impl Remote<Download> {
    /// Keeps the archive if `check` accepts it, and gives what that found.
    pub async fn save<T>(self, check: impl FnOnce(&File) -> Result<T>) -> Result<(T, Output)> {
        self.run(async |download, api, out| Ok((download.save(api, check).await?, out))).await
    }
}

impl Download {
    async fn save<T>(self, api: &Api, check: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        let path = std::path::absolute(&self.file)?;
        let (name, folder) = (self.file.display(), path.parent().unwrap_or(Path::new("/")));
        ensure!(!path.exists() || path.is_file(), "{name} is not a file; name one");
        ensure!(self.replace || !path.exists(), "{name} exists; name another, or add --replace");
        let unwritable = || format!("cannot write in {}", folder.display());
        let interruption = output::interruption()?;
        // Its mode is 0600, which suits the secrets in it.
        let mut file = tempfile::NamedTempFile::new_in(folder).with_context(unwritable)?;
        let fetch = async {
            let (source, bar) = (api.at("backup"), output::bar("Backing up", "{bytes}"));
            let mut reply = source.send(Method::GET, |request| request).await?;
            while let Some(chunk) = reply.chunk().await.map_err(|cut| source.unanswered(cut))? {
                file.write_all(&chunk).with_context(unwritable)?;
                bar.inc(chunk.len() as u64);
            }
            anyhow::Ok(())
        };
        tokio::select! {
            fetched = fetch => fetched?,
            interrupted = interruption => return Err(interrupted.into()),
        }
        file.as_file().sync_all().with_context(unwritable)?;
        file.rewind()?;
        let found = check(file.as_file())?;
        file.persist(&path).with_context(unwritable)?;
        File::open(folder)?.sync_all()?;
        Ok(found)
    }
}

//! `tollgate import-chat`: copies chats' existing uploads and outputs into their workspaces.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use md5::{Digest, Md5};
use reqwest::header::RETRY_AFTER;
use reqwest::multipart::Form;
use reqwest::{Client, Method, Response, StatusCode};
use serde_json::{Value, json};
use url::Url;
use walkdir::WalkDir;

use crate::output::{self, Output};

const FOLDERS: [&str; 2] = ["uploads", "outputs"];
/// How often one request waits out the rate limit, or a node that is busy.
const MAX_ATTEMPTS: usize = 5;
const MAX_WAIT_SECONDS: u64 = 61;

#[derive(Args)]
pub struct ImportChat {
    /// Folders that are named after their chats, each holding `uploads`, `outputs` or both
    #[arg(required = true)]
    folders: Vec<PathBuf>,
    /// The chat's id, if there is one folder and that is not its name
    #[arg(long)]
    chat: Option<String>,
    /// The key that the chat front end uses: its subject owns the workspaces
    #[arg(long, env = "MCP_API_KEY", hide_env_values = true)]
    key: String,
    /// The address of the MCP port
    #[arg(long, default_value = "http://127.0.0.1:8081")]
    url: Url,
    /// Replace a file that the workspace has with other content. By default it is kept
    #[arg(long)]
    overwrite: bool,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Counts {
    copied: usize,
    unchanged: usize,
    skipped: usize,
}

impl ImportChat {
    pub async fn run(self) -> Result<()> {
        ensure!(self.chat.is_none() || self.folders.len() == 1, "--chat goes with one folder");
        for folder in &self.folders {
            let has_files = FOLDERS.iter().any(|name| folder.join(name).is_dir());
            ensure!(has_files, "{} has neither `uploads` nor `outputs` in it", folder.display());
        }
        let client = Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = client.connect_timeout(Duration::from_secs(10)).build()?;
        let mut counts = Counts::default();
        for folder in &self.folders {
            let folder = folder.canonicalize()?;
            let name = folder.file_name().and_then(|name| name.to_str());
            let chat = self.chat.as_deref().or(name).context("give the chat's id as --chat")?;
            for name in FOLDERS.into_iter().filter(|name| folder.join(name).exists()) {
                let work = self.copy(&client, ["api", name, chat], folder.join(name), &mut counts);
                output::waiting(&format!("Importing the {name} of {chat}"), work).await?;
            }
        }
        let Counts { copied, unchanged, skipped } = counts;
        let reply = json!({"copied": copied, "unchanged": unchanged, "skipped": skipped});
        let summary =
            format!("Copied {copied} files; {unchanged} were there already; skipped {skipped}.");
        Output { json: self.json }.done(&reply, summary)
    }

    async fn copy(
        &self,
        client: &Client,
        place: [&str; 3],
        root: PathBuf,
        counts: &mut Counts,
    ) -> Result<()> {
        let manifest = self.send(client, place, "manifest", None).await?;
        let there: HashMap<String, String> = manifest.json().await?;
        // A sandbox wrote these folders, and a link in them could lead anywhere on this machine.
        for entry in WalkDir::new(&root).follow_root_links(false).sort_by_file_name() {
            let entry = entry?;
            let (file, kind) = (entry.path(), entry.file_type());
            let obstacle = match file.strip_prefix(&root)?.to_str() {
                _ if kind.is_dir() => continue,
                _ if !kind.is_file() => "it is a link or a special file",
                None => "its name is not UTF-8",
                Some(path) if path.contains(|c: char| c.is_control() || c == '\\') => {
                    "its name has a backslash or a control character"
                }
                Some(path) => match there.get(path) {
                    Some(known) if *known == md5(file)? => {
                        counts.unchanged += 1;
                        continue;
                    }
                    Some(_) if !self.overwrite => {
                        "the workspace has another version (see --overwrite)"
                    }
                    _ => {
                        let sent = self.send(client, place, path, Some(file)).await;
                        sent.with_context(|| format!("{file:?} was not copied"))?;
                        counts.copied += 1;
                        continue;
                    }
                },
            };
            counts.skipped += 1;
            output::note(format_args!("Skipped {file:?}: {obstacle}."));
        }
        Ok(())
    }

    async fn send(
        &self,
        client: &Client,
        place: [&str; 3],
        path: &str,
        file: Option<&Path>,
    ) -> Result<Response> {
        let mut url = self.url.clone();
        url.set_path(self.url.path().trim_end_matches('/').trim_end_matches("/mcp"));
        (url.path_segments_mut()
            .map_err(|()| anyhow!("--url must be an http or https address"))?)
        .pop_if_empty()
        .extend(place)
        .extend(path.split('/'));
        let mut attempts = 0;
        loop {
            let request = match file {
                Some(file) => {
                    client.post(url.clone()).multipart(Form::new().file("file", file).await?)
                }
                None => client.request(Method::GET, url.clone()),
            };
            let response = request.bearer_auth(self.key.trim()).send().await;
            let response =
                response.with_context(|| format!("cannot reach {} (--url)", self.url))?;
            let status = response.status();
            let wait = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
            let wait = wait.and_then(|seconds| seconds.parse::<u64>().ok());
            attempts += 1;
            match wait {
                _ if status == StatusCode::OK => return Ok(response),
                Some(seconds) if attempts < MAX_ATTEMPTS => {
                    tokio::time::sleep(Duration::from_secs(seconds.min(MAX_WAIT_SECONDS))).await;
                }
                _ => {
                    let problem: Value = response.json().await.unwrap_or_default();
                    bail!(
                        "{} ({status})",
                        problem["detail"].as_str().unwrap_or("the request failed")
                    );
                }
            }
        }
    }
}

fn md5(path: &Path) -> Result<String> {
    let mut file = std::fs::File::open(path).with_context(|| format!("cannot read {path:?}"))?;
    let (mut md5, mut buffer) = (Md5::new(), vec![0; 64 << 10]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(md5.finalize())),
            length => md5.update(&buffer[..length]),
        }
    }
}

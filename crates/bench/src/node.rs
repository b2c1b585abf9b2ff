//! Tollgate at its default settings. Only the rate limit is raised.

use std::net::SocketAddr;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Options;
use crate::client::{Ask, Connection};
use crate::peers;
use crate::process::{Server, free_address};

pub struct Node {
    pub server: Server,
    pub admin: Ask,
    /// From the start of the process until `/ready`.
    pub start_up: Duration,
    command: Command,
    folder: TempDir,
}

/// What the nodes of one run share. It is new each time.
fn secret() -> &'static str {
    static SECRET: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| format!("{:032x}", rand::random::<u128>()));
    &SECRET
}

impl Node {
    pub async fn start(options: &Options) -> anyhow::Result<Self> {
        Self::start_with(options, &[]).await
    }

    pub async fn start_with(options: &Options, env: &[(&str, &str)]) -> anyhow::Result<Self> {
        let (folder, address, admin) = (tempfile::tempdir()?, free_address()?, free_address()?);
        let mut command = Command::new(&options.binary);
        command
            .args([
                "serve",
                "--listen",
                &address.to_string(),
                "--admin-listen",
                &admin.to_string(),
                "--data-dir",
            ])
            .arg(folder.path());
        command
            .envs([("TOLLGATE_ADMIN_TOKEN", secret()), ("TOLLGATE_SECRET_KEY", secret())])
            .envs(env.iter().copied());
        let (server, start_up) = launch(&mut command, address).await?;
        let admin = Ask::new(admin, "/").with("authorization", &format!("Bearer {}", secret()));
        Ok(Self { server, admin, start_up, command, folder })
    }

    pub async fn restart(&mut self) -> anyhow::Result<()> {
        self.server.stop();
        (self.server, self.start_up) = launch(&mut self.command, self.server.address).await?;
        Ok(())
    }

    /// The command line, as a client of this node.
    pub fn client(&self) -> Command {
        let mut client = Command::new(self.command.get_program());
        client.env("TOLLGATE_DATA_DIR", self.folder.path()).env("TOLLGATE_ADMIN_TOKEN", secret());
        client
    }

    /// The bytes that its store takes on disk.
    pub fn disk(&self) -> u64 {
        use walkdir::os::unix::MetadataExt;
        let files = walkdir::WalkDir::new(self.folder.path().join("store")).into_iter().flatten();
        files.filter_map(|file| file.metadata().ok()).map(|file| file.blocks() * 512).sum()
    }

    pub async fn put(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        self.admin.to(Method::PUT, path, body.to_string()).json().await
    }

    /// Makes an account with its gateway `main`, and gives the MCP endpoint with its key.
    pub async fn tenant(&self, account: &str, gateway: Value) -> anyhow::Result<Ask> {
        self.tenant_with(account, gateway, None).await
    }

    /// A tenant's proxied call to `upstream`.
    pub async fn proxied(&self, account: &str, upstream: SocketAddr) -> anyhow::Result<Ask> {
        let connector = json!({"kind": "mcp", "url": format!("http://{upstream}/mcp")});
        let endpoint =
            self.tenant_with(account, json!({"capabilities": ["up"]}), Some(connector)).await?;
        Ok(peers::echo(&endpoint, "up_echo"))
    }

    /// The same for the accounts `a0`, `a1` and so on.
    pub async fn many_proxied(
        &self,
        count: usize,
        upstream: SocketAddr,
    ) -> anyhow::Result<Vec<Ask>> {
        stream::iter(0..count)
            .map(async |number| self.proxied(&format!("a{number}"), upstream).await)
            .buffered(16)
            .try_collect()
            .await
    }

    async fn tenant_with(
        &self,
        account: &str,
        mut gateway: Value,
        connector: Option<Value>,
    ) -> anyhow::Result<Ask> {
        if gateway.get("rate_limit").is_none() {
            gateway["rate_limit"] = json!({"per_minute": 1_000_000_000});
        }
        let mut steps = vec![
            (Method::PUT, "", json!({})),
            (Method::POST, "/credits", json!({"amount": 1_000_000_000})),
        ];
        steps.extend(connector.map(|connector| (Method::PUT, "/connectors/up", connector)));
        steps.extend([
            (Method::PUT, "/gateways/main", gateway),
            (Method::POST, "/gateways/main/keys", json!({"subject": "bench"})),
        ]);
        let (mut connection, mut last) = (Connection::open(self.admin.address).await?, Value::Null);
        for (method, path, body) in steps {
            let ask =
                self.admin.to(method, &format!("/v1/accounts/{account}{path}"), body.to_string());
            last = serde_json::from_slice(connection.checked(ask).await?.body())?;
        }
        let key = last["key"].as_str().context("no key was made")?;
        Ok(Ask::new(self.server.address, "/mcp")
            .with("authorization", &format!("Bearer {key}"))
            .with("mcp-protocol-version", "2025-11-25"))
    }

    /// Checks that the account was charged for exactly `calls`.
    pub async fn check_spent(&self, account: &str, calls: u64) -> anyhow::Result<()> {
        let totals =
            self.admin.to(Method::GET, &format!("/v1/accounts/{account}"), "").json().await?;
        ensure!(
            totals["spent"] == calls && totals["held"] == 0,
            "{calls} calls were answered, but the ledger has {totals}"
        );
        Ok(())
    }
}

async fn launch(command: &mut Command, address: SocketAddr) -> anyhow::Result<(Server, Duration)> {
    let began = Instant::now();
    let server = Server::start(command, address).await?;
    while let Err(error) = Ask::new(address, "/ready").once().await {
        ensure!(began.elapsed() < Duration::from_secs(60), "the node is not ready: {error}");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok((server, began.elapsed()))
}

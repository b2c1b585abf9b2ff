//! What Tollgate is measured against, each at the settings that make it fastest.

use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::json;
use tempfile::TempDir;

use crate::Options;
use crate::client::Ask;
use crate::load::percentile;
use crate::process::{Server, free_address};
use crate::upstream::ECHOED;

pub struct Peer {
    pub server: Server,
    /// The proxied call.
    pub echo: Ask,
    pub folder: TempDir,
}

pub fn echo(endpoint: &Ask, tool: &str) -> Ask {
    endpoint.call(tool, json!({"text": "hello"}), ECHOED)
}

/// One worker, no log, and kept connections. It knows nothing of MCP or keys, so it is the floor.
/// It also serves and takes files in its folder under `/files/`, and the upstream's under `/theirs/`.
pub async fn nginx(upstream: SocketAddr) -> anyhow::Result<Peer> {
    let (folder, address) = (tempfile::tempdir()?, free_address()?);
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"))
        .concat();
    let config = format!(
        r#"daemon off; master_process off; pid nginx.pid; error_log stderr; events {{ worker_connections 4096; }}
        http {{
            access_log off; keepalive_requests 1000000000; sendfile on; types {{ text/html html; }} {scratch}
            upstream mcp {{ server {upstream}; keepalive 256; keepalive_requests 1000000000; }}
            server {{
                listen {address};
                location /files/ {{ alias ./; dav_methods PUT; client_max_body_size 0; client_body_buffer_size 256k; }}
                location /theirs/ {{ proxy_pass http://mcp/files/; proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k; }}
                location / {{ proxy_pass http://mcp; proxy_http_version 1.1; proxy_set_header Connection ""; }}
            }}
        }}"#
    );
    std::fs::write(folder.path().join("nginx.conf"), config)?;
    let server = Server::start(
        Command::new("nginx").arg("-p").arg(folder.path()).args([
            "-c",
            "nginx.conf",
            "-e",
            "stderr",
        ]),
        address,
    )
    .await?;
    Ok(Peer { server, echo: echo(&Ask::new(address, "/mcp"), "echo"), folder })
}

pub async fn mcp_proxy(options: &Options, upstream: SocketAddr) -> anyhow::Result<Peer> {
    let (folder, address) = (tempfile::tempdir()?, free_address()?);
    let key = format!("{:032x}", rand::random::<u128>());
    let config = format!(
        "[proxy]\nname = 'bench'\n[proxy.listen]\nhost = '127.0.0.1'\nport = {}\n\
         [[backends]]\nname = 'up'\ntransport = 'http'\nurl = 'http://{upstream}/mcp'\n\
         [auth]\ntype = 'bearer'\ntokens = ['{key}']\n[observability]\naudit = false\nlog_level = 'warn'\n",
        address.port()
    );
    std::fs::write(folder.path().join("proxy.toml"), config)?;
    let server =
        Server::start(Command::new(&options.mcp_proxy).current_dir(folder.path()), address).await?;
    let endpoint = Ask::new(address, "/").with("authorization", &format!("Bearer {key}"));
    Ok(Peer { server, echo: echo(&handshake(&endpoint).await?, "up/echo"), folder })
}

/// The endpoint, with the session that `initialize` gives.
pub async fn handshake(endpoint: &Ask) -> anyhow::Result<Ask> {
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}});
    let response = endpoint.rpc("initialize", hello, "serverInfo").once().await?;
    let session =
        response.headers().get("mcp-session-id").context("initialize gave no session")?.to_str()?;
    let endpoint =
        endpoint.with("mcp-session-id", session).with("mcp-protocol-version", "2025-11-25");
    Ask { expected: "", ..endpoint.clone() }
        .to(
            http::Method::POST,
            endpoint.path.path(),
            r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#,
        )
        .once()
        .await?;
    Ok(endpoint)
}

/// The median time to run `echo hi` in bash, after `wrapper`.
pub fn shell(wrapper: &[&str], count: usize) -> anyhow::Result<Duration> {
    script(wrapper, "echo hi", count)
}

/// The same for any script that prints `hi`.
pub fn script(wrapper: &[&str], script: &str, count: usize) -> anyhow::Result<Duration> {
    let argv = [wrapper, &["/bin/bash", "-c", script]].concat();
    median_of(count, || {
        let output = Command::new(argv[0])
            .args(&argv[1..])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .stdin(Stdio::null())
            .output();
        ensure!(
            output.with_context(|| format!("cannot run {}", argv[0]))?.stdout == b"hi\n",
            "{} gave a wrong answer",
            argv[0]
        );
        Ok(())
    })
}

/// The median time to append a record to a file and sync it.
pub fn sync() -> anyhow::Result<Duration> {
    synced_writes(tempfile::tempfile()?)
}

/// The same over bytes that are there already, which leaves the file's size as it is.
pub fn sync_in_place() -> anyhow::Result<Duration> {
    let file = tempfile::tempfile()?;
    file.write_all_at(&[0; 64 << 10], 0)?;
    file.sync_all()?;
    synced_writes(file)
}

fn synced_writes(mut file: File) -> anyhow::Result<Duration> {
    median_of(300, || Ok(file.write_all(&[0; 200]).and_then(|()| file.sync_data())?))
}

pub fn median_of(
    count: usize,
    mut work: impl FnMut() -> anyhow::Result<()>,
) -> anyhow::Result<Duration> {
    let timed = (0..count).map(|_| {
        let began = Instant::now();
        work().map(|()| began.elapsed())
    });
    Ok(percentile(&mut timed.collect::<anyhow::Result<Vec<_>>>()?, 50))
}

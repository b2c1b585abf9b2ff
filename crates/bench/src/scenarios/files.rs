//! The file tools, and files on their way in and out beside nginx.

use std::time::{Duration, Instant};

use http::Method;
use http_body_util::BodyExt;
use serde_json::json;

use crate::client::{Ask, Connection};
use crate::load::{Load, Until, latency, medians};
use crate::node::Node;
use crate::process::Server;
use crate::report::{self, mib};
use crate::{Options, peers, upstream};

const GOOD: &str = r#""isError":false"#;
const GIGABYTE: u64 = 1_000_000_000;

pub async fn run(options: &Options) -> anyhow::Result<()> {
    let node = Node::start_with(options, &[("TOLLGATE_EGRESS_ALLOW", "127.0.0.1")]).await?;
    let capabilities = ["computer", "file", "sandbox"];
    let gateway = json!({"capabilities": capabilities, "sandbox": {"network": ["127.0.0.1"]}});
    let endpoint = node.tenant("acme", gateway).await?;
    let call = |tool, arguments| endpoint.call(tool, arguments, GOOD);
    let (path, sync) = ("/home/assistant/notes.txt", peers::sync()?);
    let text = "a line of some forty characters, or so.\n".repeat(100) + "0\n";
    let beyond_syncs = |work: &str, took: Duration, syncs: u32| {
        report::within(
            &format!("`{work}` of 4 kB, beyond {syncs} of the ledger's syncs"),
            took.saturating_sub(sync * syncs),
            Duration::from_millis(1),
        );
    };
    beyond_syncs(
        "create_file",
        latency(&call("create_file", json!({"path": path, "file_text": text})), 300).await?,
        2,
    );
    beyond_syncs("view", latency(&call("view", json!({"path": path})), 300).await?, 1);
    beyond_syncs("file_read", latency(&call("file_read", json!({"path": path})), 300).await?, 1);
    let edit = |number| {
        call(
            "str_replace",
            json!({"path": path, "old_str": format!("\n{number}\n"), "new_str": format!("\n{}\n", number + 1)}),
        )
    };
    beyond_syncs("str_replace", Load::new(1, Until::Calls(300), &[]).run(edit).await?.p50, 2);

    let bash = async |command: &str| call("bash_tool", json!({"command": command})).once().await;
    bash("mkdir tree && cd tree && head -c 100M /dev/urandom | split -b 50k").await?;
    let snapshot = async |name| latency(&call("sandbox_snapshot", json!({"name": name})), 1).await;
    let first = snapshot("first").await?;
    bash("echo changed > tree/xaa").await?;
    report::ratio(
        "A second snapshot of 2,048 files with one changed, against the first",
        snapshot("second").await?,
        first,
        0.25,
    );

    let big = "/mnt/user-data/outputs/big.txt";
    bash(&format!("yes 'a line of some forty characters, or so.' | head -c {GIGABYTE} > {big}"))
        .await?;
    let memory = || node.server.memory() + node.server.descendants_memory();
    let before = memory();
    let took =
        latency(&call("view", json!({"path": big, "view_range": [24_000_000, 24_000_040]})), 1)
            .await?;
    report::figure(
        "Viewing 40 lines at the end of a 1 GB file",
        format!("{}, {:+.1} MiB", report::time(took), mib(memory()) - mib(before)),
    );

    let upstream = upstream::start().await?;
    let nginx = peers::nginx(upstream.address).await?;
    std::io::copy(
        &mut std::io::Read::take(std::io::repeat(b'x'), GIGABYTE),
        &mut std::fs::File::create(nginx.folder.path().join("big.txt"))?,
    )?;
    let theirs = download(nginx.echo.to(Method::GET, "/files/big.txt", "")).await?;
    let ours = download(endpoint.to(Method::GET, "/files/default/big.txt", "")).await?;
    report::ratio(
        &format!("Downloading it, in {:+.1} MiB, against nginx", mib(memory()) - mib(before)),
        ours,
        theirs,
        2.0,
    );

    let curl = |server: &Server, folder: &str| {
        let url = format!("http://{}/{folder}/big.txt", server.address);
        format!("[ $(curl -sSfo /dev/null -w %{{size_download}} {url}) = {GIGABYTE} ] && echo hi")
    };
    let ask = call("bash_tool", json!({"command": curl(&nginx.server, "files")}));
    let (proxied, relay) = (latency(&ask, 3).await?, peers::nginx(nginx.server.address).await?);
    report::ratio(
        "A sandbox's `curl` of it from nginx through the proxy, against through a second nginx",
        proxied,
        peers::script(&[], &curl(&relay.server, "theirs"), 3)?,
        2.0,
    );
    let direct = peers::script(&[], &curl(&nginx.server, "files"), 3)?;
    report::figure("That `curl` with no proxy", report::time(direct));

    let head = "--b\r\ncontent-disposition: form-data; name=file; filename=a\r\n\r\n";
    let form = [head.as_bytes(), &vec![b'x'; GIGABYTE as usize], b"\r\n--b--\r\n"].concat();
    let upload = endpoint.with("content-type", "multipart/form-data; boundary=b").to(
        Method::POST,
        "/api/uploads/default/big.txt",
        form,
    );
    // So that neither side is timed while the kernel writes out the files above.
    rustix::fs::sync();
    let took = latency(&upload, 3).await?;
    let put = Ask { expected: "", ..nginx.echo.to(Method::PUT, "/files/up", upload.body) };
    let [unsynced, synced] = medians(3, async |_| {
        let began = Instant::now();
        put.once().await?;
        let unsynced = began.elapsed();
        std::fs::File::open(nginx.folder.path().join("up"))?.sync_all()?;
        Ok([unsynced, began.elapsed()])
    })
    .await?;
    let grown = mib(memory()) - mib(before);
    report::ratio(
        &format!("Uploading it, in {grown:+.1} MiB, against a `PUT` to nginx and a sync"),
        took,
        synced,
        2.0,
    );
    report::figure("That `PUT` with no sync", report::time(unsynced));
    Ok(())
}

/// The best of three.
async fn download(ask: Ask) -> anyhow::Result<Duration> {
    let mut best = Duration::MAX;
    for _ in 0..3 {
        let (began, mut received) = (Instant::now(), 0);
        let mut connection = Connection::open(ask.address).await?;
        let mut body = connection.begin(ask.clone()).await?.into_body();
        while let Some(frame) = body.frame().await {
            received += frame?.data_ref().map_or(0, |data| data.len() as u64);
        }
        anyhow::ensure!(received == GIGABYTE, "{received} bytes of the file came");
        best = best.min(began.elapsed());
    }
    Ok(best)
}

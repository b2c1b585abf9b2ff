//! Every built-in tool that needs no outside service, the admin API and the command line, at a usual
//! size and at ten times that.

use anyhow::Context;
use serde_json::json;

use super::admin::{self, Times};
use crate::load::{Load, Until, latency};
use crate::node::Node;
use crate::{Options, peers, report, upstream};

const GOOD: &str = r#""isError":false"#;
const SCALES: [usize; 2] = [1, 10];
const LINE: &str = "a line of some forty characters, or so.\n";

pub async fn run(options: &Options) -> anyhow::Result<()> {
    let upstream = upstream::start().await?;
    let site = peers::nginx(upstream.address).await?;
    let mut columns = Vec::new();
    for scale in SCALES {
        let node = Node::start_with(options, &[("TOLLGATE_EGRESS_ALLOW", "127.0.0.1")]).await?;
        let page = format!("<p>{LINE}</p>").repeat(500 * scale);
        std::fs::write(site.folder.path().join("page.html"), page)?;
        let url = format!("http://{}/files/page.html", site.server.address);
        let mut times = tools(&node, scale, &url).await?;
        let asks = node.many_proxied(100 * scale, upstream.address).await?;
        Load::new(16, Until::Calls(10_000 * scale as u64), &[]).repeat(&asks[0]).await?;
        times.extend(admin::queries(&node).await?);
        let mcp = format!("http://{}/mcp", upstream.address);
        times.extend(admin::changes(&node, scale, &mcp).await?);
        times.extend(admin::command_line(&node)?);
        columns.push(times);
    }
    for ((work, usual), (_, large)) in columns[0].iter().zip(&columns[1]) {
        report::figure(work, format!("{}, {}", report::time(*usual), report::time(*large)));
    }
    Ok(())
}

/// On a file and a page of 20 kB, and a folder of 100 files, times `scale`.
async fn tools(node: &Node, scale: usize, url: &str) -> anyhow::Result<Times> {
    let capabilities = ["computer", "file", "sandbox", "web", "http", "browser"];
    let gateway = json!({"capabilities": capabilities, "sandbox": {"network": ["127.0.0.1"]}});
    let endpoint = node.tenant("tools", gateway).await?;
    let (text, path) = (LINE.repeat(500 * scale), "/mnt/user-data/outputs/notes.txt");
    let tree = format!("mkdir tree && seq {} | split -l 100 - tree/", 10_000 * scale);
    endpoint.call("bash_tool", json!({"command": tree}), GOOD).once().await?;
    let calls = [
        ("create_file", json!({"path": path, "file_text": text})),
        ("file_write", json!({"path": path, "content": text})),
        ("bash_tool", json!({"command": format!("cat {path}")})),
        ("sandbox_exec", json!({"argv": ["cat"], "stdin": text})),
        ("view", json!({"path": path})),
        ("file_read", json!({"path": path})),
        ("file_list", json!({"path": "/home/assistant/tree"})),
        ("file_search", json!({"pattern": "^9999$"})),
        ("file_share", json!({"path": path})),
        ("sandbox_status", json!({})),
        ("sandbox_snapshot", json!({"name": "one"})),
        ("sandbox_restore", json!({})),
        ("sandbox_reset", json!({})),
        ("http_request", json!({"url": url})),
        ("web_fetch", json!({"url": url})),
        ("browser_read", json!({"url": url})),
        ("browser_navigate", json!({"url": url})),
        ("browser_snapshot", json!({})),
        ("browser_screenshot", json!({})),
        ("browser_pdf", json!({})),
    ];
    let list = endpoint.rpc("tools/list", json!({}), "bash_tool");
    let mut times = vec![("`tools/list`".into(), latency(&list, 5).await?)];
    for (tool, arguments) in calls {
        let took = latency(&endpoint.call(tool, arguments, GOOD), 5).await.context(tool)?;
        times.push((format!("`{tool}`"), took));
    }
    Ok(times)
}

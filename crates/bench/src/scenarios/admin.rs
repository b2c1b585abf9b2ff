//! The admin API's queries and changes, and the command line, on a node that has an account `a0`.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use http::Method;
use serde_json::{Value, json};

use super::plugin::ADDER;
use crate::client::{Ask, Connection};
use crate::load::{latency, percentile};
use crate::node::Node;
use crate::peers::median_of;

pub type Times = Vec<(String, Duration)>;

/// Each query that names no more than an account, its gateway and its connector.
pub async fn queries(node: &Node) -> anyhow::Result<Times> {
    let get = |path: &str| -> Ask { node.admin.to(Method::GET, path, "") };
    let description: Value = get("/v1/openapi.json").json().await?;
    let mut times = Vec::new();
    for (pattern, operations) in description["paths"].as_object().context("no paths")? {
        let path = pattern
            .replace("{account}", "a0")
            .replace("{gateway}", "main")
            .replace("a0/connectors/{connector}", "a0/connectors/up");
        if operations.get("get").is_some() && !path.contains('{') {
            let took = latency(&get(&path), 5).await.context(path)?;
            times.push((format!("`GET {pattern}`"), took));
        }
    }
    Ok(times)
}

/// Makes, reads, changes and deletes one of each thing. A gateway has 10 prices and 10 rules, and
/// a skill 20 kB, times `scale`.
pub async fn changes(node: &Node, scale: usize, upstream: &str) -> anyhow::Result<Times> {
    let rule =
        |n| json!({"tool": format!("t{n}_*"), "when": format!("args.n > {n}"), "effect": "deny"});
    let price = |n| (format!("t{n}_*"), json!({"per_call": n}));
    let gateway = json!({
        "capabilities": ["up"],
        "prices": (0..10 * scale).map(price).collect::<Value>(),
        "autonomy": {"default": "allow", "rules": (0..10 * scale).map(rule).collect::<Value>()},
    });
    let connector = json!({"kind": "mcp", "url": upstream});
    let (plugin, skill) = (wat::parse_str(ADDER)?, skill(20_000 * scale)?);
    let mut round =
        Round { node, connection: Connection::open(node.admin.address).await?, times: Vec::new() };
    let (account, main) = ("/accounts/new", "/accounts/new/gateways/main");
    for _ in 0..5 {
        round.json(Method::PUT, account, json!({})).await?;
        round.json(Method::POST, &format!("{account}/credits"), json!({"amount": 100})).await?;
        let mut made = vec![account.to_string()];
        for (path, body) in [
            (format!("{account}/connectors/up"), &connector),
            (main.into(), &gateway),
            ("/connectors/shared".into(), &connector),
            ("/plans/plan".into(), &gateway),
            ("/webhooks/hook".into(), &json!({"url": upstream})),
        ] {
            round.json(Method::PUT, &path, body.clone()).await?;
            round.json(Method::PATCH, &path, json!({})).await?;
            made.push(path);
        }
        for (path, bytes) in [
            (format!("{account}/plugins/math"), &plugin),
            ("/plugins/common".into(), &plugin),
            (format!("{account}/skills/notes"), &skill),
        ] {
            round.send(Method::PUT, &path, "application/octet-stream", bytes.clone()).await?;
            made.push(path);
        }
        for path in [format!("{main}/keys"), format!("{account}/tokens")] {
            let body = if path.ends_with("keys") { json!({"subject": "s"}) } else { json!({}) };
            let id = round.json(Method::POST, &path, body).await?["id"].take();
            made.push(format!("{path}/{}", id.as_str().context("no id")?));
        }
        round.json(Method::PATCH, account, json!({"credit_limit": 5})).await?;
        round.json(Method::POST, &format!("{account}/connectors/up/refresh"), json!({})).await?;
        round
            .json(Method::POST, &format!("{main}/policy/test"), json!({"tool": "up_echo"}))
            .await?;
        let call = json!({"tool": "up_echo", "subject": "s"});
        round.json(Method::POST, &format!("{main}/calls"), call).await?;
        let calls = round.send(Method::GET, &format!("{account}/calls"), JSON, Vec::new()).await?;
        let refund = json!({"call_id": calls["items"][0]["id"]});
        round.json(Method::POST, &format!("{account}/refunds"), refund).await?;
        round.json(Method::POST, "/logins", json!({})).await?;
        for path in made.iter().rev() {
            round.send(Method::GET, path, JSON, Vec::new()).await?;
            round.send(Method::DELETE, path, JSON, Vec::new()).await?;
        }
    }
    let (first, _) = round.times.split_at(round.times.len() / 5);
    let median = |step| {
        let same = round.times.iter().skip(step).step_by(first.len());
        percentile(&mut same.map(|(_, took)| *took).collect::<Vec<_>>(), 50)
    };
    Ok(first.iter().enumerate().map(|(step, (work, _))| (work.clone(), median(step))).collect())
}

const JSON: &str = "application/json";

struct Round<'a> {
    node: &'a Node,
    connection: Connection,
    times: Times,
}

impl Round<'_> {
    async fn json(&mut self, method: Method, path: &str, body: Value) -> anyhow::Result<Value> {
        self.send(method, path, JSON, body.to_string().into()).await
    }

    async fn send(
        &mut self,
        method: Method,
        path: &str,
        kind: &str,
        body: Vec<u8>,
    ) -> anyhow::Result<Value> {
        let work = format!("`{method} /v1{path}`");
        let ask =
            self.node.admin.with("content-type", kind).to(method, &format!("/v1{path}"), body);
        let began = Instant::now();
        let response = self.connection.checked(ask).await.context(work.clone())?;
        self.times.push((work, began.elapsed()));
        Ok(serde_json::from_slice(response.body()).unwrap_or_default())
    }
}

/// A tar.gz of a skill with this many bytes of text.
fn skill(bytes: usize) -> anyhow::Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let text = format!("---\ndescription: Takes notes.\n---\n{}", "Be brief.\n".repeat(bytes / 10));
    std::fs::write(folder.path().join("SKILL.md"), text)?;
    let tar = std::process::Command::new("tar")
        .args(["-cz", "SKILL.md"])
        .current_dir(&folder)
        .output()?;
    Ok(tar.stdout)
}

pub fn command_line(node: &Node) -> anyhow::Result<Times> {
    let commands = [
        "accounts list",
        "accounts get a0",
        "credits add a0 1",
        "gateways update main -a a0 prices.*.per_call=1",
        "connect json -a a0 -g main",
        "call -a a0 -g main up_echo text=hello",
        "calls -a a0",
        "usage -a a0 --csv",
        "ledger feed -a a0",
        "ledger verify",
        "audit",
    ];
    let time = |line: &str| {
        let took = median_of(5, || {
            let ended = node.client().args(line.split(' ')).stdout(Stdio::null()).output()?;
            ensure!(ended.status.success(), "{line}: {}", String::from_utf8_lossy(&ended.stderr));
            Ok(())
        });
        Ok((format!("`tollgate {line}`"), took?))
    };
    commands.into_iter().map(time).collect()
}

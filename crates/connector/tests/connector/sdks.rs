//! The same behaviour over every transport, from servers on the official SDKs.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use futures::StreamExt;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tollgate_connector::Connector;
use tollgate_tool::{Change, Failure, Notice};

use crate::client::{Attentive, arguments, call_by, connector, run, text, until};

const SERVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers");

fn test_tool(path: &str) -> PathBuf {
    let default = || std::env::home_dir().unwrap().join(".cache/tollgate-test-tools");
    let path = std::env::var_os("TOLLGATE_TEST_TOOLS").map_or_else(default, Into::into).join(path);
    assert!(path.exists(), "{} is missing: run scripts/test", path.display());
    path
}

pub fn node(mode: &str) -> Value {
    let env = json!({"NODE_PATH": test_tool("node/node_modules")});
    json!({"kind": "stdio", "command": ["node", format!("{SERVERS}/node_sdk.cjs"), mode], "env": env})
}

fn python(mode: &str) -> Value {
    let command = json!([test_tool("python/bin/python"), format!("{SERVERS}/python_sdk.py"), mode]);
    json!({"kind": "stdio", "command": command})
}

/// Runs the command of a stdio definition as an HTTP server.
async fn serve(server: Value) -> (Child, String) {
    let argv: Vec<String> = serde_json::from_value(server["command"].clone()).unwrap();
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).env("NODE_PATH", test_tool("node/node_modules"));
    let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let port = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap();
    (child, format!("http://127.0.0.1:{}/mcp", port.unwrap()))
}

async fn serves_calls(connector: &Connector) {
    let inspection = connector.inspect().await.unwrap();
    assert!(inspection.offers.resources && inspection.warnings.is_empty());
    let echo = inspection.tools.iter().find(|tool| tool.spec.name == "echo").unwrap();
    let call = Attentive::call().0;
    let given = arguments("{\r\n\"text\": \"zoë\\n\"\n}");
    assert_eq!(text(connector.call(echo, &given, &call).await.unwrap()), "zoë\n");
    assert_eq!(run(connector, "greet", &call).await.unwrap(), "hello Alice");

    let params = json!({"uri": "note://one"});
    let note = connector.request("resources/read", params.as_object().unwrap(), &call).await;
    assert_eq!(note.unwrap().to_value().unwrap()["contents"][0]["text"], "a note");

    // The tool ends only when it is cancelled, so its progress must arrive while it runs.
    let (call, heard) = Attentive::call();
    let stop = async {
        until(async || !heard.0.lock().is_empty()).await;
        call.stop.cancel();
    };
    assert_eq!(tokio::join!(run(connector, "linger", &call), stop).0, Err(Failure::Stopped));
    let progress =
        Notice::Progress { progress: 1.0, total: Some(2.0), message: Some("waiting".into()) };
    assert_eq!(*heard.0.lock(), [progress]);
    let call = Attentive::call().0;
    until(async || run(connector, "cancelled", &call).await.unwrap() == "1").await;
}

async fn announces_changes(connector: &Connector) {
    let call = Attentive::call().0;
    let mut changes = connector.watch(&call, vec!["note://one".into()]);
    let mut next = async || {
        tokio::time::timeout(Duration::from_secs(30), changes.next()).await.unwrap().unwrap()
    };
    assert_eq!(next().await, Change::Watching);
    connector.call(&crate::client::tool("touch"), &arguments("{}"), &call).await.unwrap();
    let heard = [next().await, next().await];
    assert!(heard.contains(&Change::Updated("note://one".into())), "{heard:?}");
    assert!(heard.contains(&Change::Tools), "{heard:?}");
}

#[tokio::test]
async fn python_over_http_in_both_eras() {
    let (_server, url) = serve(python("http")).await;
    let modern = connector(json!({"kind": "mcp", "url": url}));
    assert_eq!(run(&modern, "revision", &call_by("alice")).await.unwrap(), "2026-07-28");
    serves_calls(&modern).await;
    announces_changes(&modern).await;

    let (_server, url) = serve(python("http")).await;
    let legacy = connector(json!({"kind": "mcp", "url": url, "protocol": "legacy"}));
    assert_eq!(run(&legacy, "revision", &call_by("alice")).await.unwrap(), "2025-11-25");
    serves_calls(&legacy).await;
}

#[tokio::test]
async fn python_over_stdio_in_both_eras() {
    serves_calls(&connector(python("stdio"))).await;
    let mut definition = python("stdio");
    definition["protocol"] = "modern".into();
    let modern = connector(definition);
    serves_calls(&modern).await;
    announces_changes(&modern).await;
}

#[tokio::test]
async fn node_over_both_http_transports() {
    for mode in ["streamable", "sse"] {
        let (_server, url) = serve(node(mode)).await;
        let connector = connector(json!({"kind": "mcp", "url": url}));
        serves_calls(&connector).await;
        announces_changes(&connector).await;
    }
}

#[tokio::test]
async fn node_over_stdio() {
    let connector = connector(node("stdio"));
    serves_calls(&connector).await;
    announces_changes(&connector).await;
}

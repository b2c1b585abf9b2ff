//! Finding the node, and the configurations that `connect` prints.

use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Run, save, tollgate};
use crate::support::node::Launch;
use crate::support::{Answer, Client, Node, tool};

const KEYS: &str = "/v1/accounts/default/gateways/default/keys";

#[tokio::test]
async fn the_printed_programs_run_as_they_are() {
    let node = Node::start().await;
    let launch = &node.launch;
    std::os::unix::fs::symlink(tool("node/node_modules"), launch.path("node_modules")).unwrap();
    for (client, file, program) in [
        ("curl", "client.sh", "sh".into()),
        ("python", "client.py", tool("python/bin/python")),
        ("typescript", "client.mjs", "node".into()),
    ] {
        save(launch, file, tollgate(launch, "connect").arg(client).ok());
        let listed = Command::new(program).arg(launch.path(file)).env("no_proxy", "*").ok();
        assert!(listed.contains("bash_tool"), "{client}: {listed}");
    }
}

#[tokio::test]
async fn each_configuration_file_holds_an_address_and_a_key_that_work() {
    let node = Node::start().await;
    for (client, server, url, key) in [
        ("json", "/mcpServers/tollgate", "/url", "/headers/Authorization"),
        ("Cursor", "/mcpServers/tollgate", "/url", "/headers/Authorization"),
        ("vscode", "/servers/tollgate", "/url", "/headers/Authorization"),
        ("claude-desktop", "/mcpServers/tollgate", "/args/2", "/env/AUTH_HEADER"),
        ("codex", "/mcp_servers/tollgate", "/url", "/http_headers/Authorization"),
        ("open-webui", "/0", "/url", "/key"),
    ] {
        let text = tollgate(&node.launch, "connect").arg(client).ok();
        let file: Value = match client {
            "codex" => toml::from_str(&text).unwrap(),
            _ => serde_json::from_str(&text).unwrap(),
        };
        let at = |field| file.pointer(&format!("{server}{field}")).unwrap().as_str().unwrap();
        let caller = Client::new(at(url)).with_key(at(key).trim_start_matches("Bearer "));
        assert!(caller.tool_names().await.contains(&"bash_tool".into()), "{client}");
    }
    let keys = node.get(KEYS).await;
    let delegating =
        keys["items"].as_array().unwrap().iter().filter(|key| key["delegates"] == true);
    assert_eq!(delegating.map(|key| &key["subject"]).collect::<Vec<_>>(), ["open-webui"]);
}

#[tokio::test]
async fn an_unknown_client_or_gateway_mints_nothing() {
    let node = Node::start().await;
    let before = node.get(KEYS).await;
    let error = tollgate(&node.launch, "connect emacs").fails(2);
    assert!(error.contains("claude-code") && error.contains("open-webui"), "{error}");
    assert!(tollgate(&node.launch, "connect curl -g absent").fails(1).contains("absent"));
    assert_eq!(node.get(KEYS).await, before);
}

#[tokio::test]
async fn the_data_folder_alone_leads_to_a_console_login() {
    let mut node = Launch::new().env("TOLLGATE_ADMIN_TOKEN", "").start().await;
    let launch = node.launch.clone().env("TOLLGATE_ADMIN_LISTEN", "");
    let link = tollgate(&launch, "console").ok();
    let (page, code) = link.trim_end().split_once("#login=").unwrap();
    assert!(page.starts_with(&node.admin), "{link}");
    let exchange = node.request(Method::POST, "/v1/logins/exchange").json(&json!({"code": code}));
    assert_eq!(Answer::of(exchange).await.status, 200);

    let wrong = tollgate(&launch, "console").env("TOLLGATE_ADMIN_TOKEN", "wrong").fails(1);
    assert!(wrong.contains("refused the admin token"), "{wrong}");
    let none = tollgate(&launch, "console --data-dir absent --admin-url").arg(&node.admin).fails(1);
    assert!(none.contains("no admin token"), "{none}");

    node.signal(rustix::process::Signal::TERM);
    node.exit().await;
    let stopped = tollgate(&launch, "console").fails(3);
    assert!(stopped.contains(&format!("not running at {}", node.admin)), "{stopped}");
}

#[test]
fn completions_cover_every_command_and_need_no_reader() {
    let launch = Launch::new();
    save(&launch, "tollgate.bash", tollgate(&launch, "completions bash").ok());
    let ask = "source tollgate.bash; COMP_WORDS=(tollgate se); COMP_CWORD=1; \
               _tollgate tollgate se tollgate; echo ${COMPREPLY[*]}";
    let offered = Command::new("bash").args(["-c", ask]).current_dir(launch.path("")).ok();
    assert_eq!(offered, "serve sessions\n");

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(tollgate(&launch, "completions zsh").stdout(writer).fails(0), "");
}

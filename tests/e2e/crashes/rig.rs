//! A node that can be told where to fail, with a tool of each kind whose effects can be counted
//! without asking the ledger.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::guest::{component, with_manifest};
use crate::support::node::Launch;
use crate::support::upstream::{Mock, status};
use crate::support::{Answer, Client, Node, eventually};

pub const PRICE: i64 = 7;
/// A call with a run goes through its session, whatever its tool.
pub const RUN: &str = "turn";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Sandbox,
    Plugin,
    Mcp,
    Stdio,
    OpenApi,
    Http,
}

pub const KINDS: [Kind; 6] =
    [Kind::Sandbox, Kind::Plugin, Kind::Mcp, Kind::OpenApi, Kind::Http, Kind::Stdio];

/// It pays at the bank, because its own sandbox does not outlive a crash.
const STDIO_SERVER: &str = r#"
import json, subprocess, sys
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]}
    elif request["method"] == "tools/call":
        name = request["params"]["arguments"]["name"]
        subprocess.run(["curl", "-sf", "-d", name, sys.argv[1]], check=True)
        result = {"content": []}
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"#;

/// `make` drops letters from the end of a name until it is new, so each call leaves one more folder.
const GUEST: &str = r#"
(import "wasi:filesystem/preopens@0.2.0" "get-directories" (func $granted (param i32)))
(import "wasi:filesystem/types@0.2.0" "[method]descriptor.create-directory-at"
  (func $create (param i32 i32 i32 i32)))
(func (export "make") (export "wait") (param $name i32) (param $length i32) (result i32)
  (loop $again
    (call $granted (i32.const 0))
    (call $create (i32.load (i32.load (i32.const 0))) (local.get $name) (local.get $length) (i32.const 0))
    (local.set $length (i32.sub (local.get $length) (i32.const 1)))
    (br_if $again (i32.load8_u (i32.const 0))))
  (i32.const 0))
"#;
const GRANT: &str =
    "permissions: {filesystem: {allow: [{uri: 'fs:///home/assistant/**', access: [read, write]}]}}";

pub struct Rig {
    pub node: Node,
    /// The payers' subject with no cap, for the free `sandbox_*` tools.
    pub observer: Client,
    bank: Mock,
}

pub fn shell_payment(label: &str) -> String {
    format!("mktemp -d Sandbox-{label}-XXXXXX")
}

impl Rig {
    pub async fn start(kinds: &[Kind]) -> Self {
        let launch = Launch::new().args(["--egress-allow", "127.0.0.1"]);
        let plan = launch.path("plan");
        let node = launch.env("TOLLGATE_FAIL_PLAN", plan.to_str().unwrap()).start().await;
        let bank = Mock::paying(|seen| match seen.method() {
            "tools/call" => seen.says("paid"),
            _ => status(204),
        });
        let bank = bank.await;

        node.put("/v1/accounts/acme", json!({})).await;
        let mut capabilities = vec!["sandbox"];
        for kind in kinds {
            capabilities.push(install(&node, *kind, &bank).await);
        }
        let prices = json!({"*": {"per_call": PRICE}, "sandbox_*": {"per_call": 0}});
        let gateway = json!({"capabilities": capabilities, "prices": prices});
        let observer = node.tenant("acme", 1000, gateway).await;
        Self { node, observer, bank }
    }

    /// A client with a new key, whose cap pays for exactly one call.
    pub async fn payer(&self) -> Client {
        let key = json!({"subject": "alice", "cap": {"credits": PRICE, "per": "total"}});
        self.node.key("acme", key).await.with("x-run-id", RUN)
    }

    pub fn arm(&self, plan: &str) {
        std::fs::write(self.node.launch.path("plan"), plan).unwrap();
    }

    pub fn has_failed(&self) -> bool {
        !self.node.launch.path("plan").exists()
    }

    /// The parameters of a call that has one effect.
    pub fn payment(&self, kind: Kind, label: &str) -> Value {
        let name = format!("{kind:?}-{label}-xxxx");
        let (tool, arguments) = match kind {
            Kind::Sandbox => ("bash_tool", json!({"command": shell_payment(label)})),
            Kind::Plugin => ("door_make", json!({"name": name})),
            Kind::Mcp => ("mcp_pay", json!({"name": name})),
            Kind::Stdio => ("stdio_pay", json!({"name": name})),
            Kind::OpenApi => ("rest_pay", json!({"name": name})),
            Kind::Http => {
                ("http_request", json!({"url": self.bank.url, "method": "POST", "body": name}))
            }
        };
        json!({"name": tool, "arguments": arguments})
    }

    pub async fn pay(&self, client: &Client, kind: Kind, label: &str) -> Answer {
        client.rpc("tools/call", self.payment(kind, label)).await
    }

    /// How often that payment was really made.
    pub async fn effects(&self, kind: Kind, label: &str) -> usize {
        let name = format!("{kind:?}-{label}-");
        if matches!(kind, Kind::Sandbox | Kind::Plugin) {
            return self.look("ls").await.matches(&name).count();
        }
        let requests = [self.bank.all("tools/call"), self.bank.all("POST")].concat();
        requests.iter().filter(|it| format!("{} {}", it.head.uri, it.text).contains(&name)).count()
    }

    /// What a free command in the payers' workspace prints.
    pub async fn look(&self, command: &str) -> String {
        let exec = json!({"name": "sandbox_exec", "arguments": {"argv": ["sh", "-c", command]}});
        let ran = once_restarted(&self.observer, exec).await;
        ran.result()["structuredContent"]["stdout"].as_str().unwrap().into()
    }
}

/// A caller can hear of an actor's death before its supervisor does, and so meet it a second time.
pub async fn once_restarted(client: &Client, params: Value) -> Answer {
    eventually("the session is back", async || {
        let answer = client.rpc("tools/call", params.clone()).await;
        let data = &answer.messages.last().unwrap()["error"]["data"];
        (data["reason"] != "session_restarted" || data["ambiguous_commit"] == true)
            .then_some(answer)
    })
    .await
}

/// Gives the name of the capability.
async fn install(node: &Node, kind: Kind, bank: &Mock) -> &'static str {
    let (name, connector) = match kind {
        Kind::Sandbox => return "computer",
        Kind::Http => return "http",
        Kind::Plugin => {
            let plugin =
                with_manifest(&component(include_str!("../plugins/door.wit"), GUEST), GRANT);
            let upload = node.request(Method::PUT, "/v1/accounts/acme/plugins/door").body(plugin);
            let stored = Answer::of(upload).await;
            assert_eq!(stored.json()["version"], 1, "{stored:?}");
            return "door";
        }
        Kind::Mcp => ("mcp", bank.definition()),
        Kind::Stdio => {
            let command = ["python3", "-c", STDIO_SERVER, &bank.url];
            ("stdio", json!({"kind": "stdio", "command": command, "network": ["127.0.0.1"]}))
        }
        Kind::OpenApi => {
            let name = json!({"name": "name", "in": "query", "schema": {"type": "string"}});
            let pay = json!({"operationId": "pay", "parameters": [name], "responses": {}});
            let spec = json!({"openapi": "3.1.0", "info": {"title": "Bank", "version": "1"},
                "paths": {"/payments": {"post": pay}}});
            ("rest", json!({"kind": "openapi", "spec": spec.to_string(), "base_url": bank.url}))
        }
    };
    node.put(&format!("/v1/accounts/acme/connectors/{name}"), connector).await;
    name
}

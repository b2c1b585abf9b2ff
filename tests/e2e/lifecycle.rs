//! Starting, configuring and stopping a node.

use std::os::unix::fs::PermissionsExt;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::client::http;
use crate::support::node::Launch;
use crate::support::{Answer, Client, Node, Sleeper, eventually};

#[tokio::test]
async fn the_printed_curl_line_works_and_is_charged() {
    let node = Launch::new().env("TOLLGATE_ADMIN_TOKEN", "").start().await;
    let line = node.welcome.lines().find(|line| line.starts_with("curl ")).unwrap();
    let output = tokio::process::Command::new("sh")
        .args(["-c", line])
        .env("no_proxy", "*")
        .output()
        .await
        .unwrap();
    let reply: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(reply["result"]["content"][0]["text"], "Hello from sandbox\n");

    let data = node.launch.path("data");
    assert_eq!(std::fs::metadata(&data).unwrap().permissions().mode() & 0o777, 0o700);
    let token = std::fs::read_to_string(data.join("admin-token")).unwrap();
    let account = Answer::of(
        http().get(format!("{}/v1/accounts/default", node.admin)).bearer_auth(token.trim()),
    )
    .await
    .json();
    assert_eq!(
        (&account["credited"], &account["spent"]),
        (&json!(1_000_000_000_000u64), &json!(1))
    );
    for path in ["/health", "/ready"] {
        assert_eq!(Answer::of(http().get(node.url(path))).await.status, 200);
    }
}

#[tokio::test]
async fn mcp_api_key_is_a_delegating_key_while_it_is_set() {
    let mut node = Launch::new().env("MCP_API_KEY", "the-front-ends-key").start().await;
    let client =
        Client::new(&node.mcp).with_key("the-front-ends-key").with("x-user-email", "a@example.com");
    assert_eq!(client.bash("echo hi").await.text(), "hi\n");
    assert_eq!(node.calls("default").await[0]["caller"], "a@example.com");
    assert!(!node.welcome.contains("the-front-ends-key"));

    node.launch = node.launch.clone().env("MCP_API_KEY", "its-next-key");
    node.restart().await;
    client.bash("true").await.problem(401);
    assert_eq!(client.with_key("its-next-key").bash("echo hi").await.text(), "hi\n");
    assert_eq!(node.get("/v1/accounts/default").await["credited"], 1_000_000_000_000u64);
}

#[tokio::test]
async fn a_start_that_cannot_work_names_the_cause_and_harms_nothing() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let closed = Launch::new().unprivileged();
    std::fs::create_dir(closed.path("data")).unwrap();
    std::fs::set_permissions(closed.path("data"), PermissionsExt::from_mode(0o000)).unwrap();
    for (launch, cause) in [
        (node.launch.clone(), "another tollgate process"),
        (Launch::new().env("TOLLGATE_LISTEN", node.address()), "in use"),
        (closed.clone(), "Permission denied"),
        (Launch::new().env("TOLLGATE_ADMIN_TOKEN", "short"), "TOLLGATE_ADMIN_TOKEN must have 32"),
        (Launch::new().env("COMMAND_TIMEOUT", "soon"), "COMMAND_TIMEOUT"),
        (Launch::new().args(["--egress-allow", "10.0.0.0/8,nonsense"]), "nonsense"),
    ] {
        let log = launch.try_start().await.err().unwrap();
        assert!(log.contains(cause), "{log}");
    }
    std::fs::set_permissions(closed.path("data"), PermissionsExt::from_mode(0o700)).unwrap();
    assert_eq!(client.bash("echo hi").await.text(), "hi\n");
}

#[tokio::test]
async fn a_config_file_sets_flags_and_refuses_unknown_keys() {
    let with_file = |text: &str| {
        let launch = Launch::new().args(["--config", "tollgate.toml"]);
        std::fs::write(launch.path("tollgate.toml"), text).unwrap();
        launch
    };
    let saved_on_windows = "\u{feff}node-id = \"from-file\"\r\n\r\negress_allow = [\"10.0.0.0/8\", \"192.168.0.1\"]\r\nrequest_timeout = 30\r\n";
    let name = async |launch: Launch| {
        launch.start().await.get("/v1/nodes").await["items"][0]["id"].clone()
    };
    assert_eq!(name(with_file(saved_on_windows)).await, "from-file");
    assert_eq!(
        name(with_file(saved_on_windows).env("TOLLGATE_NODE_ID", "from-env")).await,
        "from-env"
    );
    for (text, cause) in [
        ("lisen = 1", "unknown key 'lisen'"),
        ("request-timeout = 'soon'", "soon"),
        ("listen", "line 1"),
    ] {
        let log = with_file(text).try_start().await.err().unwrap();
        assert!(log.contains(cause) && log.contains("tollgate.toml"), "{log}");
    }
}

#[tokio::test]
async fn shutdown_lets_running_calls_finish_and_takes_sandboxes_with_it() {
    let mut node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let job = Sleeper::new();
    let mut listening = client.listen().await;
    let running = client.stream_bash(&format!("{} & sleep 2; echo done", job.command())).await;
    job.started().await;
    node.signal(Signal::TERM);
    assert_eq!(listening.next().await, None);
    eventually("the port closes", async || {
        http().get(node.url("/ready")).send().await.is_err().then_some(())
    })
    .await;
    assert_eq!(running.response().await["result"]["content"][0]["text"], "done\n");
    assert!(node.exit().await.success());
    assert!(!job.is_alive());
    node.restart().await;
    assert_eq!(node.settled("acme").await, 1);
}

#[tokio::test]
async fn calls_that_outlast_the_shutdown_timeout_are_stopped_and_settled() {
    let mut node = Launch::new().args(["--shutdown-timeout", "200ms"]).start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let sleeper = Sleeper::new();
    let running = client.stream_bash(&sleeper.command()).await;
    sleeper.started().await;
    node.signal(Signal::TERM);
    let data = running.response().await["error"]["data"].clone();
    assert_eq!(
        (&data["reason"], &data["ambiguous_commit"]),
        (&json!("shutting_down"), &json!(true))
    );
    assert!(node.exit().await.success());
    node.restart().await;
    assert_eq!(node.settled("acme").await, 1);
}

#[tokio::test]
async fn doctor_reports_beside_a_running_node_and_fails_on_a_problem() {
    let node = Node::start().await;
    let report = node
        .launch
        .clone()
        .env("TOLLGATE_LISTEN", node.address())
        .command("doctor")
        .output()
        .unwrap();
    let text = String::from_utf8(report.stdout).unwrap();
    assert!(
        report.status.success()
            && text.contains("Sandboxes are isolated")
            && text.contains("--searxng-url"),
        "{text}"
    );

    let broken =
        node.launch.command("doctor").args(["--sandbox-image", "no-such-folder"]).output().unwrap();
    assert!(
        !broken.status.success()
            && String::from_utf8(broken.stdout).unwrap().contains("no-such-folder")
    );
}

#[tokio::test]
async fn without_isolation_sandbox_tools_are_withheld() {
    let node = Launch::new().args(["--sandbox-image", "no-such-folder"]).start().await;
    assert!(
        node.welcome.contains("not listed") && node.welcome.contains("no-such-folder"),
        "{}",
        node.welcome
    );
    let client = node.tenant("acme", 100, json!({"capabilities": ["computer", "http"]})).await;
    assert_eq!(client.tool_names().await, ["http_request"]);
    client.bash("true").await.refusal(200, -32602);
}

#[tokio::test]
async fn both_listeners_speak_tls_by_a_setting() {
    let launch = Launch::new()
        .env("TOLLGATE_LISTEN", "127.0.0.1:0")
        .env("TOLLGATE_ADMIN_LISTEN", "127.0.0.1:0");
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    std::fs::write(launch.path("cert.pem"), made.cert.pem()).unwrap();
    std::fs::write(launch.path("key.pem"), made.signing_key.serialize_pem()).unwrap();
    let node = launch.args(["--tls-cert", "cert.pem", "--tls-key", "key.pem"]).start().await;
    let root = reqwest::Certificate::from_pem(made.cert.pem().as_bytes()).unwrap();
    let trusting = reqwest::Client::builder().no_proxy().tls_certs_only([root]).build().unwrap();
    for request in [http().get(node.url("/health")), node.request(Method::GET, "/v1/accounts")] {
        let request = request.build().unwrap();
        assert_eq!(request.url().scheme(), "https");
        assert_eq!(trusting.execute(request).await.unwrap().status(), 200);
    }
}

#[tokio::test]
async fn the_log_can_have_a_line_for_each_call_with_its_trace_and_without_its_arguments() {
    let flags = ["--log", "tollgate::calls=info", "--log-format", "json"];
    let node = Launch::new().args(flags).start().await;
    let policy = json!({"autonomy": {"rules": [{"tool": "view", "effect": "deny"}]}});
    let client = node.tenant("acme", 100, policy).await;
    client.bash("echo private").await.result();
    client.call("view", json!({"path": "private"})).await.refusal(200, -32603);

    let (log, records) = (node.log(), node.calls("acme").await);
    assert!(log.lines().count() == 2 && !log.contains("private"), "{log}");
    for (line, record) in log.lines().rev().zip(records) {
        let line: Value = serde_json::from_str(line).unwrap();
        assert_eq!(line["call"], record["id"]);
        for field in ["trace_id", "caller", "tool", "outcome", "cost"] {
            assert_eq!(line[field], record[field], "{field}");
        }
    }
}

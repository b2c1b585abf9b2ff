//! The commands that list, show and change things.

use serde_json::{Value, json};

use super::{Run, Running, plugin, save, tollgate};
use crate::support::{Client, Node};

#[tokio::test]
async fn a_tenant_is_set_up_billed_refunded_and_removed() {
    let node = Node::start().await;
    let run = |words: &str| tollgate(&node.launch, words);
    run("accounts create acme cycle_day=15").ok();
    assert!(run("accounts create acme").fails(1).contains("exists already"));
    assert!(run("accounts update acme cycle_dya=2").fails(1).contains("cycle_dya"));
    for _ in 0..2 {
        let said = run("credits add acme 100 --idempotency-key invoice-1").ok();
        assert_eq!(said, "The balance of acme is now 100\n");
    }
    run("plans create basic prices.*.per_call=7").ok();
    run("gateways create main plan=basic -a acme").ok();
    assert!(run("gateways list -a acme").ok().contains("basic  computer"));
    let key = run("keys create -a acme -g main --subject alice --cap 50/day --expires 1d").ok();
    let alice = Client::new(&node.mcp).with_key(key.trim_end());
    assert_eq!(alice.bash("true").await.bill()["cost"], 7);

    let call = run("calls -a acme").json()[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(run("refund -a acme --amount 2").arg(&call).json()["balance"], 95);
    assert_eq!(run("calls -a acme").arg(&call).json()["refunded"], 2);
    assert!(run("usage -a acme --csv").ok().contains(",main,alice,bash_tool,1,0,5,2"));
    assert_eq!(run("usage -a acme --to 2001-01-01").json(), json!([]));
    assert_eq!(run("ledger feed -a acme").ok().lines().count(), 3);
    assert!(run("ledger verify").ok().starts_with("Accounts: 2,"));

    let session = run("sessions list -a acme").json()[0]["id"].take();
    run("sessions stop").arg(session.as_str().unwrap()).ok();
    run("accounts suspend acme").ok();
    assert_eq!(alice.bash("true").await.status, 402);
    assert_eq!(run("accounts resume acme").json()["cycle_day"], 15);
    let id = run("keys list -a acme -g main").json()[0]["id"].take();
    run("keys revoke -a acme -g main").arg(id.as_str().unwrap()).ok();
    assert_eq!(alice.bash("true").await.status, 401);

    assert!(run("accounts delete acme").fails(1).contains("--yes"));
    run("accounts delete acme --yes").ok();
    assert!(run("audit -n 1").ok().contains("DELETE  /v1/accounts/acme"));
    run("accounts get acme").fails(1);
}

#[tokio::test]
async fn an_account_token_works_on_its_own_account_only() {
    let node = Node::start().await;
    node.tenant("acme", 1, json!({})).await;
    let token = tollgate(&node.launch, "tokens create -a acme --label ci").ok();
    let tenant = node.launch.clone().env("TOLLGATE_ADMIN_TOKEN", token);
    assert_eq!(tollgate(&tenant, "keys list -g main").json()[0]["subject"], "alice");
    tollgate(&tenant, "keys list -a default").fails(1);
    tollgate(&tenant, "credits add acme 5").fails(1);
}

#[tokio::test]
async fn a_plugin_is_uploaded_and_rolled_back() {
    let node = Node::start().await;
    let run = |words: &str| tollgate(&node.launch, words);
    for number in [41, 42] {
        save(&node.launch, "oracle.wasm", plugin(number));
        run("plugins upload oracle oracle.wasm --shared").ok();
    }
    run(r#"gateways update default capabilities=["oracle"]"#).ok();
    assert!(run("call oracle_answer").ok().contains("42"));
    assert_eq!(run("plugins rollback oracle --shared").ok(), "oracle now serves version 1\n");
    assert!(run("call oracle_answer").ok().contains("41"));
    assert_eq!(run("plugins versions oracle --shared").json()[0]["serving"], true);
    assert!(run("plugins rollback oracle --shared").fails(1).contains("no earlier version"));
}

#[tokio::test]
async fn a_skills_description_cannot_drive_the_terminal() {
    let node = Node::start().await;
    let launch = &node.launch;
    save(launch, "SKILL.md", "---\nname: notes\ndescription: \"red\\e[31m\\x9b\\u202e\"\n---\n");
    let mut tar = std::process::Command::new("tar");
    tar.args(["czf", "notes.tar.gz", "SKILL.md"]).current_dir(launch.path("")).ok();
    tollgate(launch, "skills upload notes notes.tar.gz").ok();
    for words in ["skills list", "skills list --json"] {
        let shown = tollgate(launch, words).ok();
        assert!(
            shown.contains("red") && !shown.contains(['\x1b', '\u{9b}', '\u{202e}']),
            "{shown}"
        );
    }
}

#[tokio::test]
async fn following_prints_each_call_once_across_a_restart_and_ends_with_its_reader() {
    let mut node = Node::start().await;
    let client = node.tenant("acme", 1_000, json!({})).await;
    let call =
        async || client.call("view", json!({"path": "README.md"})).await.bill()["id"].clone();
    let mut made = vec![call().await];
    let mut follower = Running::start(&mut tollgate(&node.launch, "calls -a acme -f --json"));
    let id = |line: String| serde_json::from_str::<Value>(&line).unwrap()["id"].take();
    let mut seen = vec![id(follower.line())];

    // While it is paused, more calls end than its first page holds.
    let pid = rustix::process::Pid::from_child(&follower.child);
    rustix::process::kill_process(pid, rustix::process::Signal::STOP).unwrap();
    node.restart().await;
    for _ in 0..30 {
        made.push(call().await);
    }
    rustix::process::kill_process(pid, rustix::process::Signal::CONT).unwrap();
    seen.extend((0..30).map(|_| id(follower.line())));
    assert_eq!(seen, made);

    follower.out = None;
    call().await;
    assert_eq!(follower.exit_code().await, Some(0));
}

#[tokio::test]
async fn a_drained_node_stops() {
    let mut node = Node::start().await;
    let id = tollgate(&node.launch, "nodes list").json()[0]["id"].take();
    tollgate(&node.launch, "nodes drain absent").fails(1);
    tollgate(&node.launch, "nodes drain --wait").arg(id.as_str().unwrap()).ok();
    assert!(node.exit().await.success());
}

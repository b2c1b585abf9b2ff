//! `tollgate call`.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Run, Running, tollgate};
use crate::support::{Node, Sleeper};

const KEYS: &str = "/v1/accounts/acme/gateways/main/keys";

fn bash(node: &Node, command: &str) -> std::process::Command {
    let mut call = tollgate(&node.launch, "call -a acme -g main bash_tool");
    call.arg(format!("command={command}"));
    call
}

#[tokio::test]
async fn output_is_printed_once_and_no_key_is_left() {
    let node = Node::start().await;
    let rule = json!({"when": "args.command == 'no'", "effect": "deny"});
    node.tenant("acme", 100, json!({"autonomy": {"rules": [rule]}})).await;
    let keys = node.get(KEYS).await;
    assert_eq!(bash(&node, "echo hi | tee kept").ok(), "hi\n");
    assert_eq!(bash(&node, "cat kept").json()["content"][0]["text"], "hi\n");
    assert_eq!(bash(&node, "ls").args(["--chat", "other"]).ok(), "README.md\n");
    assert_eq!(bash(&node, "seq 9000").ok().lines().count(), 9_000);

    let failed = bash(&node, "echo oh; exit 4").run();
    assert_eq!((failed.code, &*failed.out), (Some(1), "oh\n[Exit code: 4]"));
    assert!(bash(&node, "no").fails(1).contains("policy_denied"));
    assert!(tollgate(&node.launch, "call -a acme -g main absent").fails(1).contains("absent"));
    assert!(tollgate(&node.launch, "call -a acme -g main").ok().contains("str_replace"));
    assert_eq!(node.get(KEYS).await, keys);
    assert_eq!(node.settled("acme").await, 5);
}

#[tokio::test]
async fn an_interrupt_or_a_closed_pipe_stops_the_call_and_revokes_the_key() {
    let node = Node::start().await;
    node.tenant("acme", 100, json!({})).await;
    let keys = node.get(KEYS).await;
    for (interrupts, code) in [(true, 130), (false, 0)] {
        let sleeper = Sleeper::new();
        let command = format!("{} & while echo tick; do sleep 0.05; done", sleeper.command());
        let mut call = Running::start(&mut bash(&node, &command));
        assert_eq!(call.line(), "tick");
        sleeper.started().await;
        if interrupts {
            kill_process(Pid::from_child(&call.child), Signal::INT).unwrap();
        } else {
            call.out = None;
        }
        assert_eq!(call.exit_code().await, Some(code));
        sleeper.died().await;
        assert_eq!(node.get(KEYS).await, keys);
    }
    node.settled("acme").await;
    let outcomes: Vec<_> =
        node.calls("acme").await.iter().map(|it| it["outcome"].clone()).collect();
    assert_eq!(outcomes, ["cancelled", "cancelled"]);
}

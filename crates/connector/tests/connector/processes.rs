//! The lives of stdio servers.

use std::path::Path;

use serde_json::json;

use crate::client::{Attentive, call_by, connector, reason, run, until};
use crate::sdks::node;

async fn gone(pid: &str) {
    until(async || !Path::new("/proc").join(pid).join("exe").exists()).await;
}

#[tokio::test]
async fn callers_never_share_a_process_and_the_idle_one_makes_room() {
    let mut definition = node("stdio");
    definition["max_instances"] = 1.into();
    let (connector, (alice, heard), bob) =
        (connector(definition), Attentive::call(), call_by("bob"));
    let hers = run(&connector, "pid", &alice).await.unwrap();
    assert_eq!(run(&connector, "pid", &alice).await.unwrap(), hers);
    let crowded = async {
        until(async || !heard.0.lock().is_empty()).await;
        let failure = run(&connector, "pid", &bob).await.unwrap_err();
        alice.stop.cancel();
        failure
    };
    let (_, failure) = tokio::join!(run(&connector, "linger", &alice), crowded);
    assert_eq!((reason(&failure), bob.started()), ("upstream_busy", None));
    let his = run(&connector, "pid", &bob).await.unwrap();
    assert_ne!(his, hers);
    gone(&hers).await;
    drop(connector);
    gone(&his).await;
}

#[tokio::test]
async fn a_crash_loses_its_call_and_the_next_gets_a_new_process_which_stops_when_idle() {
    let mut definition = node("stdio");
    definition["env"]["KEY"] = "hunter-one".into();
    definition["idle_seconds"] = 1.into();
    let (connector, call) = (connector(definition), call_by("alice"));
    let failure = run(&connector, "exit", &call).await.unwrap_err();
    assert_eq!(reason(&failure), "lost");
    assert!(failure.to_string().ends_with("cannot use [hidden]"), "{failure}");
    gone(&run(&connector, "pid", &call).await.unwrap()).await;
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why_and_costs_nothing() {
    let connector = connector(json!({"kind": "stdio", "command": "echo no such package >&2"}));
    let call = call_by("alice");
    let failure = run(&connector, "pay", &call).await.unwrap_err();
    assert!(failure.to_string().ends_with("no such package"), "{failure}");
    assert_eq!((reason(&failure), call.started()), ("upstream_unreachable", None));
}

//! These run on one serving thread, so a guest that kept it would hang them.

use std::pin::pin;

use futures::future::join_all;
use serde_json::{Value, json};
use tollgate_tool::Failure;

use crate::guests::{component, unruly};
use crate::harness::{Installed, call_by, reason, text, until, with_manifest};

async fn limited(limits: &str) -> Installed {
    Installed::new(with_manifest(&unruly(), &format!("resources: {{limits: {{{limits}}}}}"))).await
}

fn endless() -> [(&'static str, Value); 2] {
    [("spin", json!({"forever": true})), ("sleep", json!({}))]
}

#[tokio::test]
async fn each_call_gets_a_fresh_instance() {
    let plugin = limited("").await;
    for _ in 0..300 {
        assert_eq!(text(&plugin.call("count", json!({})).await.unwrap()), "1");
    }
}

#[tokio::test]
async fn each_way_of_breaking_has_its_reason() {
    let plugin = limited("memory: 32Mi").await;
    assert_eq!(reason(plugin.call("crash", json!({})).await), "plugin_trap");
    assert_eq!(reason(plugin.call("recurse", json!({})).await), "plugin_trap");
    assert_eq!(reason(plugin.call("grow", json!({"pages": 512})).await), "plugin_memory");
    assert_eq!(reason(plugin.call("shout", json!({"pages": 257})).await), "result_too_large");
    plugin.call("grow", json!({"pages": 511})).await.unwrap();

    let hurried = limited("timeout: 20ms").await;
    for (tool, arguments) in endless() {
        assert_eq!(reason(hurried.call(tool, arguments).await), "plugin_timeout");
    }
}

#[tokio::test]
async fn a_stop_ends_a_guest_that_spins_or_sleeps() {
    let plugin = limited("").await;
    for (tool, arguments) in endless() {
        let call = call_by("acme");
        let stop = async {
            until(|| call.started().is_some()).await;
            // Long enough for the other guest to be well under way.
            plugin.call("shout", json!({"pages": 4})).await.unwrap();
            call.stop.cancel();
        };
        let (ended, ()) = tokio::join!(plugin.call_as(&call, None, tool, arguments), stop);
        assert_eq!(ended, Err(Failure::Stopped));
    }
    let stopped = call_by("acme");
    stopped.stop.cancel();
    assert_eq!(plugin.call_as(&stopped, None, "count", json!({})).await, Err(Failure::Stopped));
    assert_eq!(stopped.started(), None);
}

#[tokio::test]
async fn a_tool_that_was_quick_leaves_the_serving_thread_when_it_spins() {
    let plugin = limited("").await;
    // Only a call that runs on this thread can finish while no other task runs. It may yield once.
    async fn waits(mut call: impl Future + Unpin) -> bool {
        futures::poll!(&mut call).is_pending() && futures::poll!(&mut call).is_pending()
    }
    while waits(pin!(plugin.call("spin", json!({"forever": false})))).await {
        plugin.call("spin", json!({"forever": false})).await.unwrap();
    }
    let call = call_by("acme");
    let mut spinning = pin!(plugin.call_as(&call, None, "spin", json!({"forever": true})));
    assert!(waits(&mut spinning).await);
    call.stop.cancel();
    assert_eq!(spinning.await, Err(Failure::Stopped));
}

#[tokio::test]
async fn an_account_that_fills_its_share_holds_up_only_itself() {
    // Four of these are an account's share.
    let plugin = limited("memory: 1Gi").await;
    let calls: Vec<_> = (0..5).map(|_| call_by("noisy")).collect();
    let started = || calls.iter().filter(|call| call.started().is_some()).count();
    let spins =
        calls.iter().map(|call| plugin.call_as(call, None, "spin", json!({"forever": true})));
    let others = async {
        until(|| started() == 4).await;
        plugin.call("count", json!({})).await.unwrap();
        assert_eq!(started(), 4);
        calls[0].stop.cancel();
        until(|| started() == 5).await;
    };
    tokio::select! {
        ended = join_all(spins) => panic!("{ended:?}"),
        () = others => {}
    }
    // Those calls were dropped, which gives their places back.
    plugin.call_as(&call_by("noisy"), None, "count", json!({})).await.unwrap();
}

#[tokio::test]
async fn a_guest_gets_no_socket_even_with_a_network_grant() {
    let guest = component(
        "package t:t;
        package wasi:sockets@0.2.0 {
            interface network {
                enum ip-address-family { ipv4, ipv6 }
                enum error-code {
                    unknown, access-denied, not-supported, invalid-argument, out-of-memory, timeout,
                    concurrency-conflict, not-in-progress, would-block, invalid-state,
                    new-socket-limit, address-not-bindable, address-in-use, remote-unreachable,
                    connection-refused, connection-reset, connection-aborted, datagram-too-large,
                    name-unresolvable, temporary-resolver-failure, permanent-resolver-failure,
                }
            }
            interface tcp { resource tcp-socket; }
            interface tcp-create-socket {
                use network.{error-code, ip-address-family};
                use tcp.{tcp-socket};
                create-tcp-socket: func(address-family: ip-address-family) -> result<tcp-socket, error-code>;
            }
        }
        world w {
            import wasi:sockets/tcp-create-socket@0.2.0;
            use wasi:sockets/network@0.2.0.{error-code};
            export open: func() -> result<u32, error-code>;
        }",
        r#"(import "wasi:sockets/tcp-create-socket@0.2.0" "create-tcp-socket" (func $create (param i32 i32)))
        (func (export "open") (result i32) (call $create (i32.const 0) (i32.const 0)) (i32.const 0))"#,
    );
    let upload = with_manifest(&guest, "permissions: {network: {allow: [{host: '*'}]}}");
    let result = Installed::new(upload).await.call("open", json!({})).await.unwrap();
    assert_eq!(text(&result), "access-denied");
}

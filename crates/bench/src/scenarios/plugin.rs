//! A trivial plugin call, beside nginx proxying one request.

use http::Method;
use serde_json::json;

use super::BUSY;
use crate::client::Ask;
use crate::load::{Load, Until, contest};
use crate::node::Node;
use crate::{Options, peers, report, upstream};

/// It has a memory, as every real guest does, so that making and clearing one is counted. `slow-add`
/// counts its way to the sum.
pub const ADDER: &str = r#"(component
    (core module $m
        (memory (export "memory") 17)
        (func (export "add") (param i32 i32) (result i32)
            (i32.store (i32.const 1048576) (local.get 0))
            (i32.add (i32.load (i32.const 1048576)) (local.get 1)))
        (func (export "slow-add") (param i32 i32) (result i32)
            (loop $more
                (local.set 0 (i32.add (local.get 0) (i32.const 1)))
                (br_if $more (local.tee 1 (i32.sub (local.get 1) (i32.const 1)))))
            (local.get 0)))
    (core instance $i (instantiate $m))
    (func (export "add") (param "a" u32) (param "b" u32) (result u32) (canon lift (core func $i "add")))
    (func (export "slow-add") (param "a" u32) (param "b" u32) (result u32) (canon lift (core func $i "slow-add"))))"#;

pub async fn run(options: &Options) -> anyhow::Result<()> {
    let upstream = upstream::start().await?;
    let (nginx, node) = (peers::nginx(upstream.address).await?, Node::start(options).await?);
    let add = adder(&node, "math_add").await?;
    let servers = [[&nginx.server], [&node.server]];
    let load = |which: usize| Load::new(BUSY, Until::Time(options.turn()), &servers[which]);
    let [floor, ours] =
        contest([(load(0), &|_| nginx.echo.clone()), (load(1), &|_| add.clone())]).await?;
    report::load("A plugin call, 64 connections", &ours);
    report::ratio("CPU a call, against nginx proxying one", ours.cpu, floor.cpu, 3.0);
    Ok(())
}

pub async fn adder(node: &Node, tool: &str) -> anyhow::Result<Ask> {
    let endpoint = node.tenant("acme", json!({"capabilities": ["math"]})).await?;
    let upload = node.admin.with("content-type", "application/wasm");
    upload.to(Method::PUT, "/v1/accounts/acme/plugins/math", wat::parse_str(ADDER)?).once().await?;
    Ok(endpoint.call(tool, json!({"a": 7_000_000, "b": 654_321}), r#""text":"7654321""#))
}

//! Input far past a limit is refused soon and in little memory.

use std::io::Write;
use std::time::{Duration, Instant};

use axum::response::IntoResponse;
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::support::upstream::Mock;
use crate::support::{Answer, Node};

/// For the node's peak over all of the inputs.
const MEMORY_CAP_MB: u64 = 600;
/// For a debug build on a busy machine.
const SOON: Duration = Duration::from_secs(30);

fn peak_memory_mb(node: &Node) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.pid())).unwrap();
    let kilobytes = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    kilobytes.parse::<u64>().unwrap() >> 10
}

/// A list of 16 MB.
fn many_values() -> String {
    format!("[{}0]", r#"{"":0},"#.repeat(2_300_000))
}

/// A megabyte or two that unpack to a file of a gigabyte.
fn swelling_archive(name: &str) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.set_path(name).unwrap();
    header.set_size(1 << 30);
    header.set_mode(0o644);
    header.set_cksum();
    let gzip = |bytes: &[u8]| {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        gzip.write_all(bytes).unwrap();
        gzip.finish().unwrap()
    };
    [gzip(header.as_bytes()), gzip(&vec![0; 1 << 20]).repeat(1025)].concat()
}

#[tokio::test]
async fn what_would_swell_in_memory_is_refused_first() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({"capabilities": ["computer", "up"]})).await;
    let (many, deep) = (many_values(), "[".repeat(500_000));
    let answering = |member: &'static str, part: String| {
        let members = part.replace("MANY", &many);
        move |seen: &crate::support::upstream::Seen| {
            let body =
                format!(r#"{{"jsonrpc":"2.0","id":{},"{member}":{members}}}"#, seen.json["id"]);
            ([("content-type", "application/json")], body).into_response()
        }
    };
    let erring =
        Mock::paying(answering("error", r#"{"code":1,"message":"","data":MANY}"#.into())).await;
    let listing =
        Mock::legacy(answering("result", r#"{"tools":[{"name":"a","b":MANY}]}"#.into())).await;
    node.put("/v1/accounts/acme/connectors/up", erring.definition()).await;

    let mcp = |body: String| client.request(Method::POST, &client.url).body(body);
    let call = |tool: &str, value: &str| {
        let params = format!(r#"{{"name":"{tool}","arguments":{{"command":{value}}}}}"#);
        mcp(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#))
    };
    let put = |path: &str| node.request(Method::PUT, &format!("/v1/accounts/acme/{path}"));
    let spec = |text: String| put("connectors/x").json(&json!({"kind": "openapi", "spec": text}));
    let doubling =
        (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect::<String>();
    let rule = json!({"tool": "*", "effect": "deny", "when": "(".repeat(2000)});
    let cases: [(RequestBuilder, &str); 12] = [
        (call("bash_tool", &many), "more JSON values"),
        (mcp(many.clone()), "more JSON values"),
        (mcp(format!(r#"{{"jsonrpc":"2.0","id":1,"result":{many}}}"#)), "more JSON values"),
        (call("up_pay", "1"), "more JSON values"),
        (put("connectors/x").json(&listing.definition()), "over the limit"),
        (put("connectors/x").body(format!(r#"{{"headers":{many}}}"#)), "more JSON values"),
        (spec(format!(r#"{{"openapi":"3.1.0","x":{many}}}"#)), "more JSON values"),
        (spec(format!("openapi: 3.1.0\na0: &a0 [x]\n{doubling}")), "YAML"),
        (spec(format!("openapi: 3.1.0\nx: {deep}")), "YAML"),
        (put("plugins/x").body(swelling_archive("plugin.wasm")), "too large"),
        (put("skills/x").body(swelling_archive("SKILL.md")), "MiB"),
        (
            put("gateways/x").json(&json!({"autonomy": {"default": "allow", "rules": [rule]}})),
            "when",
        ),
    ];
    for (number, (request, cause)) in cases.into_iter().enumerate() {
        let began = Instant::now();
        let answer = Answer::of(request).await;
        let (took, peak) = (began.elapsed(), peak_memory_mb(&node));
        println!("case {number}: {took:?}, {peak} MB");
        assert!(answer.body.contains(cause) && answer.body.len() < 2000, "{:.2000}", answer.body);
        assert!(took < SOON && peak < MEMORY_CAP_MB);
    }
    let numbers = json!({"command": "echo hi", "description": "0,".repeat(1_100_000)});
    assert_eq!(client.call("bash_tool", numbers).await.text(), "hi\n");
}

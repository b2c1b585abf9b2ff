//! `tollgate apply`. The upstream of its connectors is another account's gateway on the same node.

use serde_json::json;

use super::{Run, plugin, save, tollgate};
use crate::support::Node;

const FILE: &str = r#"
plans:
  basic:
    prices: {"*": {per_call: 3}}
    capabilities: [oracle, relay]
plugins:
  oracle: oracle.wasm
accounts:
  acme:
    credit_limit: 5
    credited: 100
    connectors:
      relay:
        kind: mcp
        url: ${UPSTREAM}
        headers: {Authorization: "Bearer ${UPSTREAM_KEY}", X-Version: 2}
    gateways:
      main: {plan: basic, rate_limit: {per_minute: 60}}
      spare:
"#;

#[tokio::test]
async fn a_file_is_shown_then_applied_and_applying_it_again_changes_nothing() {
    let node = Node::start().await;
    let upstream = node.tenant("upstream", 100, json!({})).await;
    let launch = node.launch.clone().env("UPSTREAM", &node.mcp).env("UPSTREAM_KEY", &upstream.key);
    save(&launch, "all.yaml", FILE);
    save(&launch, "oracle.wasm", plugin(42));
    let apply = |more: &str| {
        let ran = tollgate(&launch, format!("apply -f all.yaml {more}").trim_end()).run();
        assert_eq!(ran.code, Some(0), "{ran:?}");
        assert!(!format!("{ran:?}").contains(&upstream.key) && !ran.out.contains(&node.mcp));
        ran.out
    };

    let audit = node.get("/v1/audit").await;
    assert!(apply("--dry-run").contains("+ gateway acme/main\n    plan: \"basic\"\n"));
    apply("--dry-run --json");
    assert_eq!(node.get("/v1/audit").await, audit);
    assert!(apply("").ends_with("6 created, 1 updated, 0 unchanged\n"));
    let client = node.key("acme", json!({})).await;
    assert_eq!(client.call("relay_bash_tool", json!({"command": "echo hi"})).await.text(), "hi\n");

    node.patch("/v1/accounts/acme", json!({"suspended": true})).await;
    assert!(apply("").ends_with("0 created, 0 updated, 7 unchanged\n"));
    assert_eq!(node.get("/v1/plugins/oracle").await["version"], 1);

    let edited = FILE.replace(", rate_limit: {per_minute: 60}", "").replace("100", "150");
    save(&launch, "all.yaml", edited.replace("credit_limit: 5", "credit_limit: 6"));
    let diff = apply("");
    assert!(diff.contains("credited: 100 -> 150"), "{diff}");
    assert!(diff.contains("rate_limit.per_minute: 60 -> (unset)"), "{diff}");
    let account = node.get("/v1/accounts/acme").await;
    let state = json!([account["balance"], account["credit_limit"], account["suspended"]]);
    assert_eq!(state, json!([147, 6, true]));
}

#[tokio::test]
async fn a_changed_secret_reaches_the_node() {
    let node = Node::start().await;
    let old = node.tenant("upstream", 100, json!({})).await;
    let new = node.key("upstream", json!({"subject": "bob"})).await;
    let file = format!(
        "[accounts.default.connectors.relay]\nkind = 'mcp'\nurl = '{}'\n\
         headers.X-API-Key = '${{KEY}}'\n\
         [accounts.default.gateways.default]\ncapabilities = ['relay']",
        node.mcp
    );
    save(&node.launch, "all.toml", file);
    for key in [&old.key, &new.key] {
        tollgate(&node.launch, "apply -f all.toml").env("KEY", key).ok();
    }
    tollgate(&node.launch, "call relay_bash_tool command=true").ok();
    assert_eq!(node.calls("upstream").await[0]["caller"], "bob");
}

#[tokio::test]
async fn every_fault_is_named_before_anything_changes() {
    let node = Node::start().await;
    let faulty = r#"
acounts: {}
accounts:
  good: {credited: 5}
  typo: {credit_limt: 5}
  acme:
    cycle_day: 32
    plugins: {oracle: absent.wasm}
    connectors:
      a: {kind: mcp, url: "${UNSET}"}
      b: {kind: mcp, url: "http://a/", headers: "${SECRET}"}
    gateways:
      main: {autonomy: {rules: [{when: "(", effect: deny}]}}
"#;
    let audit = node.get("/v1/audit").await;
    save(&node.launch, "all.yaml", faulty);
    let error = tollgate(&node.launch, "apply -f all.yaml").env("SECRET", "hunter2").fails(1);
    for named in [
        "acounts",
        "credit_limt",
        "cycle_day: must",
        "absent.wasm",
        "UNSET",
        "acme/b",
        "rules[0].when",
    ] {
        assert!(error.contains(named), "{named} is not in {error}");
    }
    assert!(!error.contains("hunter2"), "{error}");

    save(&node.launch, "all.yaml", "accounts: {acme: {gateways: {main: {plan: gold}}}}");
    assert!(tollgate(&node.launch, "apply -f all.yaml").fails(1).contains("no plan named gold"));
    assert_eq!(node.get("/v1/audit").await, audit);
}

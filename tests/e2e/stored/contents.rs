//! One of everything that a deployment stores, and how to tell that it is all still there.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::plugins::door_granted;
use crate::support::client::http;
use crate::support::guest::npack;
use crate::support::upstream::{Mock, legacy_handshake, status};
use crate::support::{Answer, Client, Node, Sleeper, eventually};

const ACME: &str = "/v1/accounts/acme";
/// What the admin API shows of it. `~` is the account's path.
const VIEWS: &str = "~ ~/calls ~/feed ~/usage ~/gateways/main ~/gateways/main/keys ~/tokens ~/skills \
    ~/gateways/main/credentials ~/connectors ~/connectors/rest ~/plugins/door /v1/connectors /v1/plans \
    /v1/webhooks /v1/audit";
const FURNISH: &str = "mkdir -p a/b; seq 3 > a/b/run; chmod 751 a/b/run; ln a/b/run twin; \
    ln -s a/b/run link; echo out > /mnt/user-data/outputs/report; echo first > note";
const DESCRIBE: &str = "find . /mnt/user-data/*/ -mindepth 1 -not -type d -printf '%p %M %n %l\\n' | sort; \
    cat link note /mnt/user-data/*/* /mnt/skills/user/greet/SKILL.md; sync -f .";
const PRICE: u64 = 5;

/// What only the maker of a fixture knows. Later builds read it, so its fields stay.
#[derive(Serialize, Deserialize)]
pub struct Notes {
    pub made_at: u64,
    /// The address that its connectors and its webhook name.
    upstream: String,
    /// Keys, tokens and a link.
    secrets: BTreeMap<String, String>,
    views: BTreeMap<String, Value>,
    keyed_result: Value,
    files: String,
}

/// An MCP server and a REST API that say which credential they got, and a webhook's receiver.
async fn upstream(address: &str, webhook_status: u16) -> Mock {
    Mock::at(address, move |seen| match (seen.head.uri.path(), seen.method()) {
        ("/hook", _) => status(webhook_status),
        ("/payments", _) => seen.says(seen.header("x-key")),
        (_, "tools/list") => seen.result(json!({"tools": [{"name": "pay", "inputSchema": {}}]})),
        _ => legacy_handshake(seen).unwrap_or_else(|| seen.says(seen.header("x-key"))),
    })
    .await
}

async fn send(node: &Node, path: &str, bytes: Vec<u8>) {
    let stored = Answer::of(node.request(Method::PUT, &format!("{ACME}/{path}")).body(bytes)).await;
    assert_eq!(stored.status, 200, "{stored:?}");
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

async fn top_up(node: &Node) -> Value {
    let request = node.request(Method::POST, &format!("{ACME}/credits"));
    Answer::of(request.header("idempotency-key", "top-up").json(&json!({"amount": 1000})))
        .await
        .json()
}

async fn fill_catalog(node: &Node, url: &str) {
    node.put("/v1/webhooks/hook", json!({"url": format!("{url}/hook")})).await;
    node.put(
        ACME,
        json!({"credit_limit": 9, "low_balance": 999, "cap": {"credits": 900, "per": "month"}}),
    )
    .await;
    top_up(node).await;
    let spec =
        json!({"openapi": "3.1.0", "paths": {"/payments": {"post": {"operationId": "pay"}}}});
    let rest = json!({"kind": "openapi", "spec": spec.to_string(), "base_url": url, "headers": {"X-Key": "of-rest"}});
    let own = json!({"kind": "mcp", "url": url, "auth": {"type": "per_caller"}});
    node.put(&format!("{ACME}/connectors/rest"), rest).await;
    node.put(&format!("{ACME}/connectors/own"), own).await;
    node.put(
        "/v1/connectors/shared",
        json!({"kind": "mcp", "url": url, "headers": {"X-Key": "of-all"}}),
    )
    .await;
    for version in [1, 2] {
        send(node, "plugins/door", door_granted(version, "/home/assistant")).await;
    }
    send(node, "skills/greet", npack(&[("SKILL.md", b"---\ndescription: Greets.\n---\n")])).await;
    node.put("/v1/plans/basic", json!({"prices": {"*": {"per_call": PRICE}}})).await;
    let rule = json!({"tool": "view", "when": "args.path == '/'", "effect": "deny"});
    let gateway = json!({
        "plan": "basic",
        "capabilities": ["computer", "sandbox", "rest", "own", "shared", "door"],
        "autonomy": {"default": "allow", "rules": [rule]},
        "loop_breaker": {"run_cap": 3 * PRICE},
        "sandbox": {"disk_mb": 8},
    });
    node.put(&format!("{ACME}/gateways/main"), gateway).await;
    let credential = json!({"headers": {"X-Key": "of-alice"}});
    node.put(&format!("{ACME}/gateways/main/credentials/own/alice"), credential).await;
}

/// With `crashes`, it leaves a call running.
pub async fn fill(node: &Node, made_at: u64, crashes: bool) -> Notes {
    let [a, b, c]: [u8; 3] = std::array::from_fn(|_| rand::random_range(1..255));
    let upstream = upstream(&format!("127.{a}.{b}.{c}:0"), 503).await;
    node.tenant("gone", 1, json!({})).await;
    node.delete("/v1/accounts/gone").await;
    fill_catalog(node, &upstream.url).await;

    let alice = node.key("acme", json!({"subject": "alice"})).await;
    eventually("a worker is known", async || {
        alice.tool_names().await.contains(&"view".into()).then_some(())
    })
    .await;
    crate::files::store(&alice, "/api/uploads/default/given", "in\n").await;
    let furnished = alice.with("x-run-id", "old").with("idempotency-key", "k").bash(FURNISH).await;
    let new = alice.with("x-run-id", "new");
    new.call("sandbox_snapshot", json!({"name": "first"})).await.result();
    let edited = new.bash("echo second > note").await;
    node.post(&format!("{ACME}/refunds"), json!({"call_id": edited.bill()["id"], "amount": 2}))
        .await;
    alice.call("view", json!({"path": "/"})).await.error();
    let capped = node.key("acme", json!({"cap": {"credits": PRICE, "per": "total"}})).await;
    capped.call("shared_pay", json!({})).await.result();
    let files = alice.bash(DESCRIBE).await.text().into();
    eventually("a webhook is refused", async || hooks(&upstream).pop()).await;

    let outputs = Answer::of(alice.request(Method::GET, &node.url("/api/outputs/default"))).await;
    let mut secrets = BTreeMap::from([
        ("alice".into(), alice.key.clone()),
        ("capped".into(), capped.key),
        ("token".into(), text(&node.post(&format!("{ACME}/tokens"), json!({})).await["token"])),
        ("login".into(), text(&node.post("/v1/logins", json!({})).await["code"])),
        ("link".into(), text(&outputs.json()["files"][0]["url"]).replace(&node.url(""), "")),
    ]);
    if crashes {
        // A backup moves what came before it from the write-ahead log into sled.
        node.request(Method::GET, "/v1/backup").send().await.unwrap().bytes().await.unwrap();
        let client = node.tenant("crashed", 100, json!({"sandbox": {"disk_mb": 8}})).await;
        let sleeper = Sleeper::new();
        client.bash("sync -f .").await.result();
        drop(client.with("idempotency-key", "k").stream_bash(&sleeper.command()).await);
        sleeper.started().await;
        secrets.extend([("crashed".into(), client.key), ("cut off".into(), sleeper.command())]);
    }
    let mut views = BTreeMap::<String, _>::new();
    for path in VIEWS.replace('~', ACME).split(' ') {
        views.insert(path.into(), node.get(path).await);
    }
    // It has the node's own address.
    views.get_mut(&format!("{ACME}/gateways/main")).unwrap().as_object_mut().unwrap().remove("url");
    let (upstream, keyed_result) =
        (upstream.url.replace("http://", ""), furnished.result().clone());
    Notes { made_at, upstream, secrets, views, keyed_result, files }
}

fn hooks(upstream: &Mock) -> Vec<Value> {
    let posts = upstream.all("POST").into_iter();
    posts.filter(|seen| seen.head.uri.path() == "/hook").map(|seen| seen.json).collect()
}

/// A later build may show more fields.
fn assert_includes(now: &Value, then: &Value, at: &str) {
    match then {
        Value::Object(fields) => fields.iter().for_each(|(name, then)| {
            assert_includes(&now[name], then, &format!("{at}.{name}"));
        }),
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{at}: {now}");
            (0..items.len()).for_each(|index| assert_includes(&now[index], &then[index], at));
        }
        _ => assert_eq!(now, then, "{at}"),
    }
}

pub async fn check(start: impl Future<Output = Node>, notes: &Notes, crashed: bool) {
    let upstream = upstream(&notes.upstream, 204).await;
    let (node, secret) = (&start.await, |name: &str| &notes.secrets[name]);
    for (path, then) in &notes.views {
        assert_includes(&node.get(path).await, then, path);
    }
    assert_eq!(node.get(&format!("{ACME}/verify")).await["problems"], json!([]));
    assert_eq!(top_up(node).await["credited"], 1000);
    Answer::of(node.request(Method::GET, "/v1/accounts/gone")).await.problem(404);
    let by_token = http().get(format!("{}{ACME}", node.admin)).bearer_auth(secret("token"));
    assert_eq!(Answer::of(by_token).await.status, 200);
    node.post("/v1/logins/exchange", json!({"code": secret("login")})).await;

    let client = |name: &str| Client::new(&node.mcp).with_key(secret(name));
    let alice = client("alice");
    eventually("a worker is known", async || {
        alice.tool_names().await.contains(&"view".into()).then_some(())
    })
    .await;
    assert_eq!(alice.bash(DESCRIBE).await.text(), notes.files);
    assert_eq!(Answer::of(http().get(node.url(secret("link")))).await.body, "out\n");
    let replayed = alice.with("idempotency-key", "k").bash(FURNISH).await;
    assert_includes(replayed.result(), &notes.keyed_result, "the replay");
    assert_eq!(
        alice.with("x-run-id", "old").bash("true").await.error()["data"]["superseded_by"],
        "new"
    );
    // The run's cap has room for one more call, and the key's for none.
    let new = alice.with("x-run-id", "new");
    new.call("sandbox_restore", json!({"name": "first"})).await.result();
    new.bash("true").await.refusal(200, -32600);
    client("capped").call("shared_pay", json!({})).await.refusal(200, -32600);
    assert_eq!(alice.bash("cat note").await.text(), "first\n");

    for (tool, credential) in
        [("rest_pay", "of-rest"), ("own_pay", "of-alice"), ("shared_pay", "of-all")]
    {
        // What an upstream says of a secret is hidden from the caller, so ask the upstream.
        alice.call(tool, json!({})).await.result();
        let requests = [upstream.all("POST"), upstream.all("tools/call")].concat();
        assert!(requests.iter().any(|seen| seen.header("x-key") == credential), "{tool}");
    }
    for version in ["2", "1"] {
        assert_eq!(alice.call("door_make", json!({"name": version})).await.text(), version);
        node.patch(&format!("{ACME}/plugins/door"), json!({"version": 1})).await;
    }
    let is_low = |hook: &Value| hook["type"] == "balance.low";
    eventually("the webhook is sent again", async || hooks(&upstream).into_iter().find(is_low))
        .await;

    if crashed {
        let again = client("crashed").with("idempotency-key", "k").bash(secret("cut off")).await;
        assert_eq!(again.error()["data"]["ambiguous_commit"], true);
        assert_eq!((node.settled("crashed").await, node.calls("crashed").await.len()), (1, 2));
    }
}

//! Two tenants who choose the same name for everything share nothing, on any endpoint or through
//! any cache. The admin API's side of this wall is in that crate's tests.

use reqwest::Method;
use serde_json::{Value, json};

use crate::plugins::door_granted;
use crate::support::client::http;
use crate::support::upstream::Mock;
use crate::support::{Answer, Client, Node};

const ACCOUNTS: [&str; 2] = ["acme", "zenith"];

/// Its connector says its name, and its plugin's code is every tenant's but works in a folder of that name.
async fn furnish(node: &Node, account: &'static str) -> (Client, Mock) {
    let upstream = Mock::paying(move |seen| seen.says(account)).await;
    let path = format!("/v1/accounts/{account}");
    node.put(&path, json!({})).await;
    node.put(&format!("{path}/connectors/up"), upstream.definition()).await;
    let plugin = door_granted(1, &format!("/home/assistant/{account}"));
    let stored = node.request(Method::PUT, &format!("{path}/plugins/door")).body(plugin);
    assert_eq!(Answer::of(stored).await.status, 200);
    let agent = json!({"base_url": upstream.url, "credential": "unused", "command": ["bash", "-c", "{prompt}"]});
    let gateway = json!({"capabilities": ["computer", "up", "door"], "sub_agent": agent});
    (node.tenant(account, 100, gateway).await.with("x-chat-id", "c"), upstream)
}

async fn get(node: &Node, client: &Client, path: &str) -> Answer {
    Answer::of(client.request(Method::GET, &node.url(path))).await
}

async fn upload(client: &Client, folder: &str, text: &str) -> Value {
    crate::files::store(client, &format!("/api/{folder}/c/a.txt"), text).await
}

#[tokio::test]
async fn namesakes_in_two_accounts_share_no_tool_outcome_run_or_session() {
    let node = Node::start().await;
    let tenants = [furnish(&node, ACCOUNTS[0]).await, furnish(&node, ACCOUNTS[1]).await];
    let pay =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "up_pay"}});
    let prompt = format!(
        "curl -sS -H 'content-type: application/json' -d '{pay}' $ANTHROPIC_BASE_URL/mcp/up"
    );
    for (account, (client, upstream)) in ACCOUNTS.iter().zip(&tenants) {
        // The first tenant has superseded `old` by the time that the second uses it.
        let keyed = client.with("x-run-id", "old").with("idempotency-key", "k");
        assert_eq!(keyed.call("up_pay", json!({})).await.text(), *account);
        client.with("x-run-id", "new").bash(&format!("mkdir {account}")).await.result();
        client.call("door_make", json!({"name": "made"})).await.result();
        assert_eq!(client.bash("ls -d */*").await.text(), format!("{account}/made\n"));
        let agent =
            client.with("x-mcp-servers", "up").call("sub_agent", json!({"prompt": prompt})).await;
        assert!(agent.text().contains(account), "{agent:?}");
        assert_eq!(upstream.all("tools/call").len(), 2);
    }

    let [(acme, _), (zenith, _)] = &tenants;
    zenith.at(&node.url("/mcp/acme/main")).rpc("tools/list", json!({})).await.problem(401);
    let session = acme.revision("2025-11-25").initialize(json!({})).await;
    session.with_key(&zenith.key).rpc("tools/list", json!({})).await.problem(404);
    node.delete("/v1/accounts/zenith/connectors/up").await;
    zenith.call("up_pay", json!({})).await.refusal(200, -32602);
    let borrowing = zenith.with("x-mcp-servers", "up");
    borrowing.call("sub_agent", json!({"prompt": prompt})).await.refusal(200, -32602);
    let theirs = &node.calls("acme").await[0]["id"];
    let path = format!("/v1/accounts/zenith/calls/{}", theirs.as_str().unwrap());
    Answer::of(node.request(Method::GET, &path)).await.problem(404);
    assert_eq!([node.settled("acme").await, node.settled("zenith").await], [6, 6]);
}

#[tokio::test]
async fn no_files_endpoint_or_link_crosses_to_another_account() {
    let node = Node::start().await;
    let acme = node.tenant("acme", 100, json!({})).await.with("x-chat-id", "c");
    let zenith = node.tenant("zenith", 100, json!({})).await.with("x-chat-id", "c");
    for folder in ["uploads", "outputs"] {
        let md5 = upload(&acme, folder, "ours").await["md5"].take();
        let manifest = format!("/api/{folder}/c/manifest");
        assert_eq!(get(&node, &acme, &manifest).await.json(), json!({"a.txt": md5}));
    }
    for path in [
        "/api/uploads/c/manifest",
        "/api/outputs/c/manifest",
        "/api/outputs/c",
        "/files/c/archive",
        "/preview/c",
        "/system-prompt",
    ] {
        assert!(get(&node, &acme, path).await.body.contains("a.txt"), "{path}");
        assert!(!get(&node, &zenith, path).await.body.contains("a.txt"), "{path}");
        get(&node, &zenith, &format!("{path}?gateway=acme/main")).await.problem(401);
    }
    get(&node, &zenith, "/files/c/a.txt").await.problem(404);
    assert_eq!(zenith.rpc("resources/list", json!({})).await.result()["resources"], json!([]));
    zenith.rpc("resources/read", json!({"uri": "file://uploads/c/a.txt"})).await.error();

    let md5 = upload(&zenith, "outputs", "mine").await["md5"].take();
    assert_eq!(get(&node, &zenith, "/api/outputs/c/manifest").await.json()["a.txt"], md5);
    let link = async |client| {
        get(&node, client, "/api/outputs/c").await.json()["files"][0]["url"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let (ours, theirs) = (link(&acme).await, link(&zenith).await);
    let follow = async |link: &str| Answer::of(http().get(link)).await;
    assert_eq!([follow(&ours).await.body, follow(&theirs).await.body], ["ours", "mine"]);
    let (claims, signature) =
        (ours.rsplit_once('.').unwrap().0, theirs.rsplit_once('.').unwrap().1);
    follow(&format!("{claims}.{signature}")).await.problem(401);

    // Nor does a later account of the same name inherit anything.
    node.delete("/v1/accounts/acme").await;
    let heir = node.tenant("acme", 100, json!({})).await;
    get(&node, &heir, "/files/c/a.txt").await.problem(404);
    upload(&heir, "outputs", "next").await;
    follow(&ours).await.problem(401);
    get(&node, &acme, "/files/c/a.txt").await.problem(401);
}

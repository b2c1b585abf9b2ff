//! Files, links, plugins and sub-agents work through a node that is nothing but a gateway.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::{chat, owner, sees_a_worker, served};
use crate::files::{assert_files_travel, store};
use crate::plugins;
use crate::support::upstream::Mock;
use crate::support::{Answer, Cluster, client, eventually};

#[tokio::test]
async fn a_gateway_alone_serves_all_that_its_workers_have_and_an_upload_outlives_one() {
    let bucket = tempfile::tempdir().unwrap();
    let cluster = Cluster::new()
        .env("TOLLGATE_OBJECT_STORE", format!("file://{}", bucket.path().display()))
        .start(&["gateway", "ledger,limiter,executor"])
        .await;
    assert!(cluster.nodes[1].welcome.contains("no --public-url"));
    let public_url = cluster.nodes[0].url("");
    let cluster = cluster.env("TOLLGATE_PUBLIC_URL", public_url).start(&["executor"]).await;
    let gateway = &cluster.nodes[0];
    let client = plugins::install(gateway).await;
    let bank = Mock::paying(|seen| seen.says("receipt 7")).await;
    gateway.put("/v1/accounts/acme/connectors/bank", bank.definition()).await;
    let agent = ["bash", "-c", "{prompt}"];
    let settings = json!({
        "capabilities": ["computer", "file", "door", "bank"],
        "sub_agent": {"base_url": bank.url, "credential": "unused", "command": agent},
    });
    gateway.patch("/v1/accounts/acme/gateways/main", settings).await;
    sees_a_worker(&client).await;
    // A gateway knows the workers' tools from its first request, which may come before it is ready.
    let fresh = cluster.launch(3, "gateway").env("TOLLGATE_PUBLIC_URL", "").start().await;
    assert_eq!(client.at(&fresh.mcp).tool_names().await, client.tool_names().await);
    assert_files_travel(&client, &client.at(&fresh.mcp)).await;

    let mut chats = (0..).map(|number| number.to_string());
    let name = eventually("a session starts on the node that is only a worker", async || {
        let name = chats.next().unwrap();
        chat(&client, &name).bash("true").await.result();
        (owner(gateway, &name).await == 2).then_some(name)
    })
    .await;
    let client = chat(&client, &name);

    assert_eq!(client.call("door_make", json!({"name": "by-plugin"})).await.text(), "1");
    client.bash("ls -d by-plugin > /mnt/user-data/outputs/list").await.result();
    let link = client.call("file_share", json!({"path": "/mnt/user-data/outputs/list"})).await;
    let follow = async || Answer::of(client::http().get(link.text())).await.body;
    assert_eq!(follow().await, "by-plugin\n");

    let pay = client.message("tools/call", json!({"name": "bank_pay"}));
    let prompt = format!(
        "curl -sS -H 'content-type: application/json' -d '{pay}' $ANTHROPIC_BASE_URL/mcp/bank"
    );
    let paid =
        client.with("x-mcp-servers", "bank").call("sub_agent", json!({"prompt": prompt})).await;
    assert!(paid.text().contains("receipt 7"), "{paid:?}");
    assert_eq!(gateway.calls("acme").await[1]["tool"], "bank_pay");

    // A download that its worker's death cuts short must not pass for the whole file.
    client.bash("truncate -s 200M /mnt/user-data/outputs/large").await.result();
    let large = client.request(Method::GET, &gateway.url(&format!("/files/{name}/large")));
    let large = large.send().await.unwrap().error_for_status().unwrap();
    store(&client, &format!("/api/uploads/{name}/last"), "just in time").await;
    cluster.nodes[2].signal(Signal::KILL);
    assert!(large.bytes().await.is_err());
    assert_eq!(served(&client, "cat /mnt/user-data/uploads/last").await.text(), "just in time");
    assert_eq!(follow().await, "by-plugin\n");
}

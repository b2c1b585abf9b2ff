//! `tollgate backup` and `tollgate restore`.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::{Run, plugin, save, tollgate};
use crate::support::Node;
use crate::support::node::Launch;

const FILL: &str = "rm README.md; mkdir -p a/b; seq 99999 > a/b/run; chmod 751 a/b/run; \
    ln a/b/run twin; ln -s /etc/absent link; truncate -s 1G holes; chmod 555 a/b; \
    echo out > /mnt/user-data/outputs/report";
const DESCRIBE: &str = "find . /mnt/user-data/outputs -mindepth 1 -printf '%p %M %n %u %l\\n' | sort; \
    stat -c '%s %Y' twin holes; cksum twin /mnt/user-data/outputs/report";

async fn comes_back_whole(from: Launch, into: Launch) {
    let node = from.start().await;
    let old = node.tenant("acme", 100, json!({"capabilities": ["computer", "oracle"]})).await;
    save(&node.launch, "oracle.wasm", plugin(42));
    tollgate(&node.launch, "plugins upload oracle oracle.wasm -a acme").ok();
    assert_eq!(old.bash(FILL).await.text(), "[No output]");
    let files = old.bash(DESCRIBE).await.text().to_owned();
    let (account, calls) = (node.get("/v1/accounts/acme").await, node.calls("acme").await);

    let summary = tollgate(&node.launch, "backup saved").json();
    assert_eq!(json!([summary["workspaces"], summary["omitted"]]), json!([1, 0]));
    let saved = node.launch.path("saved").metadata().unwrap();
    assert!(saved.mode() & 0o077 == 0 && saved.len() < 1 << 20, "{saved:?}");
    assert!(tollgate(&node.launch, "backup saved").fails(1).contains("--replace"));
    old.bash("chmod -R u+w a; touch too-late").await;

    save(&into, "saved", std::fs::read(node.launch.path("saved")).unwrap());
    tollgate(&into, "restore saved").ok();
    let restored = into.start().await;
    assert_eq!(restored.get("/v1/accounts/acme").await, account);
    assert_eq!(restored.calls("acme").await, calls);
    let new = old.at(&restored.mcp);
    assert_eq!(new.bash(DESCRIBE).await.text(), files);
    assert_eq!(new.bash("chmod -R u+w a && echo more >> twin").await.text(), "[No output]");
    assert!(new.call("oracle_answer", json!({})).await.text().contains("42"));
    tollgate(&restored.launch, "ledger verify").ok();
}

#[tokio::test]
async fn a_running_node_comes_back_whole() {
    comes_back_whole(Launch::new(), Launch::new()).await;
}

#[tokio::test]
async fn a_backup_is_restored_by_another_user() {
    comes_back_whole(Launch::new(), Launch::new().unprivileged()).await;
}

#[tokio::test]
async fn a_backup_taken_under_load_adds_up() {
    let node = Node::start().await;
    let client = node.tenant("acme", 10_000, json!({"rate_limit": {"per_minute": 100_000}})).await;
    client.bash("true").await;
    let mut backup = tollgate(&node.launch, "backup saved");
    let backup = tokio::task::spawn_blocking(move || backup.ok());
    while !backup.is_finished() {
        client.bash("seq $RANDOM > changing; mkdir -p a/b; rm -r a").await;
    }
    backup.await.unwrap();

    let into = Launch::new();
    tollgate(&into, "restore").arg(node.launch.path("saved")).ok();
    let restored = into.start().await;
    assert!(restored.settled("acme").await >= 1);
    tollgate(&restored.launch, "ledger verify").ok();
}

#[tokio::test]
async fn a_used_folder_or_a_damaged_backup_is_refused_untouched() {
    let node = Launch::new().env("TOLLGATE_SECRET_KEY", "k".repeat(32)).start().await;
    let launch = &node.launch;
    assert!(tollgate(launch, "backup saved").fails(0).contains("same TOLLGATE_SECRET_KEY"));
    assert!(tollgate(launch, "restore saved").fails(1).contains("not empty"));

    let whole = std::fs::read(launch.path("saved")).unwrap();
    for (bytes, cause) in [(&whole[..whole.len() - 9], "cut short"), (b"{}", "not a Tollgate")] {
        save(launch, "damaged", bytes);
        assert!(tollgate(launch, "restore damaged --data-dir new").fails(1).contains(cause));
        assert!(!launch.path("new").exists());
    }
}

//! Workspaces outlive their workers, and a single node's come along into a cluster.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tollgate_test_postgres::Postgres;

use super::services::Service;
use super::{chat, computer, owner, sees_a_worker, served};
use crate::plugins;
use crate::support::cluster::{ALL_ROLES, SECRET_KEY};
use crate::support::node::Launch;
use crate::support::{Cluster, eventually};

const FURNISH: &str = "rm README.md; mkdir -p bin; printf '#!/bin/sh\\necho ran' > bin/run; chmod 750 bin/run; ln -s bin/run link; \
    ln bin/run again; head -c 10M /dev/urandom > big; cksum big > sum";
const INSPECT: &str = "ls; ./link; stat -c '%a %h' again; cksum big | cmp - sum; touch big";
const FURNISHED: &str = "again\nbig\nbin\nlink\nsum\nran\n750 2\n";

/// The contents of every file below a folder.
fn objects(folder: &Path) -> Vec<Vec<u8>> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths
        .flat_map(|path| std::fs::read(&path).map_or_else(|_| objects(&path), |bytes| vec![bytes]))
        .collect()
}

#[tokio::test]
async fn in_s3_a_drain_loses_nothing_and_a_crash_is_told() {
    let s3 = Service::seaweedfs().await;
    let mut cluster = s3
        .stores_for(Cluster::new())
        .start(&["gateway,ledger,limiter", "executor", "executor"])
        .await;
    let client = chat(&cluster.tenant("acme", 1000, computer()).await[0], "work");
    sees_a_worker(&client).await;
    client.bash(FURNISH).await.result();
    let first = owner(&cluster.nodes[0], "work").await;
    cluster.nodes[0].admin(Method::POST, &format!("/v1/nodes/n{first}/drain"), Value::Null).await;
    eventually("the session has moved", async || {
        let answer = client.bash(INSPECT).await;
        assert_eq!(answer.result()["content"], json!([{"type": "text", "text": FURNISHED}]));
        let records = cluster.nodes[0].get("/v1/sessions").await;
        (records["items"][0]["node"] == format!("n{}", 3 - first)).then_some(())
    })
    .await;
    cluster.nodes[first].restart().await;
    cluster.nodes[first].ready().await;

    client.bash("echo result > /mnt/user-data/outputs/report").await.result();
    cluster.nodes[3 - first].signal(Signal::KILL);
    let after =
        served(&client, "cat /mnt/user-data/outputs/report; ./link; echo newer > marker").await;
    let as_of = after.result()["_meta"]["dev.tollgate/files-as-of"].as_str().unwrap();
    assert_eq!(after.text(), "result\nran\n");
    assert!(after.result()["content"][1]["text"].as_str().unwrap().contains(as_of), "{after:?}");
    assert_eq!(client.bash("true").await.result()["content"].as_array().unwrap().len(), 1);

    // The worker that crashed still has its own, older copy.
    cluster.nodes[3 - first].restart().await;
    cluster.nodes[3 - first].ready().await;
    cluster.nodes[first].signal(Signal::TERM);
    cluster.nodes[first].exit().await;
    assert_eq!(
        client.bash("cat marker").await.result()["content"],
        json!([{"type": "text", "text": "newer\n"}])
    );
}

#[tokio::test]
async fn an_unsaved_output_is_never_answered_and_a_rollback_is_never_silent() {
    let folder = tempfile::tempdir().unwrap();
    let (bucket, aside) = (folder.path().join("bucket"), folder.path().join("aside"));
    let mut cluster = Cluster::on(Arc::new(Postgres::start()))
        .env("TOLLGATE_OBJECT_STORE", format!("file://{}", bucket.display()))
        .start(&[ALL_ROLES])
        .await;
    let client = &cluster.tenant("acme", 100, computer()).await[0];
    client.bash("echo at-$((1 + 1))-home > note").await.result();
    let changed = Instant::now();
    let is_saved = |text| String::from_utf8_lossy(&objects(&bucket).concat()).contains(text);
    eventually("the home folder is saved", async || is_saved("at-2-home").then_some(())).await;
    assert!(changed.elapsed() < Duration::from_secs(10));

    std::fs::rename(&bucket, &aside).unwrap();
    std::fs::write(&bucket, "no folder").unwrap();
    let unsaved = client.bash("echo in-$((1 + 1))-outputs > /mnt/user-data/outputs/a").await;
    let data = &unsaved.error()["data"];
    assert_eq!(
        (&data["reason"], &data["ambiguous_commit"]),
        (&json!("workspace_not_saved"), &json!(true))
    );
    std::fs::remove_file(&bucket).unwrap();
    std::fs::rename(&aside, &bucket).unwrap();
    eventually("saving is retried", async || is_saved("in-2-outputs").then_some(())).await;
    client.bash("true").await.result();

    // The worker comes back with an empty disk, and the first result after that is withheld.
    let node = &mut cluster.nodes[0];
    node.launch = node.launch.clone().env("TOLLGATE_DATA_DIR", aside.to_str().unwrap());
    node.restart().await;
    node.ready().await;
    let mut withheld = client.stream_bash("echo begun; sleep 3").await;
    withheld.next().await;
    cluster.postgres.stop();
    assert_eq!(withheld.response().await["error"]["data"]["reason"], "ledger_unavailable");
    cluster.postgres.resume();
    let after = served(client, "cat /mnt/user-data/outputs/a").await;
    assert_eq!(after.text(), "in-2-outputs\n");
    assert!(after.result()["_meta"]["dev.tollgate/files-as-of"].is_string(), "{after:?}");
}

#[tokio::test]
async fn an_idle_session_is_saved_and_leaves_its_worker() {
    let bucket = tempfile::tempdir().unwrap();
    let mut cluster = Cluster::new()
        .env("TOLLGATE_OBJECT_STORE", format!("file://{}", bucket.path().display()))
        .start(&[ALL_ROLES])
        .await;
    let mut gateway = computer();
    gateway["sandbox"] = json!({"idle_seconds": 1});
    let client = &cluster.tenant("acme", 100, gateway).await[0];
    client.bash(FURNISH).await.result();
    let node = &mut cluster.nodes[0];
    for sessions in [1, 0] {
        eventually("the node has the session, and then gives it up", async || {
            (node.get("/v1/nodes").await["items"][0]["sessions"] == sessions).then_some(())
        })
        .await;
    }

    let empty_disk = tempfile::tempdir().unwrap();
    node.launch = node.launch.clone().env("TOLLGATE_DATA_DIR", empty_disk.path().to_str().unwrap());
    node.restart().await;
    node.ready().await;
    let after = served(client, INSPECT).await;
    assert_eq!(after.result()["content"], json!([{"type": "text", "text": FURNISHED}]));
}

#[tokio::test]
async fn a_single_node_migrates_whole_and_its_workspaces_go_with_their_account() {
    let mut single = Launch::new().env("TOLLGATE_SECRET_KEY", SECRET_KEY).start().await;
    let client = plugins::install(&single).await.with("x-run-id", "new");
    client.with("x-run-id", "old").bash("true").await.result();
    let paid = client.with("idempotency-key", "once").bash(FURNISH).await;
    let (bucket, records) = (tempfile::tempdir().unwrap(), single.calls("acme").await);
    let url = format!("file://{}", bucket.path().display());
    let cluster = Cluster::new().env("TOLLGATE_OBJECT_STORE", &url);
    let launch = single.launch.clone().env("TOLLGATE_DATABASE_URL", &cluster.database_url);
    let migrate = |args: &[&str], says: &str| {
        let output = launch.command("migrate").args(args).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(text.contains(says), "{text}");
        output.status.success()
    };
    assert!(!migrate(&["--object-store", &url], "in use"));
    single.signal(Signal::TERM);
    single.exit().await;
    assert!(!migrate(&[], "need --object-store"));
    assert!(migrate(&["--object-store", &url], "workspaces: 1"));
    assert!(
        launch.clone().try_start().await.err().unwrap().contains("a single node's data folder")
    );
    // A first start with the wrong key must not shut the right one out.
    assert!(
        cluster
            .launch(0, ALL_ROLES)
            .env("TOLLGATE_SECRET_KEY", "x".repeat(32))
            .try_start()
            .await
            .is_err()
    );

    let mut cluster = cluster.start(&[ALL_ROLES]).await;
    let node = &mut cluster.nodes[0];
    let client = client.at(&node.mcp);
    assert_eq!((node.calls("acme").await, node.settled("acme").await), (records, 2));
    assert_eq!(client.with("idempotency-key", "once").bash(FURNISH).await.bill(), paid.bill());
    assert_eq!(
        client.with("x-run-id", "old").bash("true").await.error()["data"]["superseded_by"],
        "new"
    );
    assert_eq!(
        client.bash(INSPECT).await.result()["content"],
        json!([{"type": "text", "text": FURNISHED}])
    );

    assert_eq!(client.call("door_make", json!({"name": "made"})).await.text(), "1");

    // What a background job does is saved with no call, and what it deletes is collected.
    client.bash("(sleep 4; rm big; echo from-$((1 + 1))-background > late) &").await.result();
    eventually("the home folder is saved", async || {
        let all = objects(bucket.path()).concat();
        (all.len() < 1 << 20 && String::from_utf8_lossy(&all).contains("from-2-background"))
            .then_some(())
    })
    .await;
    // A worker that comes back before any other has had the workspace keeps its own files.
    client.bash("echo unsaved > late").await.result();
    node.restart().await;
    assert_eq!(served(&client, "cat late").await.text(), "unsaved\n");

    node.delete("/v1/accounts/acme").await;
    eventually("no object is left", async || objects(bucket.path()).is_empty().then_some(())).await;
    let anew = node.tenant("acme", 100, computer()).await;
    assert_eq!(anew.bash("ls").await.text(), "README.md\n");
}

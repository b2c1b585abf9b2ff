use serde_json::json;
use tollgate_sandbox::{Area, Spec};

use crate::computer::Computer;

const DESCRIBE: &str = r"find ~ /mnt/user-data/outputs -mindepth 1 \( -type f -printf '%p %m %u %T@ ' -exec md5sum {} \; \) -o -printf '%p %y %m %l\n' | sort";

#[tokio::test]
async fn a_restore_brings_back_contents_modes_times_and_links() {
    let computer = Computer::start().await;
    computer.bash(r"mkdir -p d/e empty; echo 1 > d/e/f; echo 2 > g; chmod 710 g; chmod 555 d; ln -s /etc/hostname l; echo 3 > $'\xff'; echo 4 > /mnt/user-data/outputs/o").await;
    let before = computer.bash(DESCRIBE).await;
    computer.ok("sandbox.snapshot", json!({"name": "good"})).await;

    computer.bash("touch -r g /tmp/t; echo 9 > g; touch -r /tmp/t g; chmod 755 d; rm -r d l; touch d; mkdir -p l/x; rm /mnt/user-data/outputs/o; mkfifo p; sleep 100 &").await;
    let changed = computer.bash(&format!("{DESCRIBE} | grep -av '/p p'")).await;
    computer.ok("sandbox.snapshot", json!({})).await;
    assert_eq!(
        computer.ok("sandbox.restore", json!({"name": "good"})).await,
        "Restored snapshot good"
    );
    assert!(computer.sandbox.status().await.unwrap().processes.is_empty());
    assert_eq!(computer.bash(DESCRIBE).await, before);
    assert_eq!(computer.ok("sandbox.restore", json!({})).await, "Restored snapshot snapshot-2");
    assert_eq!(computer.bash(DESCRIBE).await, changed);
    computer
        .refused("sandbox.restore", json!({"name": "../absent"}), "only good, snapshot-2")
        .await;
}

#[tokio::test]
async fn a_second_snapshot_copies_only_what_changed() {
    let computer = Computer::start().await;
    computer.bash("rm README.md; head -c 1000000 /dev/urandom > large; echo 1 > small").await;
    let take = async || {
        computer.result("sandbox.snapshot", json!({})).await["structuredContent"]["copied_bytes"]
            .clone()
    };
    assert_eq!(take().await, 1_000_002);
    computer.bash("echo 22 > small").await;
    assert_eq!(take().await, 3);

    computer.ok("sandbox.snapshot", json!({"name": "snapshot-1", "delete": true})).await;
    let store = computer.sandbox.workspace().unwrap().dir(Area::Snapshots).unwrap();
    assert_eq!(store.read_dir("contents").unwrap().count(), 2);
    computer.bash("rm large").await;
    computer.ok("sandbox.restore", json!({})).await;
    assert_eq!(computer.bash("wc -c < large").await, "1000000\n");
}

#[tokio::test]
async fn snapshots_are_limited_in_number_depth_and_size() {
    let computer = Computer::start_with(Spec { disk_mb: 8, ..Spec::default() }).await;
    computer.refused("sandbox.restore", json!({}), "no snapshots").await;
    computer.bash("head -c 5M /dev/zero > large").await;
    computer.refused("sandbox.snapshot", json!({}), "disk limit").await;
    computer.bash("rm large; mkdir -p $(printf 'd/%.0s' {1..120})").await;
    computer.refused("sandbox.snapshot", json!({}), "100 deep").await;
    computer.bash("rm -r d").await;
    assert!(computer.sandbox.status().await.unwrap().disk_bytes.unwrap() < 1 << 20);

    for _ in 0..10 {
        computer.ok("sandbox.snapshot", json!({})).await;
    }
    computer.refused("sandbox.snapshot", json!({}), "limit of 10").await;
    computer.ok("sandbox.snapshot", json!({"name": "snapshot-3"})).await;

    let store = computer.sandbox.workspace().unwrap().dir(Area::Snapshots).unwrap();
    store.write("manifests/future", [2]).unwrap();
    computer
        .refused("sandbox.snapshot", json!({"name": "snapshot-1", "delete": true}), "newer")
        .await;
}

//! A single node whose store runs out of room.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::support::Answer;
use crate::support::node::Launch;
use crate::support::upstream::Mock;

/// A file system in memory, for as long as this lives.
struct SmallDisk(PathBuf);

impl SmallDisk {
    fn mount(&self, options: &str) {
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", options, "tmpfs"]).arg(&self.0);
        assert!(mount.status().unwrap().success());
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[tokio::test]
async fn a_full_disk_ends_the_process_and_loses_no_answered_call() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: only root can mount a small disk");
    }
    // The first fills under the write-ahead log, and the second under sled.
    for size in ["size=3m", "size=11m"] {
        let launch = Launch::new();
        let disk = SmallDisk(launch.path("data/store"));
        std::fs::create_dir_all(&disk.0).unwrap();
        disk.mount(size);
        let mut node = launch.clone().start().await;
        let upstream = Mock::paying(|seen| seen.says(&"x".repeat(200_000))).await;
        node.put("/v1/connectors/bank", upstream.definition()).await;
        let client = node.tenant("acme", 1000, json!({"capabilities": ["bank"]})).await;
        let keyed = |number: usize| client.with("idempotency-key", &number.to_string());

        let mut bills = Vec::new();
        let pay = client.message("tools/call", json!({"name": "bank_pay"}));
        while let Ok(response) = keyed(bills.len()).post(&pay).send().await {
            let answer = Answer::read(response).await;
            if answer.status != 200 || answer.json().get("error").is_some() {
                break;
            }
            bills.push(answer.bill().clone());
        }
        assert!(!node.exit().await.success() && node.log().contains("No space"), "{}", node.log());
        assert!((5..100).contains(&bills.len()));

        disk.mount("remount,size=100m");
        node.restart().await;
        let paid = upstream.all("tools/call").len();
        for (number, bill) in bills.iter().enumerate() {
            assert_eq!(keyed(number).call("bank_pay", json!({})).await.bill(), bill);
        }
        assert_eq!(upstream.all("tools/call").len(), paid);
        assert!((bills.len()..=paid).contains(&(node.settled("acme").await as usize)));
    }
}

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tokio_util::sync::CancellationToken;
use tollgate_sandbox::{Error, Mount, Spec};

use crate::node::*;

const DATA_DIR: &str = "DOOMED_NODE_DATA_DIR";
const SECONDS: &str = "DOOMED_NODE_SECONDS";

/// The host's `/proc` folder for the `sleep SECONDS` among the descendants of `pid`.
fn find_sleep(pid: &str, seconds: &str) -> Option<PathBuf> {
    let process = Path::new("/proc").join(pid);
    if fs::read_to_string(process.join("cmdline")).ok()? == format!("sleep\0{seconds}\0") {
        return Some(process);
    }
    let threads = fs::read_dir(process.join("task")).ok()?.flatten();
    let children = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
    children.collect::<String>().split_whitespace().find_map(|child| find_sleep(child, seconds))
}

async fn sleeper(seconds: &str) -> PathBuf {
    eventually("the job runs", async || find_sleep("self", seconds).is_some()).await;
    find_sleep("self", seconds).unwrap()
}

/// The folders of the node's cgroups that `process` is in.
fn node_cgroups(process: &Path) -> Vec<PathBuf> {
    let memberships = fs::read_to_string(process.join("cgroup")).unwrap();
    let ours =
        memberships.lines().filter(|line| line.contains("/tollgate-sandboxes-")).map(|line| {
            let [_, controllers, path] = line.splitn(3, ':').collect::<Vec<_>>()[..] else {
                unreachable!()
            };
            Path::new(&format!("/sys/fs/cgroup/{controllers}{path}")).parent().unwrap().to_owned()
        });
    ours.inspect(|folder| assert!(folder.exists(), "{folder:?}")).collect()
}

fn loop_devices_on(data: &Path) -> usize {
    let backing =
        |entry: fs::DirEntry| fs::read_to_string(entry.path().join("loop/backing_file")).ok();
    let files = fs::read_dir("/sys/block").unwrap().flatten().filter_map(backing);
    files.filter(|file| Path::new(file).starts_with(data)).count()
}

#[tokio::test]
#[ignore = "the node that another test starts and kills"]
async fn doomed_node() {
    let (Ok(data), Ok(seconds)) = (std::env::var(DATA_DIR), std::env::var(SECONDS)) else { return };
    let node = Node::start_with(|config| config.data_dir = data.into()).await;
    fs::remove_dir(node.data.path()).unwrap();
    let sandbox = node.open("c").await;
    ok(&sandbox, &format!("echo kept > note; setsid sleep {seconds} &")).await;
    println!("\nready");
    tokio::time::sleep(PATIENCE).await;
}

#[tokio::test]
async fn a_killed_node_leaves_no_process_cgroup_or_device_and_its_files_stay() {
    let (data, seconds) = (tempfile::tempdir().unwrap(), format!("1000.{}", std::process::id()));
    let mut doomed = Command::new("/proc/self/exe")
        .args(["--exact", "lifecycle::doomed_node", "--ignored", "--nocapture"])
        .env(DATA_DIR, data.path())
        .env(SECONDS, &seconds)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    assert!(
        BufReader::new(doomed.stdout.as_mut().unwrap())
            .lines()
            .any(|line| line.unwrap() == "ready")
    );
    let job = sleeper(&seconds).await;
    let cgroups = node_cgroups(&job);
    assert_eq!(loop_devices_on(data.path()) > 0, is_root());
    assert!(
        !fs::read_to_string("/proc/self/mountinfo")
            .unwrap()
            .contains(data.path().to_str().unwrap())
    );

    doomed.kill().unwrap();
    doomed.wait().unwrap();
    eventually("the job is gone", async || !job.exists()).await;
    eventually("the cgroups are gone", async || cgroups.iter().all(|folder| !folder.exists()))
        .await;
    eventually("the devices are free", async || loop_devices_on(data.path()) == 0).await;

    // As if the process that cleans up had been killed too.
    cgroups.iter().for_each(|folder| fs::create_dir_all(folder.join("0")).unwrap());
    let node = Node::start_with(|config| config.data_dir = data.path().into()).await;
    eventually("stale cgroups are gone", async || cgroups.iter().all(|folder| !folder.exists()))
        .await;
    assert_eq!(ok(&node.open("c").await, "cat note").await, "kept\n");
}

#[tokio::test]
async fn a_sandbox_ends_with_its_last_handle() {
    let node = Node::start().await;
    let (sandbox, seconds) = (node.open("c").await, format!("1001.{}", std::process::id()));
    ok(&sandbox, &format!("sleep {seconds} &")).await;
    let job = sleeper(&seconds).await;
    drop(sandbox);
    eventually("the job is gone", async || !job.exists()).await;
}

#[tokio::test]
async fn calls_in_a_sandbox_that_stops_are_told_so() {
    let node = Node::start().await;
    let (sandbox, stop) = (node.open("c").await, CancellationToken::new());
    let (during, (), ()) =
        tokio::join!(sandbox.run("sleep 1000", PATIENCE, &stop, |_| {}), sandbox.died(), async {
            until_running(&sandbox, "sleep 1000").await;
            sandbox.stop().await;
        });
    assert!(matches!(during, Err(Error::Dead)), "{during:?}");
    assert!(matches!(sandbox.run("true", PATIENCE, &stop, |_| {}).await, Err(Error::Dead)));
}

#[tokio::test]
async fn a_missing_mount_is_named_and_spoils_nothing() {
    let node = Node::start().await;
    let mounts = vec![Mount { host: node.data.path().join("absent"), inside: "/opt/x".into() }];
    let error = node
        .sandboxes
        .open(&id("a", "c"), &Spec { mounts, ..Spec::default() })
        .await
        .err()
        .unwrap();
    assert!(error.to_string().contains("absent"), "{error}");
    node.open("c").await;
}

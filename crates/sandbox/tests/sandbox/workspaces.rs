use std::io::{Read, Write};
use std::os::fd::AsRawFd;

use tollgate_sandbox::{Area, Config, Sandboxes, Spec};

use crate::node::*;

#[tokio::test]
async fn files_outlive_their_sandbox_and_their_node_but_scratch_does_not() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    ok(&sandbox, "test -s README.md; echo 1 > a; echo 2 > /mnt/user-data/outputs/b; touch /tmp/c")
        .await;
    node.sandboxes.shutdown().await;
    assert!(!sandbox.is_alive());
    let again = Node::start_with(|config| config.data_dir = node.data.path().into()).await;
    assert_eq!(
        ok(&again.open("c").await, "cat a /mnt/user-data/outputs/b; ls /tmp").await,
        "1\n2\n"
    );
}

#[tokio::test]
async fn a_workspace_whose_folders_a_power_cut_took_gets_them_again() {
    let node = Node::start().await;
    let workspace = node.sandboxes.workspace(&id("a", "c"), 5120).await.unwrap();
    for area in [Area::Home, Area::Outputs] {
        let uploads = workspace.dir(Area::Uploads).unwrap();
        let beside = format!("/proc/self/fd/{}/../{}", uploads.as_raw_fd(), area.folder());
        std::fs::remove_dir_all(beside).unwrap();
    }
    drop(workspace);
    ok(&node.open("c").await, "test -s README.md && touch /mnt/user-data/outputs/a").await;
}

#[tokio::test]
async fn what_the_node_writes_belongs_to_the_sandboxs_user() {
    let node = Node::start().await;
    let workspace = node.sandboxes.workspace(&id("a", "c"), 5120).await.unwrap();
    for area in [Area::Uploads, Area::Home, Area::Home] {
        let mut file = workspace.create_file(area, "in/data.txt".as_ref()).unwrap();
        file.write_all(b"hello\n").unwrap();
        file.commit().unwrap();
    }
    workspace.create_file(Area::Home, "in/unfinished".as_ref()).unwrap().write_all(b"x").unwrap();
    let sandbox = node.open("c").await;
    let text = ok(
        &sandbox,
        "cat /mnt/user-data/uploads/in/*; ls -A in; stat -c %U in in/*; echo more >> in/data.txt",
    )
    .await;
    assert_eq!(text, "hello\ndata.txt\nassistant\nassistant\n");
    assert_eq!(workspace.dir(Area::Home).unwrap().read("in/data.txt").unwrap(), b"hello\nmore\n");
}

#[tokio::test]
async fn the_node_follows_no_link_out_of_a_workspace_and_waits_on_no_pipe() {
    let node = Node::start().await;
    let marker = node.data.path().join("marker");
    std::fs::write(&marker, "host").unwrap();
    let sandbox = node.open("c").await;
    let (file, folder) = (marker.display(), node.data.path().display());
    ok(&sandbox, &format!("ln -s {file} file; ln -s {folder} folder; ln -s ../../../../../../marker up; mkfifo pipe")).await;
    let workspace = sandbox.workspace().unwrap();
    for path in
        ["file", "folder/marker", "up", "pipe", "../home/README.md", marker.to_str().unwrap()]
    {
        assert!(workspace.open_file(Area::Home, path.as_ref()).is_err(), "{path}");
    }
    assert!(workspace.create_file(Area::Home, "folder/new".as_ref()).is_err());
    workspace.create_file(Area::Home, "file".as_ref()).unwrap().commit().unwrap();
    assert_eq!(std::fs::read_to_string(marker).unwrap(), "host");
}

#[tokio::test]
async fn a_file_that_is_still_open_shares_one_file_system_with_the_next_sandbox() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    ok(&sandbox, "echo one > log").await;
    let mut download = sandbox.workspace().unwrap().open_file(Area::Home, "log".as_ref()).unwrap();
    sandbox.stop().await;
    ok(&node.open("c").await, "echo two >> log").await;
    let mut text = String::new();
    download.read_to_string(&mut text).unwrap();
    assert_eq!(text, "one\ntwo\n");
}

#[tokio::test]
async fn a_changed_disk_limit_applies_at_the_next_start_and_loses_nothing() {
    let node = Node::start().await;
    let open = async |disk_mb| node.open_with("c", &Spec { disk_mb, ..Spec::default() }).await;
    let describe = "stat -c '%n %a %h %U %Y %s' a b c; readlink c; md5sum a";
    let small = open(16).await;
    let before = ok(
        &small,
        &format!("head -c 8M /dev/urandom > a; chmod 750 a; ln a b; ln -s a c; {describe}"),
    )
    .await;
    fails(&small, "head -c 30M /dev/zero > big; s=$?; rm big; exit $s").await;
    small.stop().await;

    let large = open(64).await;
    assert_eq!(
        ok(&large, &format!("head -c 30M /dev/zero > big && rm big && {describe}")).await,
        before
    );
    large.stop().await;

    let too_small = open(4).await;
    assert_eq!(ok(&too_small, describe).await, before);
    assert_ne!(run(&too_small, "head -c 12M /dev/zero > big").await.0.limit, None);
}

#[tokio::test]
async fn workspaces_are_listed_and_removed_with_their_sandboxes() {
    let node = Node::start().await;
    let (one, two) = (node.open("one").await, node.open("two").await);
    ok(&one, "touch marker; mkdir -p locked/in; chmod 0 locked").await;
    node.sandboxes.workspace(&id("b", "one"), 5120).await.unwrap();
    assert_eq!(node.sandboxes.workspaces().await.unwrap().len(), 3);

    node.sandboxes.remove_workspace(&id("a", "one")).await.unwrap();
    assert!(!one.is_alive() && two.is_alive());
    assert!(node.sandboxes.existing_workspace(&id("a", "one")).await.unwrap().is_none());
    assert_eq!(ok(&node.open("one").await, "ls").await, "README.md\n");

    node.sandboxes.remove_account(&"a".parse().unwrap()).await.unwrap();
    assert!(!two.is_alive());
    assert_eq!(node.sandboxes.workspaces().await.unwrap(), [id("b", "one")]);
}

#[tokio::test]
async fn a_data_folder_in_use_or_of_a_newer_layout_is_refused_untouched() {
    let node = Node::start().await;
    let refusal =
        async || Sandboxes::start(Config::new(node.data.path())).await.err().unwrap().cause;
    assert!(refusal().await.contains("another process"));
    node.sandboxes.shutdown().await;

    let root = node.data.path().join("workspaces");
    std::fs::write(root.join("layout"), "2\n").unwrap();
    std::fs::write(root.join("scratch/theirs"), "").unwrap();
    assert!(refusal().await.contains("layout 2"));
    assert!(root.join("scratch/theirs").exists());
}

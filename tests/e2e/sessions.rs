//! Workspaces and their sandboxes, as callers meet them.

use serde_json::json;

use crate::support::node::Launch;
use crate::support::{Client, Node, Sleeper};

async fn leave_running(client: &Client) -> Sleeper {
    let sleeper = Sleeper::new();
    client.bash(&format!("echo kept > file; {} &", sleeper.command())).await.result();
    sleeper.started().await;
    sleeper
}

#[tokio::test]
async fn the_computer_tools_work_as_root_and_as_an_ordinary_user() {
    for launch in [Launch::new(), Launch::new().unprivileged()] {
        std::fs::write(launch.path("marker"), "of the host").unwrap();
        let node = launch.start().await;
        let client = node.tenant("acme", 100, json!({})).await;
        let path = "/mnt/user-data/outputs/notes.txt";
        let created =
            client.call("create_file", json!({"path": path, "file_text": "one\r\ntwo\r\n"})).await;
        assert_eq!(created.text(), format!("Successfully created {path}"));
        let replaced = client
            .call("str_replace", json!({"path": path, "old_str": "one\ntwo", "new_str": "1\n2"}))
            .await;
        assert_eq!(replaced.text(), format!("Successfully replaced text in {path}"));
        assert_eq!(client.bash(&format!("cat {path}")).await.text(), "1\r\n2\r\n");
        let viewed = client
            .call("view", json!({"path": "/home/assistant/README.md", "view_range": [1, 40]}))
            .await;
        assert!(viewed.text().starts_with("     1\t"), "{viewed:?}");
        let probe = client.bash(&format!("cat {}", node.launch.path("marker").display())).await;
        assert!(probe.text().contains("No such file"), "{probe:?}");
    }
}

#[tokio::test]
async fn start_up_says_when_limits_are_only_polled() {
    let node = Launch::new().unprivileged().start().await;
    assert!(node.welcome.contains("polled"), "{}", node.welcome);
}

#[tokio::test]
async fn a_workspace_belongs_to_one_account_subject_and_chat() {
    let node = Node::start().await;
    let alice = node.tenant("acme", 100, json!({})).await.with("x-chat-id", "Plans");
    let front_end = node.key("acme", json!({"subject": "chat", "delegates": true})).await;
    let (first_user, second_user) = (
        front_end.with("x-user-email", "a@example.com"),
        front_end.with("x-user-email", "b@example.com"),
    );
    for owner in [&alice, &first_user] {
        owner.bash("touch mine").await.result();
    }
    let sees = async |client: Client| client.bash("ls mine").await.result()["isError"] == false;
    assert!(sees(alice.with("x-chat-id", "plans")).await);
    assert!(
        sees(
            alice
                .without("x-chat-id")
                .with("x-openwebui-chat-id", "PLANS")
                .with("x-user-email", "ignored@example.com")
        )
        .await
    );
    assert!(sees(first_user.with("x-chat-id", "default")).await);
    for stranger in [
        alice.without("x-chat-id"),
        alice.with("x-chat-id", "../plans"),
        node.key("acme", json!({"subject": "bob"})).await.with("x-chat-id", "plans"),
        node.tenant("other", 100, json!({})).await.with("x-chat-id", "plans"),
        second_user,
        front_end,
    ] {
        assert!(!sees(stranger).await);
    }
}

#[tokio::test]
async fn an_idle_sandbox_stops_and_its_files_stay() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let job = leave_running(&client).await;
    assert_eq!(node.get("/v1/nodes").await["items"][0]["sessions"], 1);
    node.patch("/v1/accounts/acme/gateways/main", json!({"sandbox": {"idle_seconds": 1}})).await;
    job.died().await;
    assert_eq!(client.bash("sleep 2; cat file").await.text(), "kept\n");
}

#[tokio::test]
async fn at_a_cap_the_longest_idle_sandbox_stops() {
    let node = Launch::new()
        .args(["--max-sandboxes", "3", "--max-sandboxes-per-account", "2"])
        .start()
        .await;
    let (acme, other) =
        (node.tenant("acme", 100, json!({})).await, node.tenant("other", 100, json!({})).await);
    let neighbour = leave_running(&other).await;
    let (oldest, newer) = (
        leave_running(&acme.with("x-chat-id", "1")).await,
        leave_running(&acme.with("x-chat-id", "2")).await,
    );
    let newest = leave_running(&acme.with("x-chat-id", "3")).await;
    assert_eq!(
        [&neighbour, &oldest, &newer, &newest].map(Sleeper::is_alive),
        [true, false, true, true]
    );

    node.tenant("third", 100, json!({})).await.bash("true").await.result();
    assert_eq!([&neighbour, &newer, &newest].map(Sleeper::is_alive), [false, true, true]);
    assert_eq!(acme.with("x-chat-id", "1").bash("cat file").await.text(), "kept\n");
}

#[tokio::test]
async fn when_every_sandbox_is_busy_a_call_is_refused_free() {
    let node = Launch::new().args(["--max-sandboxes", "1"]).start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let sleeper = Sleeper::new();
    let _busy = client.stream_bash(&sleeper.command()).await;
    sleeper.started().await;
    let refused = client.with("x-chat-id", "second").bash("true").await;
    let data = &refused.error()["data"];
    assert_eq!(
        (&data["reason"], &data["cost"], data.get("ambiguous_commit")),
        (&json!("at_capacity"), &json!(0), None)
    );
    assert!(sleeper.is_alive());
}

#[tokio::test]
async fn a_gateways_limits_reach_its_sandbox_and_spare_a_neighbour() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let neighbour = node.tenant("other", 100, json!({})).await;
    client.bash("echo kept > file").await.result();
    node.patch(
        "/v1/accounts/acme/gateways/main",
        json!({"sandbox": {"disk_mb": 64, "memory_mb": 64}}),
    )
    .await;
    let inside = "test -d /mnt/user-data/outputs -a \"$HOME\" = /home/assistant || exit 0";
    let hog =
        client.bash(&format!("{inside}; x=$(head -c 300M /dev/zero | tr '\\0' x); sleep 5")).await;
    assert!(hog.text().to_lowercase().contains("memory"), "{hog:?}");
    let filler = client.bash(&format!("{inside}; head -c 200M /dev/zero > big && sleep 20")).await;
    assert_eq!(filler.result()["isError"], true, "{filler:?}");
    assert_eq!(neighbour.bash("head -c 1M /dev/zero > fine; echo ok").await.text(), "ok\n");
    assert_eq!(client.bash("rm big; cat file").await.text(), "kept\n");
    assert_eq!(node.settled("acme").await, 4);
}

#[tokio::test]
async fn deleting_an_account_removes_its_sandboxes_files_and_runs() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    client.with("x-run-id", "one").bash("true").await.result();
    let job = leave_running(&client.with("x-run-id", "two")).await;
    node.delete("/v1/accounts/acme").await;
    assert!(!job.is_alive());
    client.bash("true").await.problem(401);

    let successor = node.tenant("acme", 5, json!({})).await;
    assert_eq!(successor.with("x-run-id", "one").bash("ls").await.text(), "README.md\n");
    assert_eq!(node.settled("acme").await, 1);
}

//! The executor and the gateway's signals behave alike when they are local and when each role has a
//! node of its own.

use serde_json::json;

use super::{chat, computer, sees_a_worker};
use crate::support::node::Launch;
use crate::support::upstream::Mock;
use crate::support::{Client, Cluster, Node, Sleeper, client};

/// `one` and `other` are the same caller, on two gateways if there are two.
async fn exercise(admin: &Node, one: &Client, other: &Client) {
    let mut stream =
        one.stream_bash("echo early; until [ -e go ]; do sleep 0.02; done; echo late").await;
    assert_eq!(stream.next().await.unwrap()["params"]["data"], "early\n");
    other.bash("touch go").await.result();
    assert_eq!(stream.response().await["result"]["content"][0]["text"], "early\nlate\n");

    let sleeper = Sleeper::new();
    let stream = one.stream_bash(&sleeper.command()).await;
    sleeper.started().await;
    other.notify("notifications/cancelled", json!({"requestId": stream.request["id"]})).await;
    assert_eq!(stream.response().await["error"]["data"]["reason"], "cancelled");
    assert!(!sleeper.is_alive());

    let stream = one.with("x-run-id", "old").stream_bash(&sleeper.command()).await;
    sleeper.started().await;
    other.with("x-run-id", "new").bash("true").await.result();
    assert!(!sleeper.is_alive());
    assert_eq!(stream.response().await["error"]["data"]["superseded_by"], "new");
    assert_eq!(
        one.with("x-run-id", "old").bash("true").await.error()["data"]["run_superseded"],
        true
    );

    let [first, second] = [one, other].map(|client| client.with("idempotency-key", "once"));
    let append = "sleep 0.2; echo x >> log; cat log";
    let (first, second) = tokio::join!(first.bash(append), second.bash(append));
    assert_eq!((first.text(), second.text(), first.bill()), ("x\n", "x\n", second.bill()));

    let upstream = Mock::paying(|seen| seen.says("paid")).await;
    admin.put("/v1/accounts/acme/connectors/bank", upstream.definition()).await;
    let settings = json!({"capabilities": ["computer", "bank"]});
    admin.patch("/v1/accounts/acme/gateways/main", settings).await;
    assert_eq!(one.call("bank_pay", json!({})).await.text(), "paid");
    assert_eq!(upstream.all("tools/call").len(), 1);

    let stream = chat(other, "stopped").stream_bash(&sleeper.command()).await;
    sleeper.started().await;
    let sessions = admin.get("/v1/sessions").await;
    let sessions = sessions["items"].as_array().unwrap();
    let session = sessions.iter().find(|session| session["chat"] == "stopped").unwrap();
    admin.delete(&format!("/v1/sessions/{}", session["id"].as_str().unwrap())).await;
    assert_eq!(stream.response().await["error"]["data"]["reason"], "session_stopped");
    assert_eq!(admin.settled("acme").await, 8);
}

#[tokio::test]
async fn on_a_single_node() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, computer()).await;
    exercise(&node, &client, &client).await;
}

#[tokio::test]
async fn with_a_node_for_each_role() {
    let cluster = Cluster::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let launches = vec![
        cluster.launch(0, "gateway"),
        cluster.launch(1, "gateway"),
        cluster.launch(2, "ledger,limiter").env("TOLLGATE_CLUSTER_LISTEN", port.to_string()),
        cluster.launch(3, "executor").unprivileged(),
    ];
    let cluster = cluster.add(launches).await;
    let clients = cluster.tenant("acme", 100, computer()).await;
    assert!(cluster.nodes[3].welcome.contains("hosts no sandboxes"));
    assert_eq!(clients[0].tool_names().await, [""; 0]);

    let worker = cluster.launch(4, "executor").env("TOLLGATE_MAX_SESSIONS", "2");
    let cluster = cluster.add(vec![worker]).await;
    tokio::join!(sees_a_worker(&clients[0]), sees_a_worker(&clients[1]));
    exercise(&cluster.nodes[0], &clients[0], &clients[1]).await;

    let full = chat(&clients[0], "third").with("accept", "application/json").bash("true").await;
    assert_eq!(
        (&full.error()["data"]["retryable"], full.header("retry-after")),
        (&json!(true), "1")
    );
    let nodes = cluster.nodes[4].get("/v1/nodes").await;
    let ledger = json!({"id": "n2", "roles": ["ledger", "limiter"], "state": "ready", "shards": 64, "sessions": 0});
    assert_eq!(nodes["items"][2], ledger);

    // A stranger who trusts whatever certificate the node shows still has none of its own.
    let trusting = reqwest::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .build()
        .unwrap();
    for (http, scheme) in [(trusting, "https"), (client::http(), "http")] {
        let asked =
            http.post(format!("{scheme}://{port}/tollgate.v1.Ledger/Exchange")).send().await;
        assert!(asked.is_err(), "{asked:?}");
    }
    let stranger = cluster.launch(5, "gateway").env("TOLLGATE_SECRET_KEY", "x".repeat(32));
    assert!(stranger.try_start().await.err().unwrap().contains("TOLLGATE_SECRET_KEY"));
}

#[tokio::test]
async fn settings_that_cannot_make_a_cluster_are_refused() {
    let cluster = Cluster::new();
    for (launch, complaint) in [
        (cluster.launch(0, "gateway").env("TOLLGATE_SECRET_KEY", ""), "needs TOLLGATE_SECRET_KEY"),
        (
            cluster.launch(0, "gateway").env("TOLLGATE_ADMIN_TOKEN", ""),
            "needs TOLLGATE_ADMIN_TOKEN",
        ),
        (cluster.launch(0, "ledger"), "go together"),
        (Launch::new().args(["--roles", "gateway"]), "--roles needs --database-url"),
    ] {
        let log = launch.try_start().await.err().unwrap();
        assert!(log.contains(complaint), "{log}");
    }
}

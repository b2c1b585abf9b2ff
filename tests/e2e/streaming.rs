//! Output as it appears, heartbeats, cancellation and the request timeout.

use serde_json::json;

use crate::support::client::STATELESS;
use crate::support::node::Launch;
use crate::support::{Node, Sleeper, eventually};

#[tokio::test]
async fn output_arrives_while_the_command_runs() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let cases = [
        (client.clone(), "notifications/message", "data"),
        (
            client.revision("2025-11-25").with_meta("progressToken", json!("p")),
            "notifications/progress",
            "message",
        ),
        (
            client.revision(STATELESS).with_meta("io.modelcontextprotocol/logLevel", json!("info")),
            "notifications/message",
            "data",
        ),
    ];
    for (client, method, field) in cases {
        let mut stream = client
            .stream_bash("echo first; until rm go 2>/dev/null; do sleep 0.02; done; echo second")
            .await;
        let first = stream.next().await.unwrap();
        assert_eq!(
            (&first["method"], &first["params"][field]),
            (&json!(method), &json!("first\n"))
        );
        client.bash("touch go").await.result();
        assert_eq!(stream.response().await["result"]["content"][0]["text"], "first\nsecond\n");
    }
}

#[tokio::test]
async fn a_client_that_wants_no_log_gets_only_the_result() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    assert_eq!(client.revision(STATELESS).bash("echo hi").await.messages.len(), 1);
    let session = client.initialize(json!({})).await;
    session.rpc("logging/setLevel", json!({"level": "warning"})).await.result();
    assert_eq!(session.bash("echo hi").await.messages.len(), 1);
    assert_eq!(client.bash("echo hi").await.messages.len(), 2);
}

#[tokio::test]
async fn at_most_a_megabyte_of_output_is_streamed() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await.with_meta("progressToken", json!(7));
    let answer = client.bash("yes é | head -c 3000000; echo end").await;
    let notices: Vec<_> =
        answer.messages.iter().filter_map(|message| message.get("params")).collect();
    let streamed: usize =
        notices.iter().map(|notice| notice["message"].as_str().unwrap().len()).sum();
    assert!((500_000..=1_000_000).contains(&streamed), "{streamed}");
    assert!(notices.is_sorted_by(|a, b| a["progress"].as_f64() < b["progress"].as_f64()));
    assert!(answer.text().ends_with("é\nend\n") && answer.text().chars().count() < 30_200);
}

#[tokio::test]
async fn a_quiet_stream_has_heartbeats_and_outlasts_the_request_timeout() {
    let node = Launch::new().args(["--request-timeout", "1s"]).start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let watching = client.with_meta("progressToken", json!("p"));
    let (plain, watched) = tokio::join!(client.bash("sleep 16"), watching.bash("sleep 16"));
    assert!(plain.body.starts_with(": heartbeat\n\n"), "{plain:?}");
    assert_eq!(watched.messages[0]["method"], "notifications/progress");
    assert_eq!((plain.text(), watched.text()), ("[No output]", "[No output]"));
}

#[tokio::test]
async fn with_no_reply_begun_the_request_timeout_is_a_504() {
    let node = Launch::new().args(["--request-timeout", "2s"]).start().await;
    let client = node.tenant("acme", 100, json!({})).await.with("accept", "application/json");
    let sleeper = Sleeper::new();
    let answer = client.bash(&sleeper.command()).await;
    answer.problem(504);
    assert!(!sleeper.is_alive());
    assert_eq!(node.settled("acme").await, 1);
    let record = &node.calls("acme").await[0];
    assert_eq!(
        (&record["id"], &record["outcome"]),
        (&answer.json()["call_id"], &json!("ambiguous"))
    );
}

#[tokio::test]
async fn only_its_own_caller_can_cancel_a_call() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let sleeper = Sleeper::new();
    let stream = client.stream_bash(&format!("setsid {} & wait", sleeper.command())).await;
    sleeper.started().await;
    let cancellation = json!({"requestId": stream.request["id"]});

    let bob = node.key("acme", json!({"subject": "bob"})).await;
    assert_eq!(bob.notify("notifications/cancelled", cancellation.clone()).await.status, 202);
    assert_eq!(
        client
            .with("x-chat-id", "other")
            .notify("notifications/cancelled", cancellation.clone())
            .await
            .status,
        202
    );
    client.bash("true").await.result();
    assert!(sleeper.is_alive());

    client.notify("notifications/cancelled", cancellation).await;
    assert_eq!(stream.response().await["error"]["data"]["reason"], "cancelled");
    assert!(!sleeper.is_alive());
    assert_eq!(node.settled("acme").await, 2);
    assert!(node.calls("acme").await.iter().any(|call| call["outcome"] == "cancelled"));
}

#[tokio::test]
async fn leaving_cancels_a_stateless_call_and_not_an_older_one() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    for accept in ["text/event-stream", "application/json"] {
        let (outlives, is_cancelled) = (Sleeper::new(), Sleeper::new());
        let (older, newer) =
            (client.with("accept", accept), client.revision(STATELESS).with("accept", accept));
        let (first, second) = (
            format!(
                "{} & until rm go 2>/dev/null; do sleep 0.02; done; kill $!",
                outlives.command()
            ),
            is_cancelled.command(),
        );
        tokio::select! {
            _ = async { tokio::join!(older.bash(&first), newer.bash(&second)) } => panic!("neither call should end"),
            _ = async { tokio::join!(outlives.started(), is_cancelled.started()) } => {}
        }
        is_cancelled.died().await;
        assert!(outlives.is_alive());
        client.bash("touch go").await.result();
        node.settled("acme").await;
    }
    let outcomes = eventually("all six calls are recorded", async || {
        Some(node.calls("acme").await).filter(|calls| calls.len() == 6)
    })
    .await;
    assert_eq!(outcomes.iter().filter(|call| call["outcome"] == "cancelled").count(), 2);
    assert_eq!(outcomes.iter().filter(|call| call["outcome"] == "ok").count(), 4);
}

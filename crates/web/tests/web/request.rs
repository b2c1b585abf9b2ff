use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::http::{HeaderMap, Method};
use axum::routing::any;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tollgate_tool::Failure;

use crate::{new_call, run, run_as, serve, web};

async fn echo() -> String {
    let echo = |method: Method, headers: HeaderMap, body: String| async move {
        format!("{method} {headers:?} {body}")
    };
    serve(Router::new().route("/", any(echo)).route("/big", any("x".repeat(3 << 20)))).await
}

#[tokio::test]
async fn a_request_arrives_as_described_with_its_idempotency_key() {
    let mut call = new_call();
    call.upstream_key = Some("k1".into());
    let arguments = format!(
        r#"{{"url": "{}", "method": "POST", "body": {{"n": 1.10}},
            "headers": {{"X-A": "b", "Content-Length": "1"}}}}"#,
        echo().await
    );
    let text = run_as(&call, &web(), "http_request", arguments).await.unwrap();
    assert!(text.starts_with("HTTP 200 OK\ncontent-type: text/plain"), "{text}");
    for part in [
        "\n\nPOST ",
        r#""x-a": "b""#,
        r#""idempotency-key": "k1""#,
        "application/json",
        r#" {"n": 1.10}"#,
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    assert!(call.started().is_some());
}

#[tokio::test]
async fn error_statuses_large_bodies_and_bad_headers_are_reported() {
    let server = echo().await;
    let send = async |path: &str, headers| {
        run(&web(), "http_request", json!({"url": format!("{server}{path}"), "headers": headers}))
            .await
    };
    assert!(send("/none", json!(null)).await.starts_with("error: HTTP 404 Not Found"));
    let big = send("/big", json!({})).await;
    assert!(big.len() < (2 << 20) + 1000 && big.contains("limit of 2 MB"));
    assert!(send("/", json!({"a": "b\r\nc: d"})).await.starts_with("error: The header \"a\""));
    assert!(send("/", json!({"Host": "else.test"})).await.contains("comes from the URL"));
}

#[tokio::test]
async fn a_lost_answer_is_ambiguous_only_for_an_unsafe_method_and_is_never_retried() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let requests = Arc::new(AtomicUsize::new(0));
    let count = requests.clone();
    tokio::spawn(async move {
        loop {
            let (mut socket, _) = listener.accept().await.unwrap();
            socket.read_u8().await.unwrap();
            count.fetch_add(1, Ordering::SeqCst);
        }
    });
    let send = async |method| {
        run_as(&new_call(), &web(), "http_request", json!({"url": url, "method": method})).await
    };
    assert!(matches!(send("POST").await, Err(Failure::AnswerLost { .. })));
    assert!(send("GET").await.unwrap().starts_with("error: No answer came"));
    assert_eq!(requests.load(Ordering::SeqCst), 2);
}

#[tokio::test]
async fn a_stopped_call_closes_its_connection() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let arguments = json!({"url": format!("http://{}", listener.local_addr().unwrap())});
    let (call, web) = (new_call(), web());
    let server = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.read_u8().await.unwrap();
        call.stop.cancel();
        socket.read_to_end(&mut Vec::new()).await.unwrap();
    };
    let (result, ()) = tokio::join!(run_as(&call, &web, "http_request", arguments), server);
    assert_eq!(result, Err(Failure::Stopped));
}

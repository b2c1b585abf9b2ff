//! Credentials reach their upstream, and nobody else.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::response::IntoResponse;
use http::HeaderMap;
use serde_json::{Value, json};

use crate::client::{call_by, connector, reason, run};
use crate::mock::{Mock, hanging, status};

fn oauth(upstream: &Mock, tokens: &Mock) -> Value {
    json!({"kind": "mcp", "url": upstream.url, "auth": {"type": "oauth_client_credentials",
        "token_url": tokens.url, "client_id": "me", "client_secret": "p&ss word", "scope": "a b"}})
}

#[tokio::test]
async fn headers_basic_and_a_urls_user_become_authorization() {
    let upstream = Mock::legacy(|seen| seen.says(seen.header("authorization"))).await;
    let basic = json!({"type": "basic", "username": "me", "password": "p@ss"});
    for definition in [
        json!({"kind": "mcp", "url": upstream.url, "headers": {"Authorization": "Basic bWU6cEBzcw==\n"}}),
        json!({"kind": "mcp", "url": upstream.url, "auth": basic}),
        json!({"kind": "mcp", "url": upstream.url.replace("//", "//me:p%40ss@")}),
    ] {
        let sent = run(&connector(definition), "who", &call_by("alice")).await;
        assert_eq!(sent.unwrap(), "Basic bWU6cEBzcw==");
    }
}

#[tokio::test]
async fn a_callers_own_credential_serves_only_that_caller() {
    let upstream = Mock::legacy(|seen| seen.says(seen.header("authorization"))).await;
    let shared = upstream.connector();
    for token in ["first", "renewed"] {
        let own = HeaderMap::from_iter([(http::header::AUTHORIZATION, token.parse().unwrap())]);
        let sent = run(&shared.with_credential(own), "who", &call_by("alice")).await;
        assert_eq!(sent.unwrap(), token);
        assert_eq!(run(&shared, "who", &call_by("bob")).await.unwrap(), "");
    }
}

#[tokio::test]
async fn a_token_is_fetched_once_and_again_when_it_is_refused() {
    let issued = AtomicUsize::new(0);
    let tokens = Mock::http(move |seen| match seen.text.contains("client_secret=p%26ss+word") {
        true => axum::Json(json!({"access_token": issued.fetch_add(1, SeqCst).to_string()}))
            .into_response(),
        false => status(401),
    });
    let upstream = Mock::legacy(|seen| match seen.header("authorization") {
        "Bearer 0" => status(401),
        token => seen.says(token),
    });
    let (tokens, upstream) = (tokens.await, upstream.await);
    let connector = connector(oauth(&upstream, &tokens));
    for caller in ["alice", "bob"] {
        assert_eq!(run(&connector, "who", &call_by(caller)).await.unwrap(), "Bearer 1");
    }
    let asked = tokens.all("POST");
    assert_eq!(asked.len(), 4);
    assert_eq!(asked[0].text, "grant_type=client_credentials&scope=a+b");
    assert_eq!(asked[0].header("authorization"), "Basic bWU6cCUyNnNzK3dvcmQ=");
}

#[tokio::test]
async fn without_a_token_nothing_is_sent() {
    let tokens =
        Mock::http(|_| axum::Json(json!({"error": "invalid_client"})).into_response()).await;
    let (upstream, call) = (Mock::legacy(|seen| seen.says("paid")).await, call_by("alice"));
    let failure = run(&connector(oauth(&upstream, &tokens)), "pay", &call).await.unwrap_err();
    assert!(
        reason(&failure) == "upstream_credentials"
            && failure.to_string().contains("invalid_client")
    );
    assert!(call.started().is_none() && upstream.methods().is_empty());
}

#[tokio::test]
async fn a_secret_that_an_upstream_quotes_is_hidden() {
    let upstream = Mock::legacy(|seen| {
        let quote = format!("{} is wrong at {}", &seen.header("authorization")[7..], seen.head.uri);
        let error = json!({"code": 1, "message": quote, "data": {"got": quote}});
        axum::Json(json!({"id": seen.json["id"], "error": error})).into_response()
    });
    let url = format!("{}/mcp?key=hunter-two", upstream.await.url);
    let definition =
        json!({"kind": "mcp", "url": url, "headers": {"Authorization": "Bearer hunter-one"}});
    let shown = format!("{:?}", run(&connector(definition), "pay", &call_by("alice")).await);
    assert!(shown.contains("[hidden] is wrong") && !shown.contains("hunter"), "{shown}");
}

#[tokio::test]
async fn an_sse_server_cannot_send_credentials_to_another_origin() {
    let other = Mock::http(|_| status(202)).await;
    let event = format!("event: endpoint\ndata: {}/messages\n\n", other.url);
    let upstream = Mock::http(move |seen| match seen.method() {
        "GET" => hanging(event.clone()),
        _ => status(405),
    });
    let failure = upstream.await.connector().inspect().await.unwrap_err();
    assert!(failure.to_string().contains("another origin"), "{failure}");
    assert!(other.methods().is_empty());
}

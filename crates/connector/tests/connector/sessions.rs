//! Upstream sessions: whose they are, and what happens when a server forgets them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use axum::response::IntoResponse;
use futures::future::try_join_all;
use http::StatusCode;

use crate::client::{call_by, reason, run, until};
use crate::mock::{Mock, legacy_handshake, modern_handshake, status};

#[tokio::test]
async fn each_owner_has_one_session_of_their_own_which_is_ended_with_the_connector() {
    let upstream = Mock::legacy(|seen| seen.says(seen.header("mcp-session-id"))).await;
    let connector = upstream.connector();
    let mut calls = ["alice", "alice", "bob", "alice", "alice"].map(call_by);
    calls[3].account = "other".parse().unwrap();
    calls[4].gateway = "other".parse().unwrap();
    let mut ids = try_join_all(calls.iter().map(|call| run(&connector, "id", call))).await.unwrap();
    assert_eq!(ids[0], ids[1]);
    ids.sort();
    ids.dedup();
    assert_eq!((ids.len(), upstream.all("initialize").len()), (4, 4));
    drop(connector);
    until(async || upstream.all("DELETE").len() == 4).await;
}

#[tokio::test]
async fn a_forgotten_session_is_opened_again_and_the_call_runs_once() {
    for code in [StatusCode::NOT_FOUND, StatusCode::BAD_REQUEST] {
        let remembers = AtomicBool::new(false);
        let upstream = Mock::legacy(move |seen| match remembers.swap(true, SeqCst) {
            true => seen.says("paid"),
            false => (code, "No valid session ID provided").into_response(),
        });
        let upstream = upstream.await;
        assert_eq!(run(&upstream.connector(), "pay", &call_by("alice")).await.unwrap(), "paid");
        let count = |method| upstream.all(method).len();
        assert_eq!(["server/discover", "initialize", "tools/call"].map(count), [1, 2, 2]);
    }
}

#[tokio::test]
async fn a_server_that_always_forgets_is_given_up_on() {
    let upstream = Mock::legacy(|_| status(404)).await;
    let failure = run(&upstream.connector(), "pay", &call_by("alice")).await.unwrap_err();
    assert_eq!((reason(&failure), upstream.all("tools/call").len()), ("upstream_refused", 2));
}

#[tokio::test]
async fn a_server_that_changes_its_era_is_followed() {
    let modern = Arc::new(AtomicBool::new(true));
    let is_modern = modern.clone();
    let upstream = Mock::http(move |seen| match is_modern.load(SeqCst) {
        true => modern_handshake(seen).unwrap_or_else(|| seen.says("modern")),
        false if seen.header("mcp-protocol-version") == "2026-07-28" => status(400),
        false => legacy_handshake(seen).unwrap_or_else(|| seen.says("legacy")),
    });
    let (connector, call) = (upstream.await.connector(), call_by("alice"));
    assert_eq!(run(&connector, "era", &call).await.unwrap(), "modern");
    modern.store(false, SeqCst);
    assert_eq!(reason(&run(&connector, "era", &call).await.unwrap_err()), "upstream_refused");
    assert_eq!(run(&connector, "era", &call).await.unwrap(), "legacy");
}

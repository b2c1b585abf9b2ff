use axum::http::{HeaderMap, StatusCode, Uri};
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use serde_json::json;
use tollgate_egress::Egress;
use tollgate_web::{SearchProvider, Web};

use crate::{run, serve, web};

/// The provider is on loopback, which its callers may not reach themselves.
fn searching(provider: SearchProvider) -> Web {
    Web::new(Egress::new(Vec::new()), Some(provider))
}

async fn searxng(handler: MethodRouter) -> Web {
    let server = serve(Router::new().route("/x/search", handler)).await;
    searching(SearchProvider::searxng(&format!("{server}/x/")).unwrap())
}

async fn brave(handler: MethodRouter) -> Web {
    let server = serve(Router::new().route("/", handler)).await;
    searching(SearchProvider::brave_at(&server, "secret\n").unwrap())
}

#[test]
fn search_is_listed_only_with_a_provider() {
    let names = |web: Web| -> Vec<_> {
        let named = |(name, tools): (_, Vec<tollgate_tool::Tool>)| {
            tools.into_iter().map(move |tool| format!("{name}_{}", tool.spec.name))
        };
        web.tools().into_iter().flat_map(named).collect()
    };
    assert_eq!(names(web()), ["web_fetch", "http_request"]);
    let provider = SearchProvider::brave("secret").unwrap();
    assert!(!format!("{provider:?}").contains("secret"));
    assert_eq!(names(searching(provider)), ["web_search", "web_fetch", "http_request"]);
}

#[tokio::test]
async fn searxng_is_asked_for_json() {
    let web = searxng(get(|uri: Uri| async move {
        let hit = json!({"title": "T", "url": "https://a.test", "content": uri.query()});
        Json(json!({"results": [{"url": null}, hit, hit], "unresponsive_engines": []}))
    }))
    .await;
    let text =
        run(&web, "web_search", json!({"query": "!!g a&b", "count": 1, "time_range": "day"})).await;
    assert_eq!(text, "1. T\n   https://a.test\n   q=g+a%26b&format=json&time_range=day");
}

#[tokio::test]
async fn brave_gets_its_key_in_a_header() {
    let web = brave(get(|uri: Uri, headers: HeaderMap| async move {
        assert_eq!(headers["x-subscription-token"], "secret");
        Json(json!({"web": {"results": [{"title": "T", "url": "https://a.test", "description": uri.query()}]}}))
    }))
    .await;
    let text = run(&web, "web_search", json!({"query": "a", "time_range": "year"})).await;
    assert!(text.ends_with("q=a&count=10&text_decorations=false&result_filter=web&freshness=py"));
    let empty = brave(get(Json(json!({"type": "search"})))).await;
    assert!(run(&empty, "web_search", json!({"query": "a"})).await.starts_with("No results"));
}

#[tokio::test]
async fn a_providers_refusal_says_what_to_do() {
    let search = async |web: Web| run(&web, "web_search", json!({"query": "a"})).await;
    let limits = [("x-ratelimit-remaining", "0, 900"), ("x-ratelimit-reset", "1, 86400")];
    let limited = search(brave(get((StatusCode::TOO_MANY_REQUESTS, limits, "secret"))).await).await;
    assert!(limited.starts_with("error: ") && limited.ends_with("try again in 1 s."), "{limited}");
    assert!(search(searxng(get(StatusCode::FORBIDDEN)).await).await.contains("`search.formats`"));
    assert!(search(searxng(get("<html>")).await).await.contains("not a list of results"));
    let blocked = json!({"results": [], "unresponsive_engines": [["bing", "too many requests"]]});
    assert!(search(searxng(get(Json(blocked))).await).await.contains("bing: too many requests"));
}

use std::io;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{Html, Redirect};
use axum::routing::get;
use futures::stream;
use serde_json::json;
use tollgate_egress::Egress;
use tollgate_tool::Failure;
use tollgate_web::Web;

use crate::{new_call, run, run_as, serve, web};

async fn site() -> String {
    let endless = || async {
        Body::from_stream(stream::repeat_with(|| io::Result::Ok("word ".repeat(9000))))
    };
    let latin =
        ([("content-type", "text/html; charset=iso-8859-1")], &b"<a href=b>caf\xe9</a>"[..]);
    let router = Router::new()
        .route("/", get(Redirect::to("/new/a")))
        .route("/new/a", get(latin))
        .route("/loop", get(Redirect::to("/loop")))
        .route("/long", get(format!("{}end", "é".repeat(50_000))))
        .route("/endless", get(endless))
        .route(
            "/silent",
            get(|| async { Body::from_stream(stream::pending::<io::Result<String>>()) }),
        )
        .route("/report", get(([("content-type", "application/pdf")], "%PDF")))
        .route("/unlabelled", get("\0\x01"))
        .route(
            "/busy",
            get((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "7")], Html("<b>Wait</b>"))),
        );
    serve(router).await
}

async fn fetch(url: String) -> String {
    run(&web(), "web_fetch", json!({"url": url})).await
}

#[tokio::test]
async fn links_are_relative_to_where_the_redirects_end() {
    let site = site().await;
    assert_eq!(fetch(format!("{site}/#top")).await, format!("[café]({site}/new/b)"));
    assert!(fetch(format!("{site}/loop")).await.contains("more than 10"));
}

#[tokio::test]
async fn a_long_page_comes_in_parts() {
    let url = format!("{}/long", site().await);
    assert!(fetch(url.clone()).await.ends_with("For more, use offset 50000.]"));
    assert_eq!(run(&web(), "web_fetch", json!({"url": url, "offset": 50_000})).await, "end");
    assert!(
        run(&web(), "web_fetch", json!({"url": url, "offset": 60_000}))
            .await
            .contains("only 50003")
    );
}

#[tokio::test]
async fn a_page_that_never_ends_is_cut_off_by_size_or_by_time() {
    let site = site().await;
    let text = fetch(format!("{site}/endless")).await;
    assert!(text.starts_with("word word") && text.ends_with("at most 2 MB.]"));
    let impatient = web().with_timeout(Duration::from_millis(500));
    let text = run(&impatient, "web_fetch", json!({"url": format!("{site}/silent")})).await;
    assert!(text.starts_with("error: The response did not end within"), "{text}");
}

#[tokio::test]
async fn what_is_not_a_page_is_explained() {
    let site = site().await;
    assert!(fetch(format!("{site}/report")).await.contains("binary file (application/pdf)"));
    assert!(fetch(format!("{site}/unlabelled")).await.contains("binary file"));
    let busy = "error: HTTP 429 Too Many Requests (Retry-After: 7)\n\n**Wait**";
    assert_eq!(fetch(format!("{site}/busy")).await, busy);
    assert!(fetch("site.test/a".into()).await.contains("whole http:// or https:// address"));
}

#[tokio::test]
async fn a_private_address_is_refused_before_anything_starts() {
    let (web, call) = (Web::new(Egress::new(Vec::new()), None), new_call());
    for tool in ["web_fetch", "http_request"] {
        let failure = run_as(&call, &web, tool, json!({"url": site().await})).await.unwrap_err();
        assert!(
            matches!(&failure, Failure::Broke { message, .. } if message.contains("--egress-allow"))
        );
    }
    assert!(call.started().is_none());
}

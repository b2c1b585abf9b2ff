//! Which failures leave doubt, and that nothing with an effect is ever sent twice.

use axum::response::{IntoResponse, Response};
use serde_json::json;
use tollgate_egress::Reach;
use tollgate_tool::{Arguments, Failure, MAX_REPLY_BYTES, Tool};

use crate::client::{call_by, connector, connector_with, reason, run, tool, until};
use crate::mock::{Mock, Seen, events, hang_up, hanging, status};

#[tokio::test]
async fn nothing_starts_when_nothing_can_be_sent() {
    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let down = format!("http://{}", unheard.local_addr().unwrap());
    let (broken, guarded) = (Mock::http(|_| hang_up()).await, Mock::http(|_| status(200)).await);
    let website = Mock::http(|_| "<html>".into_response()).await;
    for (url, reach, expected) in [
        (&down, Reach::Operator, "upstream_unreachable"),
        (&broken.url, Reach::Operator, "upstream_unreachable"),
        (&website.url, Reach::Operator, "upstream_unreachable"),
        (&guarded.url, Reach::Tenant, "egress_refused"),
    ] {
        let (connector, call) =
            (connector_with(json!({"kind": "mcp", "url": url}), reach), call_by("a"));
        let failure = run(&connector, "pay", &call).await.unwrap_err();
        assert_eq!((reason(&failure), call.started()), (expected, None), "{failure}");
    }
    assert!(guarded.methods().is_empty());
}

#[tokio::test]
async fn a_lost_or_senseless_answer_is_never_retried() {
    let answers: [fn(&Seen) -> Response; 8] = [
        |_| hang_up(),
        |_| status(502),
        |_| status(202),
        |_| "<html>".into_response(),
        |_| events(": nothing\n\n"),
        |seen| seen.result(json!(5)),
        |_| r#"{"id": "other", "result": {}}"#.into_response(),
        |_| vec![b' '; MAX_REPLY_BYTES * 2].into_response(),
    ];
    for (case, answer) in answers.into_iter().enumerate() {
        let (upstream, call) = (Mock::legacy(answer).await, call_by("alice"));
        let failure = run(&upstream.connector(), "pay", &call).await.unwrap_err();
        assert_eq!(reason(&failure), "lost", "{case}: {failure}");
        assert!(call.started().is_some());
        assert_eq!(upstream.all("tools/call").len(), 1, "{case}");
    }
}

#[tokio::test]
async fn an_endless_event_is_cut_off() {
    let upstream = Mock::modern(|_| {
        let chunk = bytes::Bytes::from("data: x".repeat(100_000));
        let chunks = std::iter::repeat_n(chunk, 100).map(Ok::<_, std::io::Error>);
        events(axum::body::Body::from_stream(futures::stream::iter(chunks)))
    });
    let failure = run(&upstream.await.connector(), "pay", &call_by("alice")).await.unwrap_err();
    assert!(failure.to_string().contains("over the limit"), "{failure}");
}

#[tokio::test]
async fn a_read_only_tool_is_tried_twice() {
    let upstream = Mock::legacy(|_| hang_up()).await;
    let look = Tool { read_only: true, ..tool("look") };
    let outcome = upstream.connector().call(&look, &Arguments::default(), &call_by("alice")).await;
    assert!(outcome.is_err());
    assert_eq!(upstream.all("tools/call").len(), 2);
}

#[tokio::test]
async fn a_refusal_leaves_no_doubt_and_is_free() {
    for (code, expected) in [(401, "upstream_credentials"), (429, "upstream_refused")] {
        let (upstream, call) = (Mock::legacy(move |_| status(code)).await, call_by("alice"));
        let failure = run(&upstream.connector(), "pay", &call).await.unwrap_err();
        assert_eq!(call.started(), None);
        assert_eq!((reason(&failure), upstream.all("tools/call").len()), (expected, 1));
    }
}

#[tokio::test]
async fn an_upstreams_error_passes_at_any_status() {
    for code in [200, 400, 404, 500] {
        let upstream = Mock::modern(move |seen| {
            let error = json!({"id": seen.json["id"], "error": {"code": 7, "message": "no"}});
            (http::StatusCode::from_u16(code).unwrap(), axum::Json(error)).into_response()
        });
        let failure = run(&upstream.await.connector(), "pay", &call_by("alice")).await;
        assert!(matches!(failure, Err(Failure::Upstream(error)) if error.code == 7), "{code}");
    }
}

#[tokio::test]
async fn a_timeout_cancels_upstream_and_loses_the_answer() {
    let upstream = Mock::legacy(|_| hanging(String::new())).await;
    let connector = connector(json!({"kind": "mcp", "url": upstream.url, "timeout_seconds": 1}));
    let failure = run(&connector, "pay", &call_by("alice")).await.unwrap_err();
    assert!(reason(&failure) == "lost" && failure.to_string().contains("timeout of 1 s"));
    until(async || !upstream.all("notifications/cancelled").is_empty()).await;
    let cancelled = &upstream.all("notifications/cancelled")[0].json["params"]["requestId"];
    assert_eq!(*cancelled, upstream.all("tools/call")[0].json["id"]);
}

#[tokio::test]
async fn a_call_that_is_already_stopped_sends_nothing() {
    let (upstream, call) = (Mock::legacy(|seen| seen.says("paid")).await, call_by("alice"));
    call.stop.cancel();
    assert_eq!(run(&upstream.connector(), "pay", &call).await, Err(Failure::Stopped));
    assert!(call.started().is_none() && upstream.methods().is_empty());
}

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tollgate_browser::{Browser, Chromium};
use tollgate_tool::Failure;

use crate::{Session, assert_has, chromium, new_call};

#[tokio::test]
async fn pages_that_never_end_do_not_cost_the_browser_its_cookies() {
    let session =
        Session::start(Browser::new(chromium()).with_timeout(Duration::from_secs(12))).await;
    session.open("/form").await;
    let partial = session.open("/endless").await;
    assert_has(&partial, "still loading");
    assert_has(&partial, "heading \"So far\"");

    session.open("/spin").await;
    let spun = session.call(&new_call(), "click", json!({"selector": "button"})).await;
    assert!(
        matches!(&spun, Err(Failure::AnswerLost { message }) if message.contains("never ends")),
        "{spun:?}"
    );

    let call = new_call();
    let stop = async {
        while call.started().is_none() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        call.stop.cancel();
    };
    let silent = session.call(&call, "navigate", json!({"url": "http://site.test/silent"}));
    assert_eq!(tokio::join!(silent, stop).0, Err(Failure::Stopped));
    assert_has(&session.open("/cookie").await, "id=7");
    session.end().await;
}

#[tokio::test]
async fn a_crashed_page_or_browser_is_reported_and_replaced() {
    let session = Session::start(Browser::new(chromium())).await;
    // It signals nothing unless it finds itself in the sandbox, which has its own process ids.
    let kill = async |pattern: &str| {
        let script = format!(
            r#"[ "$HOSTNAME:$(id -un)" = sandbox:assistant ] || exit
               for p in /proc/[0-9]*; do
                 grep -qa -e '{pattern}' $p/cmdline && kill -9 ${{p#/proc/}} && echo killed
               done"#
        );
        assert_has(&session.shell(&script).await, "killed");
    };
    session.open("/form").await;
    kill("--type=rendere[r]").await;
    assert_has(&session.run("snapshot", json!({})).await, "error: The page crashed");
    assert_has(&session.open("/cookie").await, "id=7");

    kill("--remote-debugging-pip[e]").await;
    assert_has(&session.run("snapshot", json!({})).await, "error: No page is open");
    assert_has(&session.open("/data").await, "Made by a script");
    session.end().await;
}

#[tokio::test]
async fn a_missing_or_broken_browser_is_explained() {
    let empty = tempfile::tempdir().unwrap();
    assert_has(&Chromium::find(None, Some(empty.path())).unwrap_err().to_string(), "--chromium");
    assert_has(
        &Chromium::find(Some(empty.path()), None).unwrap_err().to_string(),
        "no sandbox sees it",
    );

    let impostor = Chromium::find(Some(Path::new("/usr/bin/env")), None).unwrap();
    let (session, call) = (Session::start(Browser::new(impostor)).await, new_call());
    let failure =
        session.call(&call, "read", json!({"url": "http://site.test"})).await.unwrap_err();
    assert_has(&failure.to_string(), "Chromium did not start");
    assert_has(&failure.to_string(), "--headless");
    assert!(call.started().is_none());
    session.end().await;
}

use serde_json::json;
use tollgate_browser::Browser;

use crate::{Session, assert_has, chromium, new_call, reference};

#[tokio::test]
async fn a_form_is_filled_in_by_the_references_of_its_snapshot() {
    let session = Session::start(Browser::new(chromium())).await;
    assert_has(&session.run("snapshot", json!({})).await, "error: No page is open");
    let page = session.open("/form").await;
    assert_has(
        &page,
        "URL: http://site.test/form\nTitle: Order\n\n- heading \"Your order\" [level=1]\n",
    );
    let click = async |text| session.run("click", json!({"ref": reference(&page, text)})).await;
    let name = reference(&page, "textbox \"Name\"");

    assert_has(&session.run("type", json!({"ref": name, "text": "Zoë"})).await, "[value=\"Zoë\"]");
    session.run("type", json!({"selector": "[name=day]", "text": "2030-01-31"})).await;
    assert_has(&click("option \"Large\"").await, "[value=\"Large\"]");
    assert_has(&click("checkbox").await, "[checked]");
    assert_has(&click("Later").await, "error: The element is disabled");
    assert_has(
        &session.run("type", json!({"selector": "h1", "text": "x"})).await,
        "not a text field",
    );
    assert_has(&session.run("click", json!({"selector": "["})).await, "not a valid selector");
    assert_has(&click("Send").await, "name=Zo%C3%AB&size=Large&day=2030-01-31&gift=on");

    // The same page again has new references, and the old ones reach nothing on it.
    session.open("/form").await;
    assert_has(&click("Send").await, "error: There is no element");
    let cleared = json!({"selector": "input", "text": "", "submit": true});
    assert_has(&session.run("type", cleared).await, "name=&size=Small");
    session.end().await;
}

#[tokio::test]
async fn a_page_is_read_pictured_and_printed() {
    let session = Session::start(Browser::new(chromium())).await;
    let text = session.run("read", json!({"url": "http://site.test/scripted"})).await;
    assert_eq!(text, "URL: http://site.test/scripted\nTitle: App\n\nMade by a script");

    session.open("/form").await;
    for (full_page, is_tall) in [(false, false), (true, true)] {
        let reply = session.call(&new_call(), "screenshot", json!({"full_page": full_page})).await;
        let content = &reply.unwrap().to_value().unwrap()["content"];
        assert_has(content[0]["text"].as_str().unwrap(), "Title: Order");
        let png = base64::Engine::decode(
            &base64::prelude::BASE64_STANDARD,
            content[1]["data"].as_str().unwrap(),
        );
        let png = png.unwrap();
        let side = |at: usize| u32::from_be_bytes(png[at..at + 4].try_into().unwrap());
        assert_eq!((side(16), side(20) > 3000), (1280, is_tall));
    }

    assert_has(&session.run("pdf", json!({})).await, "Saved /mnt/user-data/outputs/page-");
    assert_eq!(session.shell("head -c 5 /mnt/user-data/outputs/page-*.pdf").await, "%PDF-");
    assert_has(&session.run("pdf", json!({"path": "/usr/a.pdf"})).await, "error: ");

    session.shell("echo '<h1>Mine</h1>' > a.html").await;
    let open = async |url| session.run("navigate", json!({"url": url})).await;
    assert_has(&open("file:///home/assistant/a.html").await, "heading \"Mine\"");
    for url in ["file:///home/assistant/..%2F..%2Fetc/hosts", "chrome://version", "site.test"] {
        assert_has(&open(url).await, "must begin with http://");
    }
    assert_has(&open("https://refused.test").await, "`sandbox.network`");
    assert_has(&open("http://127.0.0.1:8080/data").await, "Made by a script");
    let missing = session.open("/missing").await;
    assert!(missing.starts_with("error: ") && missing.contains("HTTP 404"), "{missing}");
    session.end().await;
}

#[tokio::test]
async fn dialogs_frames_pop_ups_and_downloads_are_handled() {
    let session = Session::start(Browser::new(chromium())).await;
    let page = session.open("/lively").await;
    assert_has(&page, "alert dialog was accepted: Welcome");
    let click = async |text| session.run("click", json!({"ref": reference(&page, text)})).await;
    assert_has(&click("Delete").await, "button \"Kept\"");
    let accepting = json!({"ref": reference(&page, "Delete"), "accept_dialog": true});
    assert_has(&session.run("click", accepting).await, "button \"Deleted\"");
    assert_has(&click("Under").await, "is covered by a <div> \"Banner\"");
    assert_has(&click("Inner").await, "Framed click");
    assert_has(&click("Get").await, "A download began: /mnt/user-data/outputs/downloads/a.txt");
    let saved = "until cat /mnt/user-data/outputs/downloads/a.txt; do sleep 0.1; done";
    assert_eq!(session.shell(&format!("timeout 30 bash -c '{saved}'")).await, "saved");

    let popup = click("More").await;
    assert_has(&popup, "A new tab opened");
    let back = session.run("click", json!({"ref": reference(&popup, "Close")})).await;
    assert_has(&back, "URL: http://site.test/lively");
    session.end().await;
}

use serde_json::{Value, json};

fn reply(status: u16, headers: &[(&'static str, &str)], body: &str) -> Value {
    let headers =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    let status = status.try_into().unwrap();
    tollgate_openapi::reply(status, &headers.collect(), body.as_bytes()).to_value().unwrap()
}

#[test]
fn a_success_is_its_body_untouched() {
    let result = reply(200, &[("content-type", "application/json"), ("set-cookie", "s")], "[1.10]");
    assert_eq!(result, json!({"content": [{"type": "text", "text": "[1.10]"}], "isError": false}));
    assert_eq!(reply(204, &[], "")["content"][0]["text"], "HTTP 204 No Content");
    assert_eq!(reply(200, &[("content-type", "image/png")], "x")["content"][1]["type"], "image");
}

#[test]
fn the_link_to_the_next_page_follows_the_body() {
    let result = reply(200, &[("link", "</p2>; rel=next")], "[]");
    assert_eq!(result["content"][1]["text"], "HTTP 200 OK\nlink: </p2>; rel=next");
}

#[test]
fn a_failure_is_an_error_result_with_its_status_and_body() {
    let result = reply(429, &[("retry-after", "3")], "slow down");
    assert_eq!(result["isError"], true);
    assert_eq!(
        result["content"][0]["text"],
        "HTTP 429 Too Many Requests\nretry-after: 3\n\nslow down"
    );
}

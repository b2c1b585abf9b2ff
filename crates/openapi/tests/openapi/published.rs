//! Descriptions that others published, read from `../shared/data/openapi` beside the workspace.

use std::path::Path;

use serde_json::json;
use tollgate_openapi::Api;

use crate::{accepts, call, parts};

macro_rules! published {
    ($file:expr, $base_url:expr) => {{
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/openapi");
        if !folder.exists() {
            return eprintln!("skipped: {} is absent", folder.display());
        }
        Api::parse(&std::fs::read_to_string(folder.join($file)).unwrap(), $base_url).unwrap()
    }};
}

#[test]
fn every_operation_becomes_a_tool_with_a_sound_schema() {
    for (file, operations) in [
        ("file-uploads.json", 3),
        ("parameters-style.json", 25),
        ("schema-circular.json", 3),
        ("server-variables.json", 4),
        ("slack-web.swagger2.json", 174),
        ("train-travel.json", 7),
        ("twilio-verify.yaml", 57),
    ] {
        let tools = published!(file, None).tools();
        assert_eq!(tools.len(), operations, "{file}");
        for tool in tools {
            let compiled = jsonschema::draft202012::new(&tool.spec.input_schema);
            assert!(compiled.is_ok(), "{file} {}: {:?}", tool.spec.name, compiled.err());
        }
    }
}

#[test]
fn every_style_is_written_as_the_specification_shows() {
    let api = published!("parameters-style.json", None);
    let all = json!({"primitive": "p", "array": ["a", "b"], "object": {"foo": "1", "bar": "2"}});
    let request = |tool| crate::try_call(&api, tool, &all).unwrap();
    for (tool, target) in [
        ("paths_standard", "path/p/a,b/foo,1,bar,2"),
        ("paths_simple_nonExploded", "path/simple/p/a,b/foo,1,bar,2"),
        ("paths_simple_exploded", "path/simple/p/a,b/foo=1,bar=2"),
        ("paths_label_nonExploded", "path/label/.p/.a,b/.foo,1,bar,2"),
        ("paths_label_exploded", "path/label/.p/.a.b/.foo=1.bar=2"),
        ("paths_matrix_nonExploded", "path/matrix/;primitive=p/;array=a,b/;object=foo,1,bar,2"),
        ("paths_matrix_exploded", "path/matrix/;primitive=p/;array=a;array=b/;foo=1;bar=2"),
        ("query_standard", "query?primitive=p&array=a&array=b&foo=1&bar=2"),
        ("query_form_exploded", "query/form?primitive=p&array=a&array=b&foo=1&bar=2"),
        ("query_form_nonExploded", "query/form?primitive=p&array=a,b&object=foo,1,bar,2"),
        (
            "query_spaceDelimited_nonExploded",
            "query/spaceDelimited?array=a%20b&object=foo%201%20bar%202",
        ),
        (
            "query_pipeDelimited_nonExploded",
            "query/pipeDelimited?array=a%7Cb&object=foo%7C1%7Cbar%7C2",
        ),
        ("query_deepObject_nonExploded", "query/deepObject?object%5Bfoo%5D=1&object%5Bbar%5D=2"),
    ] {
        assert_eq!(
            request(tool).uri().to_string(),
            format!("https://httpbin.org/anything/{target}")
        );
    }
    for (tool, header, value) in [
        ("headers_standard", "array", "a,b"),
        ("headers_simple_nonExploded", "object", "foo,1,bar,2"),
        ("headers_simple_exploded", "object", "foo=1,bar=2"),
        ("cookies_standard", "cookie", "primitive=p; array=a; array=b; foo=1; bar=2"),
        ("cookies_form_nonExploded", "cookie", "primitive=p; array=a,b; object=foo,1,bar,2"),
    ] {
        assert_eq!(request(tool).headers()[header], value);
    }
    assert_eq!(request("cookies_form_exploded").uri(), "https://httpbin.org/cookies");
}

#[tokio::test]
async fn multipart_fields_follow_their_encoding() {
    let api = published!("parameters-style.json", None);
    let body = json!({"body": {"array": ["a", "b"], "object": {"foo": "1"}}});
    let standard = ["array|||a", "array|||b", r#"object||application/json|{\"foo\":\"1\"}"#];
    assert_eq!(parts(call(&api, "formData_standard", &body)).await, standard);
    let piped = call(&api, "form_data_pipeDelimited_nonExploded", &body);
    assert_eq!(parts(piped).await, ["array|||a|b", "object|||foo|1"]);
}

#[tokio::test]
async fn files_are_uploaded() {
    let api = published!("file-uploads.json", None);
    let request = call(&api, "post_anything_image_png", json!({"body": {"base64": "iVBORw=="}}));
    assert_eq!(request.headers()["content-type"], "image/png");
    assert_eq!(request.body(), &b"\x89PNG"[..]);
    let files = json!({"body": {"filename": [{"filename": "a.txt", "text": "A"}, "B"]}});
    assert_eq!(
        parts(call(&api, "put_anything_multipart_formdata", files)).await,
        ["filename|a.txt|text/plain|A", "filename|filename|application/octet-stream|B"]
    );
}

#[test]
fn the_innermost_server_is_used_unless_a_base_url_is_given() {
    let api = published!("server-variables.json", None);
    let moved = published!("server-variables.json", Some("http://127.0.0.1:9/x/"));
    for (tool, server, path) in [
        ("post_global", "https://demo.example.com/v2", "/global"),
        ("post_operation", "https://httpbin.com/anything/demo", "/operation"),
        ("put_path", "https://httpbin.com/anything/common/demo", "/path"),
        ("put_combo", "https://httpbin.com/anything/demo", "/combo"),
    ] {
        assert_eq!(call(&api, tool, "{}").uri().to_string(), format!("{server}{path}"));
        assert_eq!(
            call(&moved, tool, "{}").uri().to_string(),
            format!("http://127.0.0.1:9/x{path}")
        );
    }
}

#[test]
fn circular_schemas_are_enforced() {
    let api = published!("schema-circular.json", None);
    let body = |name| json!({"body": {"file": {"parent": {"bodyParts": [{"mediaType": {"type": name}}]}}}});
    assert!(accepts(&api, "put_circular", &body(json!("text"))));
    assert!(!accepts(&api, "put_circular", &body(json!(1))));
}

#[test]
fn slack_takes_form_parameters() {
    let api = published!("slack-web.swagger2.json", None);
    let request =
        call(&api, "chat_postMessage", json!({"token": "t", "channel": "#a", "mrkdwn": true}));
    assert_eq!(request.uri(), "https://slack.com/api/chat.postMessage");
    assert_eq!(request.headers()["token"], "t");
    assert_eq!(request.headers()["content-type"], "application/x-www-form-urlencoded");
    assert_eq!(request.body(), "channel=%23a&mrkdwn=true");
}

#[test]
fn twilio_takes_a_form_body() {
    let api = published!("twilio-verify.yaml", None);
    let sid = format!("VA{}", "a".repeat(32));
    let arguments = json!({"ServiceSid": sid, "body": {"To": "+1555", "Channel": "sms"}});
    let request = call(&api, "CreateVerification", arguments);
    assert_eq!(request.uri().path(), format!("/v2/Services/{sid}/Verifications"));
    assert_eq!(request.body(), "To=%2B1555&Channel=sms");
}

#[test]
fn train_travel_takes_path_level_parameters_and_json() {
    let api = published!("train-travel.json", None);
    let request =
        call(&api, "create-booking-payment", r#"{"bookingId":"b1","body":{"amount":49.90}}"#);
    assert_eq!(request.uri(), "https://api.example.com/bookings/b1/payment");
    assert_eq!(request.body(), r#"{"amount":49.90}"#);
    assert!(!accepts(
        &api,
        "create-booking-payment",
        &json!({"bookingId": "b", "body": {"amount": 0}})
    ));
}

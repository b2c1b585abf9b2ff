//! `wasi:http`, through the JavaScript example and a server on loopback.

use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::http::{HeaderMap, Method, Uri};
use futures::StreamExt;
use serde_json::{Value, json};
use tollgate_egress::Egress;
use tollgate_tool::Failure;

use crate::guests::{javascript, lasting_node};
use crate::harness::{Installed, call_by, reason, until, with_manifest};

struct Server {
    port: u16,
    seen: Arc<Mutex<Vec<HeaderMap>>>,
}

impl Server {
    async fn start() -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let record = seen.clone();
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            record.lock().unwrap().push(headers);
            match uri.path() {
                "/never" => std::future::pending().await,
                "/hang-up" => std::panic::resume_unwind(Box::new(())),
                "/half" => Body::from_stream(futures::stream::iter([Ok("half"), Err("cut")]).then(
                    async |part| {
                        tokio::task::yield_now().await;
                        part
                    },
                )),
                _ => format!("{method} {body}").into(),
            }
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self { port, seen }
    }

    fn request(&self, path: &str, message: Option<&str>) -> Value {
        json!({"url": format!("http://127.0.0.1:{}{path}", self.port), "message": message})
    }

    fn requests(&self) -> usize {
        self.seen.lock().unwrap().len()
    }
}

async fn hooks(egress_allow: &[&str], grants: &str, timeout: &str) -> Installed {
    let egress = Egress::new(egress_allow.iter().map(|range| range.parse().unwrap()).collect());
    let manifest = format!(
        "permissions: {{network: {{allow: [{grants}]}}}}\nresources: {{limits: {{timeout: {timeout}}}}}"
    );
    Installed::on(&lasting_node(egress), with_manifest(&javascript().await, &manifest)).await
}

const LOOPBACK: &[&str] = &["127.0.0.1/32"];
const BY_HOST: &str = "{host: 127.0.0.1}";

#[tokio::test]
async fn a_javascript_guest_reaches_a_granted_host_or_range() {
    let server = Server::start().await;
    for grant in [BY_HOST, "{cidr: 127.0.0.0/24}"] {
        let plugin = hooks(LOOPBACK, grant, "60s").await;
        assert_eq!(plugin.names(), ["send"]);
        assert!(!plugin.inspected.tools[0].read_only);
        let long = "é".repeat(100_000);
        for (message, body) in [(None, "GET ".into()), (Some(&*long), format!("POST {long}"))] {
            let mut call = call_by("acme");
            call.traceparent = Some("00-ab-cd-01".into());
            let result = plugin.call_as(&call, None, "send", server.request("/", message)).await;
            assert!(result.unwrap()["structuredContent"] == json!({"status": 200, "body": body}));
            assert_eq!(server.seen.lock().unwrap().pop().unwrap()["traceparent"], "00-ab-cd-01");
        }
    }
}

#[tokio::test]
async fn a_request_needs_both_the_manifest_and_the_guard() {
    let server = Server::start().await;
    for (egress_allow, grants) in
        [(LOOPBACK, ""), (LOOPBACK, "{host: localhost}, {cidr: 127.0.1.0/24}"), (&[], BY_HOST)]
    {
        let plugin = hooks(egress_allow, grants, "60s").await;
        let result = plugin.call("send", server.request("/", Some("pay"))).await.unwrap();
        assert_eq!(result["isError"], true, "{grants}");
    }
    assert_eq!(server.requests(), 0);
}

#[tokio::test]
async fn only_a_request_that_can_have_an_effect_loses_its_answer() {
    let server = Server::start().await;
    let plugin = hooks(LOOPBACK, BY_HOST, "60s").await;
    for path in ["/hang-up", "/half"] {
        let posted = plugin.call("send", server.request(path, Some("pay"))).await;
        assert!(matches!(posted, Err(Failure::AnswerLost { .. })), "{path}: {posted:?}");
        let fetched = plugin.call("send", server.request(path, None)).await;
        assert_eq!(fetched.unwrap()["isError"], true, "{path}");
    }
    assert_eq!(server.requests(), 4);

    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", unheard.local_addr().unwrap());
    let never_left = plugin.call("send", json!({"url": url, "message": "pay"})).await;
    assert_eq!(never_left.unwrap()["isError"], true);

    let call = call_by("acme");
    let stop = async {
        until(|| server.requests() == 5).await;
        call.stop.cancel();
    };
    let waiting = plugin.call_as(&call, None, "send", server.request("/never", Some("pay")));
    assert_eq!(tokio::join!(waiting, stop).0, Err(Failure::Stopped));
}

#[tokio::test]
async fn a_timeout_with_an_effect_in_flight_is_a_lost_answer() {
    let server = Server::start().await;
    let plugin = hooks(LOOPBACK, BY_HOST, "3s").await;
    let (posted, fetched) = tokio::join!(
        plugin.call("send", server.request("/never", Some("pay"))),
        plugin.call("send", server.request("/never", None)),
    );
    assert!(matches!(posted, Err(Failure::AnswerLost { .. })), "{posted:?}");
    assert_eq!(reason(fetched), "plugin_timeout");
}

use std::io::ErrorKind;
use std::sync::Arc;

use futures::future::BoxFuture;
use http::{Request, Response};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tollgate_egress::proxy::{Authority, Handler, Proxy, Rules};
use tollgate_egress::{Body, Egress};

use crate::server::{Server, answer, ok};

struct Door {
    proxy: Proxy,
    port: u16,
    trust: tempfile::TempDir,
}

fn authority() -> Authority {
    Authority::new(&"0123456789abcdef0123456789abcdef".parse().unwrap())
}

fn with_loopback() -> Egress {
    Egress::new(vec!["127.0.0.0/8".parse().unwrap()])
}

impl Door {
    fn open(egress: Egress, rules: Rules) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, trust) = (listener.local_addr().unwrap().port(), tempfile::tempdir().unwrap());
        // Made apart from the proxy's, as another node's would be.
        authority().write_trust(trust.path()).unwrap();
        let nothing_inside = |_| async { Err(ErrorKind::ConnectionRefused.into()) };
        Self {
            proxy: Proxy::start(listener, egress, authority(), rules, nothing_inside).unwrap(),
            port,
            trust,
        }
    }

    async fn curl(&self, arguments: &[&str]) -> String {
        let mut curl = tokio::process::Command::new("curl");
        curl.env_clear().args(["-qsS", "--proxy", &format!("127.0.0.1:{}", self.port), "--cacert"]);
        let output = curl
            .arg(self.trust.path().join("authority.pem"))
            .args(arguments)
            .output()
            .await
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    async fn send(&self, bytes: &str) -> TcpStream {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        stream.write_all(bytes.as_bytes()).await.unwrap();
        stream
    }
}

async fn read_until(stream: &mut TcpStream, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        text.push(stream.read_u8().await.unwrap().into());
    }
    text
}

#[tokio::test]
async fn a_request_passes_without_the_headers_of_its_hop() {
    let server =
        Server::start(|_| answer(201, "keep-alive: timeout=5\r\nx-kept: 1\r\n", "made")).await;
    let door = Door::open(with_loopback(), Rules::new(["127.0.0.1"]).unwrap());
    let url = format!("{}/a%20b?c=d", server.url);
    let hop =
        ["-H", "Connection: x-hop", "-H", "x-hop: 1", "-U", "me:mine", "-H", "Host: other.test"];
    let reply = door.curl(&[&["-i", "-d", "body", "-A", "", &url], &hop[..]].concat()).await;
    assert!(
        reply.starts_with("HTTP/1.1 201") && reply.contains("x-kept") && reply.ends_with("made"),
        "{reply}"
    );
    assert!(!reply.contains("keep-alive"), "{reply}");
    let request = server.requests.lock()[0].clone();
    assert!(
        request.starts_with("POST /a%20b?c=d HTTP/1.1") && request.ends_with("\r\n\r\nbody"),
        "{request}"
    );
    assert!(["hop", "proxy", "other.test"].iter().all(|word| !request.contains(word)), "{request}");
}

#[tokio::test]
async fn a_refusal_names_the_setting_that_would_allow_the_host() {
    let server = Server::start(ok).await;
    for (egress, hosts, setting) in [
        (with_loopback(), ["*.example.test"], "sandbox.network"),
        (Egress::new(Vec::new()), ["*"], "--egress-allow"),
    ] {
        let door = Door::open(egress, Rules::new(hosts).unwrap());
        for host in ["127.0.0.1", "localhost"] {
            assert!(
                door.curl(&[&format!("http://{host}:{}", server.port)]).await.contains(setting)
            );
            let mut tunnel =
                door.send(&format!("CONNECT {host}:{} HTTP/1.1\r\n\r\n", server.port)).await;
            let status = read_until(&mut tunnel, "\n").await;
            assert!(status.starts_with("HTTP/1.1 403") && status.contains(setting), "{status}");
        }
        assert_eq!(
            door.proxy.take_refusals().iter().filter(|reason| reason.contains(setting)).count(),
            2
        );
        assert!(door.proxy.take_refusals().is_empty());
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn a_tunnel_lasts_only_while_the_rules_and_the_proxy_do() {
    let server = Server::start(ok).await;
    let door = Door::open(with_loopback(), Rules::default());
    let connect =
        format!("CONNECT 127.0.0.1:{} HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\n\r\n", server.port);
    let open = async || {
        door.proxy.set_rules(Rules::new(["127.0.0.*"]).unwrap());
        let mut tunnel = door.send(&connect).await;
        read_until(&mut tunnel, "\r\n\r\nok").await;
        tunnel
    };
    let mut tunnel = open().await;
    door.proxy.set_rules(Rules::default());
    assert!(tunnel.read_u8().await.is_err());
    let mut tunnel = open().await;
    drop(door);
    assert!(tunnel.read_u8().await.is_err());
}

#[tokio::test]
async fn a_credential_goes_only_to_its_own_origin() {
    let (named, other) = (Server::start(ok).await, Server::start(ok).await);
    let mut rules = Rules::new(["127.0.0.1"]).unwrap();
    rules.add_credential(&named.url, "Authorization", "secret").unwrap();
    rules.add_credential(&format!("127.0.0.1:{}", other.port), "Authorization", "secret").unwrap();
    let door = Door::open(with_loopback(), rules);

    assert_eq!(
        door.curl(&["-H", "Authorization: mine", "-H", "Connection: authorization", &named.url])
            .await,
        "ok"
    );
    assert_eq!(
        door.curl(&["--proxytunnel", "--request-target", &other.url, &named.url]).await,
        "ok"
    );
    assert!(door.curl(&["-X", "TRACE", &named.url]).await.contains("does not pass"));
    assert_eq!(door.curl(&[&other.url]).await, "ok");
    let has_secret = |server: &Server| {
        let requests = server.requests.lock();
        requests.iter().map(|request| request.contains("authorization: secret")).collect::<Vec<_>>()
    };
    assert_eq!((has_secret(&named), has_secret(&other)), (vec![true, true], vec![false]));
}

struct Describe;

impl Handler for Describe {
    fn handle(&self, request: Request<Body>) -> BoxFuture<'_, Response<Body>> {
        Box::pin(
            async move { Response::new(format!("{} {}", request.method(), request.uri()).into()) },
        )
    }
}

#[tokio::test]
async fn a_handler_answers_for_its_origin_until_it_is_withdrawn() {
    let door = Door::open(Egress::new(Vec::new()), Rules::default());
    for origin in ["https://model.test", "http://gateway.test:81"] {
        let url = format!("{origin}/v1?a");
        let interception = door.proxy.intercept(origin, Arc::new(Describe)).unwrap();
        assert_eq!(door.curl(&[&url]).await, format!("GET {url}"));
        drop(interception);
        assert!(door.curl(&["--fail", &url]).await.contains("403"));
    }
}

#[tokio::test]
async fn what_is_not_a_proxy_request_gets_a_quick_answer() {
    let door = Door::open(Egress::new(Vec::new()), Rules::default());
    for request in [
        "GET / HTTP/1.1",
        "GET ftp://a.test/ HTTP/1.1",
        "CONNECT a.test:99999 HTTP/1.1",
        "nonsense",
    ] {
        let status = read_until(&mut door.send(&format!("{request}\r\n\r\n")).await, "\n").await;
        assert!(status.starts_with("HTTP/1.1 400"), "{request}: {status}");
    }
}

#[tokio::test]
async fn no_mutated_request_gets_past_rules_that_allow_nothing() {
    let server = Server::start(|_| answer(200, "", "reached")).await;
    let (door, port) = (Door::open(with_loopback(), Rules::default()), server.port);
    let heads = [
        format!("CONNECT 127.0.0.1:{port} HTTP/1.1\r\nhost: a"),
        format!("CONNECT [::ffff:127.0.0.1]:{port} HTTP/1.0"),
        format!("GET http://a:b@localhost.:{port}/a/../b?c#d HTTP/1.1\r\nconnection: a, b"),
    ];
    for mutant in tollgate_test_seeds::mutants(1000, &heads) {
        let mut stream = TcpStream::connect(("127.0.0.1", door.port)).await.unwrap();
        stream
            .write_all(&[&mutant.bytes[..], b"\r\n\r\nGET / HTTP/1.1\r\n\r\n"].concat())
            .await
            .unwrap();
        let mut status = [0; 10];
        stream.read_exact(&mut status).await.unwrap();
        assert!(status.ends_with(b" 4"), "{}", status.escape_ascii());
    }
    assert_eq!(server.connections(), 0);
}

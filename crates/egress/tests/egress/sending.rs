use std::io::{Read, Write};
use std::sync::Arc;

use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::net::{TcpListener, TcpSocket};
use tollgate_egress::{ConnectError, Egress, Reach, SendError};

use crate::server::{Server, fetch, ok, post, serve, text};

#[tokio::test]
async fn requests_share_one_connection() {
    let (server, egress) = (Server::start(ok).await, Egress::new(vec![]));
    for _ in 0..300 {
        fetch(&egress, &format!("{}?a=1", server.url), Reach::Operator).await.unwrap();
    }
    assert_eq!(server.connections(), 1);
    let host = format!("host: 127.0.0.1:{}", server.port);
    let expected = format!("POST /?a=1 HTTP/1.1\r\n{host}\r\ncontent-length: 3\r\n\r\npay");
    assert_eq!(server.requests.lock()[0], expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_requests_each_get_their_own_answer() {
    let server = Server::start(|request| crate::server::answer(200, "", request)).await;
    let egress = Egress::new(vec![]);
    let tasks = (0..16).map(|task| {
        let (egress, url) = (egress.clone(), server.url.clone());
        tokio::spawn(async move {
            for round in 0..50 {
                let echo = fetch(&egress, &format!("{url}/{task}/{round}"), Reach::Operator).await;
                assert!(echo.unwrap().starts_with(&format!("POST /{task}/{round} ")));
            }
        })
    });
    futures::future::try_join_all(tasks).await.unwrap();
    assert!(server.connections() <= 16);
}

#[tokio::test]
async fn a_closed_port_is_not_sent_and_never_starts() {
    let unheard = TcpSocket::new_v4().unwrap();
    unheard.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let request = post(&format!("http://{}", unheard.local_addr().unwrap()));
    let result = Egress::new(vec![]).send(request, Reach::Operator, || panic!("started")).await;
    assert!(matches!(result, Err(SendError::NotSent(ConnectError::Connect { .. }))));
}

#[tokio::test]
async fn a_request_whose_answer_is_lost_is_not_repeated() {
    let server = Server::start(|request| if request.contains("/drop") { vec![] } else { ok("") });
    let (server, egress) = (server.await, Egress::new(vec![]));
    fetch(&egress, &server.url, Reach::Operator).await.unwrap();
    let mut starts = 0;
    let request = post(&format!("{}/drop", server.url));
    let result = egress.send(request, Reach::Operator, || starts += 1).await;
    assert!(matches!(result, Err(SendError::Lost(_))));
    assert_eq!((starts, server.requests.lock().len()), (1, 2));
}

#[tokio::test]
async fn a_hang_up_that_the_runtime_has_not_heard_of_loses_nothing() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (hang_up, told) = std::sync::mpsc::sync_channel(0);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(20) {
            assert!(stream.read(&mut [0; 1024]).unwrap() > 0);
            stream.write_all(&ok("")).unwrap();
            told.recv().unwrap();
            drop(stream);
            told.recv().unwrap();
        }
    });
    let egress = Egress::new(vec![]);
    for _ in 0..20 {
        assert_eq!(fetch(&egress, &url, Reach::Operator).await.unwrap(), "ok");
        // Blocking here keeps the runtime from polling for events.
        hang_up.send(()).unwrap();
        hang_up.send(()).unwrap();
    }
}

#[tokio::test]
async fn https_needs_a_trusted_certificate_for_the_name() {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into())
        .unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        // One connection at a time, so the second good request hangs unless it reuses the first's.
        while let Ok((stream, _)) = listener.accept().await {
            if let Ok(stream) = acceptor.accept(stream).await {
                serve(stream, ok).await;
            }
        }
    });
    let mut roots = rustls::RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    let trusting = Egress::trusting(vec![], roots);
    for (egress, host) in [(&Egress::new(vec![]), "localhost"), (&trusting, "127.0.0.1")] {
        let result = fetch(egress, &format!("https://{host}:{port}"), Reach::Operator).await;
        assert!(matches!(result, Err(SendError::NotSent(ConnectError::Tls { .. }))), "{host}");
    }
    for _ in 0..2 {
        let request = post(&format!("https://localhost:{port}"));
        assert_eq!(text(trusting.send(request, Reach::Operator, || {}).await.unwrap()).await, "ok");
    }
}

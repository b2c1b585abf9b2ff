use std::io::Write;

use bytes::Bytes;
use http::Request;
use http_body::Frame;
use http_body_util::StreamBody;
use tollgate_egress::{Body, BodyError, Egress, Reach, read_body, read_prefix};

use crate::server::{Server, answer, fetch, post, text};

#[tokio::test]
async fn large_bodies_travel_whole_in_both_directions() {
    let server = Server::start(|request| answer(200, "", request)).await;
    let part = || Ok::<_, std::io::Error>(Frame::data(Bytes::from("0123456789".repeat(1000))));
    let body = Body::stream(StreamBody::new(futures::stream::iter((0..500).map(move |_| part()))));
    let request = Request::post(&server.url).header("content-length", 5_000_000).body(body);
    let response = Egress::new(vec![]).send(request.unwrap(), Reach::Operator, || {}).await;
    assert!(text(response.unwrap()).await.ends_with(&"0123456789".repeat(500_000)));
}

#[tokio::test]
async fn chunked_empty_and_discarded_bodies_keep_their_connection() {
    let server = Server::start(|request| match request.contains("/empty") {
        true => answer(202, "content-encoding: gzip\r\n", ""),
        false => {
            b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"
                .into()
        }
    });
    let (server, egress) = (server.await, Egress::new(vec![]));
    egress.send(post(&server.url), Reach::Operator, || {}).await.unwrap().into_body().discard();
    assert_eq!(
        fetch(&egress, &format!("{}/empty", server.url), Reach::Operator).await.unwrap(),
        ""
    );
    for _ in 0..2 {
        assert_eq!(fetch(&egress, &server.url, Reach::Operator).await.unwrap(), "ab");
    }
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn the_limit_counts_decoded_bytes() {
    let mut encoder = flate2::write::GzEncoder::new(vec![], flate2::Compression::fast());
    encoder.write_all(&[b'x'; 100_000]).unwrap();
    let packed = encoder.finish().unwrap();
    let server = Server::start(move |_| answer(200, "content-encoding: GZIP\r\n", &packed)).await;
    let egress = Egress::new(vec![]);
    let get =
        async || egress.send(post(&server.url), Reach::Operator, || {}).await.unwrap().into_parts();
    let (head, body) = get().await;
    assert_eq!(read_body(&head.headers, body, 100_000).await.unwrap().len(), 100_000);
    let (head, body) = get().await;
    let refused = read_body(&head.headers, body, 99_999).await;
    assert!(matches!(refused, Err(BodyError::TooLarge { .. })));
    let (head, body) = get().await;
    assert_eq!(read_prefix(&head.headers, body, 3).await.unwrap(), ("xxx".into(), true));
}

use tollgate_egress::{Egress, MAX_REDIRECTS, Reach, Redirects, SendError};

use crate::server::{Server, answer, ok, post};

async fn redirecting(status: u16, to: &str) -> Server {
    let location = format!("location: {to}\r\n");
    Server::start(move |request| match request.contains("/there") {
        true => ok(""),
        false => answer(status, &location, "moved"),
    })
    .await
}

async fn follow(from: &Server, redirects: Redirects) -> Result<String, SendError> {
    let mut request = post(&from.url);
    request.headers_mut().insert("x-token", "hunter2".parse().unwrap());
    let egress = Egress::new(vec!["127.0.0.1/32".parse().unwrap()]);
    Ok(egress.follow(request, Reach::Tenant, redirects, || {}).await?.0.to_string())
}

#[tokio::test]
async fn a_307_within_the_origin_keeps_the_request_whole() {
    let server = redirecting(307, "/there#part").await;
    let end = follow(&server, Redirects::SameOrigin).await.unwrap();
    assert_eq!(end, format!("{}/there", server.url));
    let second = &server.requests.lock()[1];
    assert!(second.starts_with("POST") && second.contains("hunter2") && second.ends_with("pay"));
}

#[tokio::test]
async fn another_origin_gets_no_credentials() {
    let other = Server::start(ok).await;
    let server = redirecting(303, &other.url).await;
    assert!(matches!(follow(&server, Redirects::SameOrigin).await, Err(SendError::Redirect(_))));
    follow(&server, Redirects::Anywhere).await.unwrap();
    let expected = format!("GET / HTTP/1.1\r\nhost: 127.0.0.1:{}\r\n\r\n", other.port);
    assert_eq!(*other.requests.lock(), [expected]);
}

#[tokio::test]
async fn every_hop_passes_the_guard() {
    let hidden = Server::start_on("127.0.0.2", ok).await;
    let error = follow(&redirecting(302, &hidden.url).await, Redirects::Anywhere).await;
    assert!(matches!(error, Err(SendError::Redirect(why)) if why.contains("--egress-allow")));
    assert_eq!(hidden.connections(), 0);
}

#[tokio::test]
async fn a_loop_ends() {
    let server = redirecting(302, "/again").await;
    assert!(matches!(follow(&server, Redirects::Anywhere).await, Err(SendError::Redirect(_))));
    assert_eq!(server.requests.lock().len(), MAX_REDIRECTS + 1);
}

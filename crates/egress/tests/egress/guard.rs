use tollgate_egress::{ConnectError, Egress, Permit, Reach, SendError};

use crate::server::{Server, fetch, ok, post};

#[tokio::test]
async fn a_tenant_cannot_reach_loopback_under_any_spelling() {
    let server = Server::start(ok).await;
    for host in ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433", "0x7f.1"] {
        let error =
            Egress::new(vec![]).connect(host, server.port, Reach::Tenant).await.unwrap_err();
        assert!(error.to_string().contains("--egress-allow"), "{host}: {error}");
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn an_allowed_range_is_reached_by_name() {
    let server = Server::start(ok).await;
    let egress = Egress::new(vec!["127.0.0.1/32".parse().unwrap()]);
    let url = format!("http://localhost:{}", server.port);
    assert_eq!(fetch(&egress, &url, Reach::Tenant).await.unwrap(), "ok");
}

#[tokio::test]
async fn the_operators_idle_connection_never_serves_a_tenant() {
    let (server, egress) = (Server::start(ok).await, Egress::new(vec![]));
    fetch(&egress, &server.url, Reach::Operator).await.unwrap();
    let refused = fetch(&egress, &server.url, Reach::Tenant).await;
    assert!(matches!(refused, Err(SendError::NotSent(ConnectError::Refused { .. }))));
}

#[tokio::test]
async fn a_narrowed_permit_also_binds_idle_connections() {
    let (server, egress) = (Server::start(ok).await, Egress::new(vec![]));
    fetch(&egress, &server.url, Reach::Operator).await.unwrap();
    let permit = Permit::from(Reach::Operator).only(&|address| !address.is_loopback());
    let refused = egress.send(post(&server.url), permit, || {}).await;
    assert!(matches!(refused, Err(SendError::NotSent(ConnectError::NotGranted { .. }))));
}

#[tokio::test]
async fn odd_urls_are_refused_without_being_repeated() {
    let server = Server::start(ok).await;
    let at = format!("127.0.0.1:{}", server.port);
    for url in [format!("ftp://{at}/"), format!("http://me:hunter2@{at}/"), "/path".into()] {
        let error = fetch(&Egress::new(vec![]), &url, Reach::Operator).await.unwrap_err();
        assert!(matches!(error, SendError::NotSent(ConnectError::Url(_))), "{url}");
        assert!(!error.to_string().contains("hunter2"));
    }
}

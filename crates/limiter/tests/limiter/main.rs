//! The limiter through its handle, on the node that has it and from another over gRPC.

use tollgate_cluster::{Routes, Supervisor};
use tollgate_limiter::{AdmitError, Bucket, Limit, Limiter};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};

async fn local_and_remote() -> [Limiter; 2] {
    let root = Supervisor::start().await;
    let incoming =
        TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap().with_nodelay(Some(true));
    let endpoint = Endpoint::new(format!("http://{}", incoming.local_addr().unwrap())).unwrap();
    let owner = Limiter::start(&root).await.unwrap();
    tokio::spawn(Server::builder().serve_with_incoming(owner.service(), incoming));
    let remote = Limiter::join(&root, Routes::through(endpoint.connect_lazy())).await.unwrap();
    [Limiter::start(&root).await.unwrap(), remote]
}

async fn admit(limiter: &Limiter, who: [&str; 3], limits: &[(Bucket, u64)]) -> Result<(), Bucket> {
    let limits = limits.iter().cloned().map(|(bucket, per_minute)| Limit { bucket, per_minute });
    let (account, gateway, caller) =
        (who[0].parse().unwrap(), who[1].parse().unwrap(), who[2].parse().unwrap());
    limiter.admit(&account, &gateway, &caller, limits.collect()).await.map_err(
        |error| match error {
            AdmitError::Limited(limited)
                if (1..=60_000).contains(&limited.retry_after.as_millis()) =>
            {
                limited.bucket
            }
            other => panic!("{other:?}"),
        },
    )
}

const ALICE: [&str; 3] = ["acme", "main", "alice"];

#[tokio::test]
async fn a_burst_is_admitted_up_to_the_limit_for_each_caller_apart() {
    let limits = [(Bucket::Calls, 600)];
    for limiter in local_and_remote().await {
        let burst =
            futures::future::join_all((0..700).map(|_| admit(&limiter, ALICE, &limits))).await;
        assert_eq!(burst.iter().filter(|verdict| verdict.is_ok()).count(), 600);
        for other in
            [["other", "main", "alice"], ["acme", "other", "alice"], ["acme", "main", "bob"]]
        {
            assert_eq!(admit(&limiter, other, &limits).await, Ok(()));
        }
        assert_eq!(admit(&limiter, ALICE, &[(Bucket::Initialize, 1)]).await, Ok(()));
    }
}

#[tokio::test]
async fn a_refusal_names_its_bucket_and_counts_against_none() {
    let limits = [(Bucket::Calls, 2), (Bucket::Tool("pay".into()), 1)];
    for limiter in local_and_remote().await {
        assert_eq!(admit(&limiter, ALICE, &limits).await, Ok(()));
        assert_eq!(admit(&limiter, ALICE, &limits).await, Err(Bucket::Tool("pay".into())));
        assert_eq!(admit(&limiter, ALICE, &limits[..1]).await, Ok(()));
        assert_eq!(admit(&limiter, ALICE, &limits[..1]).await, Err(Bucket::Calls));
    }
}

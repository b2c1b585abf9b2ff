//! The admin API: the one way in for operators and tenants, and for the command line and the
//! console, which are its clients.
#![forbid(unsafe_code)]

mod access;
mod audit;
mod connect;
mod deployment;
mod description;
mod lifecycle;
mod logins;
mod problem;
mod request;
mod routes;
mod turns;
mod webhooks;

use std::sync::Arc;

use tollgate_catalog::Catalog;
use tollgate_ledger::Ledger;
use url::Url;

pub use connect::connect_router;
pub use deployment::{Deployment, DeploymentError, Node, Session};
pub use problem::Problem;

#[derive(Clone)]
pub struct Admin {
    catalog: Catalog,
    ledger: Ledger,
    deployment: Arc<dyn Deployment>,
    token_hash: blake3::Hash,
    overview: Arc<routes::Overview>,
    deleting: Arc<tokio::sync::Mutex<()>>,
    turns: turns::Turns,
}

impl Admin {
    pub fn new(
        catalog: Catalog,
        ledger: Ledger,
        deployment: Arc<dyn Deployment>,
        admin_token: &str,
    ) -> Self {
        let token_hash = blake3::hash(admin_token.trim().as_bytes());
        Self {
            catalog,
            ledger,
            deployment,
            token_hash,
            overview: Arc::default(),
            deleting: Arc::default(),
            turns: Default::default(),
        }
    }

    /// `/v1` and `/metrics`. It answers every other path with a problem.
    pub fn router(&self) -> axum::Router {
        routes::router(self)
    }

    /// Sends webhooks, finishes interrupted deletions and removes what has expired. It never
    /// returns. Every node that has a ledger must run it, since events arise there.
    pub fn run(&self) -> impl Future<Output = ()> + Send + use<> {
        let admin = self.clone();
        async move {
            tokio::join!(admin.sweep(), webhooks::run(&admin.catalog, &admin.ledger));
        }
    }

    fn mcp_url(&self, segments: &[&str]) -> Url {
        let mut url = self.deployment.public_url();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push("mcp").extend(segments);
        }
        url
    }
}

//! `/health` and `/ready`, which every node serves whatever its roles.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tollgate_cluster::Cluster;
use tollgate_ledger::Ledger;

use super::problem::Problem;

#[derive(Clone)]
pub struct Probes(Arc<Inner>);

struct Inner {
    ledger: Ledger,
    cluster: Option<Cluster>,
    has_started: AtomicBool,
    is_draining: AtomicBool,
}

impl Probes {
    pub fn new(ledger: Ledger, cluster: Option<Cluster>) -> Self {
        let (has_started, is_draining) = Default::default();
        Self(Arc::new(Inner { ledger, cluster, has_started, is_draining }))
    }

    /// `/ready` fails until this is called.
    pub fn started(&self) {
        self.0.has_started.store(true, Ordering::Relaxed);
    }

    /// Fails `/ready`, so that load balancers turn away before the port closes.
    pub fn drain(&self) {
        self.0.is_draining.store(true, Ordering::Relaxed);
    }

    pub fn is_draining(&self) -> bool {
        self.0.is_draining.load(Ordering::Relaxed)
    }

    pub fn router(&self) -> Router {
        Router::new()
            .route("/health", get(async || Json(json!({"status": "alive"}))))
            .route("/ready", get(ready))
            .with_state(self.clone())
    }
}

async fn ready(State(probes): State<Probes>) -> Result<Json<Value>, Problem> {
    let Inner { ledger, cluster, has_started, .. } = &*probes.0;
    if probes.is_draining() {
        return Err(Problem::unavailable("This node is draining"));
    }
    match cluster {
        Some(cluster) if cluster.is_ready() => {}
        Some(_) => {
            return Err(Problem::unavailable(
                "The database is away, or no node has the ledger role",
            ));
        }
        None => {
            let any_account = "default".parse().expect("a valid name");
            let standing = ledger.standing(&any_account, Default::default()).await;
            standing.map_err(|error| {
                Problem::unavailable(format!("The ledger cannot answer: {error}"))
            })?;
        }
    }
    if !has_started.load(Ordering::Relaxed) {
        return Err(Problem::unavailable("This node is starting"));
    }
    Ok(Json(json!({"status": "ready"})))
}

//! Several `tollgate serve` processes on one database of a real PostgreSQL.

use std::sync::Arc;

use serde_json::Value;
use tollgate_test_postgres::Postgres;

use super::node::Launch;
use super::{Answer, Client, Node, eventually};

pub const SECRET_KEY: &str = "a-secret-key-that-only-the-tests-know";
pub const ALL_ROLES: &str = "gateway,ledger,limiter,executor";

pub struct Cluster {
    /// Named `n0`, `n1` and so on. Declared first, so that they stop before their database.
    pub nodes: Vec<Node>,
    pub postgres: Arc<Postgres>,
    pub database_url: String,
    env: Vec<(String, String)>,
}

impl Cluster {
    /// With no nodes yet, on a server that other tests share.
    pub fn new() -> Self {
        Self::on(Postgres::shared())
    }

    pub fn on(postgres: Arc<Postgres>) -> Self {
        Self { nodes: Vec::new(), database_url: postgres.new_database(), postgres, env: Vec::new() }
    }

    /// For every node that is launched from now on.
    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// How to start the node `n{index}`.
    pub fn launch(&self, index: usize, roles: &str) -> Launch {
        let launch = Launch::new()
            .env("TOLLGATE_DATABASE_URL", &self.database_url)
            .env("TOLLGATE_SECRET_KEY", SECRET_KEY)
            .env("TOLLGATE_CLUSTER_LISTEN", "127.0.0.1:0")
            .env("TOLLGATE_DRAIN_DELAY", "300ms")
            .env("TOLLGATE_NODE_ID", format!("n{index}"))
            .env("TOLLGATE_ROLES", roles);
        self.env.iter().fold(launch, |launch, (name, value)| launch.env(name, value))
    }

    /// Starts a node for each list of roles, and waits until all are ready.
    pub async fn start(self, roles: &[&str]) -> Self {
        let launches = (self.nodes.len()..)
            .zip(roles)
            .map(|(index, roles)| self.launch(index, roles))
            .collect();
        self.add(launches).await
    }

    pub async fn add(mut self, launches: Vec<Launch>) -> Self {
        let started = futures::future::join_all(launches.into_iter().map(Launch::start)).await;
        for node in started {
            self.nodes.push(node);
        }
        for node in &self.nodes {
            node.ready().await;
        }
        self
    }

    /// Makes a tenant through the first node, and gives its caller on each node that is a gateway.
    pub async fn tenant(&self, account: &str, credits: u64, gateway: Value) -> Vec<Client> {
        let client = self.nodes[0].tenant(account, credits, gateway).await;
        let gateways = self.nodes.iter().filter(|node| node.mcp.ends_with("/mcp"));
        let clients: Vec<_> = gateways.map(|node| client.at(&node.mcp)).collect();
        for client in &clients {
            let knows_key = async || client.rpc("ping", serde_json::json!({})).await.status != 401;
            eventually("every node knows the key", async || knows_key().await.then_some(())).await;
        }
        clients
    }

    /// The index of the node with this id.
    pub fn index(id: &Value) -> usize {
        id.as_str().unwrap()[1..].parse().unwrap()
    }
}

impl Node {
    pub async fn probe(&self, path: &str) -> u16 {
        Answer::of(super::client::http().get(self.url(path))).await.status
    }

    pub async fn ready(&self) {
        eventually("the node is ready", async || (self.probe("/ready").await == 200).then_some(()))
            .await;
    }
}

//! Stands in for the executor and the cluster.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use serde_json::json;
use tollgate_admin::{Deployment, DeploymentError, Node, Session};
use tollgate_catalog::{Account, Author, Owner, PluginInspection};
use tollgate_connector::{Definition, Inspection};
use tollgate_model::{AccountId, CapabilityName, NodeId, Timestamp};
use tollgate_tool::Tool;
use url::Url;

use crate::harness::name;

#[derive(Default)]
pub struct Workers {
    pub down: AtomicBool,
    /// What they were told to do.
    pub orders: Mutex<Vec<String>>,
}

impl Workers {
    fn obey(&self, order: String) -> Result<(), DeploymentError> {
        if self.down.load(Ordering::SeqCst) {
            return Err(DeploymentError::Unavailable("the workers are away".into()));
        }
        self.orders.lock().push(order);
        Ok(())
    }
}

fn tool(name: &str, kind: &str) -> Tool {
    let spec = json!({"name": name, "inputSchema": {"properties": {"n": {"type": kind}}}});
    Tool::new(serde_json::from_value(spec).unwrap())
}

#[async_trait::async_trait]
impl Deployment for Workers {
    async fn inspect_connector(
        &self,
        _: &Owner,
        _: &CapabilityName,
        author: Author,
        definition: &Definition,
    ) -> Result<Inspection, DeploymentError> {
        self.obey(format!("inspect as {author:?}"))?;
        if matches!(definition, Definition::Mcp(mcp) if mcp.url.path() == "/broken") {
            return Err(DeploymentError::Rejected("the upstream answered nonsense".into()));
        }
        Ok(Inspection {
            tools: vec![tool("get-thing", "integer"), tool("odd", "whole")],
            ..Inspection::default()
        })
    }

    /// A plugin here is the name of its one tool.
    async fn inspect_plugin(
        &self,
        _: &Owner,
        bytes: Bytes,
    ) -> Result<PluginInspection, DeploymentError> {
        let name = std::str::from_utf8(&bytes).ok().filter(|name| !name.is_empty());
        let name = name.ok_or(DeploymentError::Rejected("not a component".into()))?;
        Ok(PluginInspection { tools: vec![tool(name, "integer")], summary: json!({}) })
    }

    fn inspect_skill(&self, _: &CapabilityName, archive: &[u8]) -> Result<String, DeploymentError> {
        Ok(format!("{} bytes", archive.len()))
    }

    async fn purge_account(&self, account: &Account) -> Result<(), DeploymentError> {
        self.obey(format!("purge {}", account.name))
    }

    async fn sessions(&self, _: Option<&AccountId>) -> Result<Vec<Session>, DeploymentError> {
        Ok(vec![Session {
            id: "s1".into(),
            account: name("acme"),
            gateway: name("main"),
            subject: name("alice"),
            chat: "default".into(),
            node: name("n1"),
            started_at: Timestamp(0),
            last_used_at: Timestamp(0),
            calls: 0,
        }])
    }

    async fn stop_session(&self, id: &str) -> Result<(), DeploymentError> {
        self.obey(format!("stop {id}"))
    }

    async fn nodes(&self) -> Result<Vec<Node>, DeploymentError> {
        let node = |id| Node {
            id: name(id),
            roles: vec!["gateway".into()],
            state: "ready".into(),
            shards: 1,
            sessions: 0,
        };
        Ok(["n2", "n1"].map(node).into())
    }

    async fn drain_node(&self, id: &NodeId) -> Result<(), DeploymentError> {
        self.obey(format!("drain {id}"))
    }

    async fn backup(&self) -> Result<BoxStream<'static, std::io::Result<Bytes>>, DeploymentError> {
        Ok(futures::stream::iter(["an ", "archive"]).map(|part| Ok(part.into())).boxed())
    }

    fn public_url(&self) -> Url {
        name("https://tools.test/base/")
    }
}

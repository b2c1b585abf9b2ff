use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;
use tempfile::TempDir;
use tollgate_egress::Egress;
use tollgate_model::{AccountId, CallId};
use tollgate_plugin::{Folders, Inspected, Plugin, Plugins};
use tollgate_tool::{Call, Failure};

pub use crate::guest::{npack, with_manifest};

pub fn account() -> AccountId {
    "acme".parse().unwrap()
}

pub fn call_by(account: &str) -> Call {
    let (gateway, caller) = ("main".parse().unwrap(), "alice".parse().unwrap());
    Call::new(CallId::mint(), account.parse().unwrap(), gateway, caller)
}

pub fn node() -> (Plugins, TempDir) {
    let cache = tempfile::tempdir().unwrap();
    (Plugins::new(cache.path().into(), Egress::new(Vec::new())), cache)
}

pub struct Installed {
    pub inspected: Inspected,
    pub plugin: Arc<Plugin>,
}

impl Installed {
    pub async fn new(upload: Vec<u8>) -> Self {
        let (plugins, _cache) = node();
        Self::on(&plugins, upload).await
    }

    pub async fn on(plugins: &Plugins, upload: Vec<u8>) -> Self {
        let inspected = plugins.inspect(&account(), upload.into()).await.unwrap();
        let fetch = async { Err::<Bytes, _>("an inspected plugin is in memory") };
        let plugin = plugins.load(&account(), inspected.digest, fetch).await.unwrap();
        Self { inspected, plugin }
    }

    pub fn spec(&self, tool: &str) -> Value {
        let found = self.inspected.tools.iter().find(|it| it.spec.name == tool).expect(tool);
        serde_json::to_value(&found.spec).unwrap()
    }

    pub fn names(&self) -> Vec<&str> {
        self.inspected.tools.iter().map(|tool| &*tool.spec.name).collect()
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Value, Failure> {
        self.call_as(&call_by("acme"), None, tool, arguments).await
    }

    /// Also checks the arguments and the result against the tool's schemas.
    pub async fn call_as(
        &self,
        call: &Call,
        folders: Option<&Folders>,
        tool: &str,
        arguments: Value,
    ) -> Result<Value, Failure> {
        let spec = self.spec(tool);
        jsonschema::validate(&spec["inputSchema"], &arguments).unwrap();
        let arguments = arguments.as_object().unwrap().clone().into();
        let result = self.plugin.call(tool, &arguments, call, folders).await?.to_value().unwrap();
        match spec.get("outputSchema").filter(|_| result["isError"] == false) {
            Some(schema) => {
                assert_eq!(schema["type"], "object");
                jsonschema::validate(schema, &result["structuredContent"]).unwrap();
            }
            None => assert_eq!(result.get("structuredContent"), None),
        }
        Ok(result)
    }
}

pub fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

pub fn reason(ended: Result<Value, Failure>) -> String {
    match ended {
        Err(Failure::Broke { reason, .. }) => reason.into(),
        other => panic!("{other:?}"),
    }
}

pub async fn until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

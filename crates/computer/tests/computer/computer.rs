//! A sandbox, and calls to its tools whose arguments are checked as the gateway checks them.

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tollgate_computer::Settings;
use tollgate_model::{CallId, Chat, WorkspaceId};
use tollgate_sandbox::{Area, Config, Sandbox, Sandboxes, Spec};
use tollgate_tool::{Call, Failure, Listener, NoListener, Notice, Question, RpcError};

pub struct Computer {
    pub sandbox: Sandbox,
    pub settings: Settings,
    pub heard: Arc<Heard>,
    id: WorkspaceId,
    sandboxes: Sandboxes,
    _data: tempfile::TempDir,
}

#[derive(Default)]
pub struct Heard(pub Mutex<String>);

impl Listener for Heard {
    fn notify(&self, notice: Notice) {
        if let Notice::Output(text) = notice {
            *self.0.lock() += &text;
        }
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Result<Value, RpcError>> {
        NoListener.ask(question)
    }
}

impl Computer {
    pub async fn start() -> Self {
        Self::start_with(Spec::default()).await
    }

    pub async fn start_with(spec: Spec) -> Self {
        let data = tempfile::tempdir().unwrap();
        let config = Config { free_space_floor_mb: 16, ..Config::new(data.path()) };
        let sandboxes = Sandboxes::start(config).await.unwrap();
        let (account, gateway) = ("a".parse().unwrap(), "g".parse().unwrap());
        let id =
            WorkspaceId { account, gateway, subject: "s".parse().unwrap(), chat: Chat::Default };
        let sandbox = sandboxes.open(&id, &spec).await.unwrap();
        let (settings, heard) = Default::default();
        let computer = Self { sandbox, settings, heard, id, sandboxes, _data: data };
        let host = std::fs::read_link("/proc/self/ns/mnt").unwrap();
        assert_ne!(
            computer.bash("readlink /proc/self/ns/mnt").await.trim(),
            host.to_str().unwrap()
        );
        computer.heard.0.lock().clear();
        computer
    }

    pub async fn reopen(&mut self) {
        self.sandbox = self.sandboxes.open(&self.id, self.sandbox.spec()).await.unwrap();
    }

    pub fn new_call(&self) -> Call {
        let WorkspaceId { account, gateway, subject, .. } = self.id.clone();
        let mut call = Call::new(CallId::mint(), account, gateway, subject);
        call.listener = self.heard.clone();
        call
    }

    pub async fn attempt(
        &self,
        name: &str,
        arguments: Value,
        call: &Call,
    ) -> Result<Value, Failure> {
        let (capability, name) = name.split_once('.').unwrap_or(("computer", name));
        let (_, tools) = tollgate_computer::tools()
            .into_iter()
            .find(|(name, _)| name.as_str() == capability)
            .unwrap();
        let tool = tools.iter().find(|tool| tool.spec.name == name).unwrap();
        jsonschema::validate(&tool.spec.input_schema, &arguments).unwrap();
        let arguments = arguments.as_object().unwrap().clone().into();
        let reply = tollgate_computer::run(
            &self.sandbox,
            capability,
            name,
            &arguments,
            call,
            &self.settings,
        );
        Ok(reply.await?.to_value().unwrap())
    }

    pub async fn result(&self, name: &str, arguments: Value) -> Value {
        self.attempt(name, arguments, &self.new_call()).await.unwrap()
    }

    async fn text(&self, name: &str, arguments: Value, is_error: bool) -> String {
        let result = self.result(name, arguments).await;
        assert_eq!(result["isError"], is_error, "{name}: {result}");
        result["content"][0]["text"].as_str().unwrap().into()
    }

    pub async fn ok(&self, name: &str, arguments: Value) -> String {
        self.text(name, arguments, false).await
    }

    pub async fn error(&self, name: &str, arguments: Value) -> String {
        self.text(name, arguments, true).await
    }

    pub async fn refused(&self, name: &str, arguments: Value, reason: &str) {
        let text = self.error(name, arguments).await;
        assert!(text.contains(reason), "{name} should say {reason}: {text}");
    }

    pub async fn bash(&self, command: &str) -> String {
        self.ok("bash_tool", json!({"command": command})).await
    }

    pub fn home(&self) -> cap_std::fs::Dir {
        self.sandbox.workspace().unwrap().dir(Area::Home).unwrap()
    }
}

//! The executor's side of a connector.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tollgate_connector::{Connector, Definition, Launcher, Owner, Process, StdioDefinition};
use tollgate_egress::{Egress, Reach};
use tollgate_model::CallId;
use tollgate_tool::{Arguments, Call, Failure, Listener, Notice, Question, Reply, RpcError, Tool};

use crate::mock::Mock;

impl Mock {
    pub fn connector(&self) -> Connector {
        connector(self.definition())
    }
}

pub fn connector(definition: Value) -> Connector {
    connector_with(definition, Reach::Operator)
}

pub fn connector_with(definition: Value, reach: Reach) -> Connector {
    let definition: Definition = serde_json::from_value(definition).unwrap();
    definition.validate().unwrap();
    Connector::new(definition, reach, Egress::new(vec![]), Arc::new(OnTheHost))
}

pub fn call_by(caller: &str) -> Call {
    let (account, gateway) = ("acme".parse().unwrap(), "main".parse().unwrap());
    Call::new(CallId::mint(), account, gateway, caller.parse().unwrap())
}

pub fn tool(name: &str) -> Tool {
    Tool::new(serde_json::from_value(json!({"name": name})).unwrap())
}

pub fn arguments(text: &str) -> Arguments {
    Arguments::parse(RawValue::from_string(text.into()).unwrap()).unwrap()
}

pub fn text(reply: Reply) -> String {
    reply.to_value().unwrap()["content"][0]["text"].as_str().unwrap().into()
}

/// The text that a tool gives for no arguments.
pub async fn run(connector: &Connector, name: &str, call: &Call) -> Result<String, Failure> {
    connector.call(&tool(name), &Arguments::default(), call).await.map(text)
}

pub fn reason(failure: &Failure) -> &str {
    match failure {
        Failure::Broke { reason, .. } => reason,
        Failure::AnswerLost { .. } => "lost",
        Failure::Upstream(_) => "upstream",
        Failure::Stopped => "stopped",
    }
}

pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), waiting).await.expect("it never came to hold");
}

/// A client that keeps what it hears, and gives its name when asked.
#[derive(Default)]
pub struct Attentive(pub Mutex<Vec<Notice>>);

impl Attentive {
    pub fn call() -> (Call, Arc<Self>) {
        let (mut call, listener) = (call_by("alice"), Arc::<Self>::default());
        call.listener = listener.clone();
        call.client.wants_progress = true;
        call.client.capabilities.insert("elicitation".into(), json!({}));
        (call, listener)
    }
}

impl Listener for Attentive {
    fn notify(&self, notice: Notice) {
        self.0.lock().push(notice);
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Result<Value, RpcError>> {
        assert_eq!(question.method, "elicitation/create");
        Box::pin(async { Ok(json!({"action": "accept", "content": {"name": "Alice"}})) })
    }
}

struct OnTheHost;

impl Launcher for OnTheHost {
    fn launch<'a>(
        &'a self,
        stdio: &'a StdioDefinition,
        _: Option<&'a Owner>,
    ) -> BoxFuture<'a, Result<Process, Failure>> {
        let argv = stdio.argv();
        let mut child = tokio::process::Command::new(&argv[0])
            .args(&argv[1..])
            .envs(stdio.env.iter().map(|(name, value)| (name, value.expose())))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Box::pin(async move {
            Ok(Process {
                stdin: Box::new(child.stdin.take().unwrap()),
                stdout: Box::new(child.stdout.take().unwrap()),
                stderr: Box::new(child.stderr.take().unwrap()),
                guard: Box::new(child),
            })
        })
    }
}

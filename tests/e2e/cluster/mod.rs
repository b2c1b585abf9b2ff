//! Clusters of real processes. Starting one is costly, so each test proves several things.

mod faults;
mod gateway;
mod jaeger;
mod roles;
mod services;
mod sharing;
mod workspaces;

use serde_json::{Value, json};

use crate::support::{Answer, Client, Cluster, Node, eventually};

fn computer() -> Value {
    json!({"capabilities": ["computer"], "prices": {"*": {"per_call": 1}}})
}

fn chat(client: &Client, name: &str) -> Client {
    client.with("x-chat-id", name)
}

/// Waits until a gateway knows of a worker that has sandboxes.
async fn sees_a_worker(client: &Client) {
    eventually("tools are listed", async || client.tools().await.pop()).await;
}

/// Tries a command again for as long as the cluster says that it ran nothing and will be back.
async fn served(client: &Client, command: &str) -> Answer {
    eventually("the cluster serves again", async || {
        let answer = client.bash(command).await;
        let error = answer.messages.last().map_or(&Value::Null, |last| &last["error"]);
        (answer.status != 503 && error["data"]["retryable"] != true).then_some(answer)
    })
    .await
}

/// The index of the node that has this chat's session, as `node` sees it.
async fn owner(node: &Node, chat: &str) -> usize {
    let sessions = node.get("/v1/sessions").await;
    let own =
        sessions["items"].as_array().unwrap().iter().filter(|session| session["chat"] == chat);
    let [session] = own.collect::<Vec<_>>()[..] else { panic!("{chat} in {sessions}") };
    Cluster::index(&session["node"])
}

//! The tools against servers on loopback.

mod fetch;
mod request;
mod search;

use axum::Router;
use serde_json::value::RawValue;
use tokio::net::TcpListener;
use tollgate_egress::Egress;
use tollgate_model::CallId;
use tollgate_tool::{Arguments, Call, Failure, ReplyKind};
use tollgate_web::Web;

async fn serve(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    address
}

/// Its callers may reach 127.0.0.1.
fn web() -> Web {
    Web::new(Egress::new(vec!["127.0.0.1/32".parse().unwrap()]), None)
}

fn new_call() -> Call {
    Call::new(CallId::mint(), "a".parse().unwrap(), "g".parse().unwrap(), "c".parse().unwrap())
}

/// A result's first text, after `error: ` if it is an error.
async fn run_as(
    call: &Call,
    web: &Web,
    name: &str,
    arguments: impl ToString,
) -> Result<String, Failure> {
    let (capability, tool) = name.split_once('_').unwrap();
    let arguments =
        Arguments::parse(RawValue::from_string(arguments.to_string()).unwrap()).unwrap();
    let reply = web.run(capability, tool, &arguments, call).await?;
    let prefix = if reply.kind == ReplyKind::Error { "error: " } else { "" };
    Ok(format!("{prefix}{}", reply.to_value().unwrap()["content"][0]["text"].as_str().unwrap()))
}

async fn run(web: &Web, name: &str, arguments: impl ToString) -> String {
    run_as(&new_call(), web, name, arguments).await.unwrap()
}

//! Nodes, live sessions and backups.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use http::StatusCode;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use tollgate_model::NodeId;
use utoipa_axum::routes;

use super::Routes;
use crate::access::Operator;
use crate::audit::AccountFilter;
use crate::problem::Reply;
use crate::request::{Names, Page, Paging, Params};
use crate::{Admin, Node, Problem, Session};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_nodes))
        .routes(routes!(get_node))
        .routes(routes!(drain_node))
        .routes(routes!(list_sessions))
        .routes(routes!(get_session, stop_session))
        .routes(routes!(get_backup))
}

impl Admin {
    async fn node(&self, names: &Names) -> Result<Node, Problem> {
        let id: NodeId = names.get("node")?;
        let node = self.deployment.nodes().await?.into_iter().find(|node| node.id == id);
        node.ok_or_else(|| Problem::missing("node", id))
    }
}

/// List nodes by id
#[utoipa::path(get, path = "/v1/nodes", params(Paging), responses((status = OK, body = Page<Node>)))]
async fn list_nodes(
    _: Operator,
    State(admin): State<Admin>,
    Params(paging): Params<Paging>,
) -> Reply<Page<Node>> {
    paging.select(admin.deployment.nodes().await?, |node| node.id.to_string()).map(Json)
}

/// Read a node
#[utoipa::path(get, path = "/v1/nodes/{node}", responses((status = OK, body = Node)))]
async fn get_node(_: Operator, State(admin): State<Admin>, names: Names) -> Reply<Node> {
    admin.node(&names).await.map(Json)
}

/// Have a node hand over its shards and sessions
#[utoipa::path(post, path = "/v1/nodes/{node}/drain", responses((status = ACCEPTED, body = Node)))]
async fn drain_node(
    _: Operator,
    State(admin): State<Admin>,
    names: Names,
) -> Result<(StatusCode, Json<Node>), Problem> {
    let node = admin.node(&names).await?;
    admin.deployment.drain_node(&node.id).await?;
    Ok((StatusCode::ACCEPTED, Json(Node { state: "draining".into(), ..node })))
}

/// List live sessions
#[utoipa::path(get, path = "/v1/sessions", params(AccountFilter), responses((status = OK, body = Page<Session>)))]
async fn list_sessions(
    _: Operator,
    State(admin): State<Admin>,
    Params(filter): Params<AccountFilter>,
) -> Reply<Page<Session>> {
    let sessions = admin.deployment.sessions(filter.account.as_ref()).await?;
    filter.paging().select(sessions, |session| session.id.clone()).map(Json)
}

/// Read a live session
#[utoipa::path(get, path = "/v1/sessions/{session}", responses((status = OK, body = Session)))]
async fn get_session(_: Operator, State(admin): State<Admin>, names: Names) -> Reply<Session> {
    let id: String = names.get("session")?;
    let session =
        admin.deployment.sessions(None).await?.into_iter().find(|session| session.id == id);
    session.map(Json).ok_or_else(|| Problem::missing("session", id))
}

/// Stop a session, and keep its files
#[utoipa::path(delete, path = "/v1/sessions/{session}", responses((status = NO_CONTENT)))]
async fn stop_session(
    _: Operator,
    State(admin): State<Admin>,
    names: Names,
) -> Result<StatusCode, Problem> {
    admin.deployment.stop_session(&names.get::<String>("session")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Download a backup
#[utoipa::path(get, path = "/v1/backup", responses((status = OK, content(("application/octet-stream")))))]
async fn get_backup(_: Operator, State(admin): State<Admin>) -> Result<impl IntoResponse, Problem> {
    let headers = [
        (CONTENT_TYPE, "application/octet-stream"),
        (CONTENT_DISPOSITION, r#"attachment; filename="tollgate.backup""#),
    ];
    Ok((headers, Body::from_stream(admin.deployment.backup().await?)))
}

//! Sorts the requests on the MCP port. `/mcp` is the hot path, and skips the router.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::HOST;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use tower::ServiceExt;

use super::endpoint;
use super::problem::Problem;
use crate::identity::{Named, oauth};
use crate::role::Shared;

pub(crate) struct Routes {
    shared: Arc<Shared>,
    others: Router,
}

impl Routes {
    pub fn new(shared: Arc<Shared>, extra: Router) -> Self {
        let others = Router::new()
            .route(
                &format!("{}/mcp/{{account}}/{{gateway}}", oauth::METADATA_PATH),
                get(oauth::metadata),
            )
            .merge(crate::files::routes())
            .with_state(shared.clone())
            .merge(shared.probes.router())
            .merge(extra)
            .fallback(async || {
                Problem::new(StatusCode::NOT_FOUND, "Nothing is here. MCP is served at /mcp")
            })
            .method_not_allowed_fallback(async || {
                Problem::new(StatusCode::METHOD_NOT_ALLOWED, "This path does not take that method")
            });
        Self { shared, others }
    }

    pub async fn serve(
        self: Arc<Self>,
        mut request: Request<Incoming>,
        peer: SocketAddr,
    ) -> Response {
        if request
            .headers()
            .get(HOST)
            .is_some_and(|host| !self.shared.site.accepts_host(host.as_bytes()))
        {
            let why =
                "This server does not go by that Host. Give its public address as --public-url";
            return Problem::new(StatusCode::FORBIDDEN, why).into_response();
        }
        if let Some(named) = mcp_path(request.uri().clone().path()) {
            return endpoint::serve(&self.shared, named, request, peer.ip()).await;
        }
        request.extensions_mut().insert(ConnectInfo(peer));
        let Ok(response) = Box::pin(self.others.clone().oneshot(request)).await;
        response
    }
}

/// Matches `/mcp` and `/mcp/{account}/{gateway}`, with or without a last slash.
fn mcp_path(path: &str) -> Option<Named<'_>> {
    let rest = path.strip_prefix("/mcp")?;
    let rest = rest.strip_suffix('/').unwrap_or(rest);
    if rest.is_empty() {
        return Some(None);
    }
    rest.strip_prefix('/')?.split_once('/').filter(|(_, gateway)| !gateway.contains('/')).map(Some)
}

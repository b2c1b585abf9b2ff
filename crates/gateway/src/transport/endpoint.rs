//! The MCP endpoint: everything that is decided before a message's method is looked at.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use axum::response::{IntoResponse, Response};
use http::header::{self, ORIGIN};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use tollgate_dispatch::Stop;
use tollgate_telemetry::metrics;

use super::accept::Accept;
use super::events::Outbox;
use super::problem::Problem;
use super::session::McpSession;
use super::{body, reply};
use crate::billing;
use crate::identity::{Identity, Named};
use crate::role::Shared;
use crate::visit::Visit;
use crate::wire::error::Error;
use crate::wire::message::{Body, Message};
use crate::wire::revision::Revision;

pub(crate) async fn serve(
    shared: &Arc<Shared>,
    named: Named<'_>,
    request: Request<Incoming>,
    peer: IpAddr,
) -> Response {
    let (head, body) = request.into_parts();
    let identity = Identity::of(shared, named, &head.headers, peer).await;
    let origin = head.headers.get(ORIGIN).cloned();
    if origin
        .as_ref()
        .is_some_and(|origin| !admits_origin(shared, named, identity.as_ref().ok(), origin))
    {
        let why = "Pages of that Origin may not call this gateway. Its allowed_origins setting lists those that may";
        return Problem::new(StatusCode::FORBIDDEN, why).into_response();
    }
    let served = match (identity, head.method) {
        (_, Method::OPTIONS) => Ok(preflight(&head.headers)),
        (Err(problem), _) => Err(problem),
        (Ok(identity), method) => receive(shared, identity, method, head.headers, body).await,
    };
    let mut response = served.into_response();
    if let Some(origin) = origin {
        let exposed = HeaderValue::from_static("mcp-session-id, retry-after, www-authenticate");
        response.headers_mut().extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed),
            (header::VARY, HeaderValue::from_static("origin")),
        ]);
    }
    response
}

async fn receive(
    shared: &Arc<Shared>,
    identity: Identity,
    method: Method,
    headers: HeaderMap,
    body: Incoming,
) -> Result<Response, Problem> {
    let room = shared.room.clone().try_acquire_owned().map_err(|_| {
        metrics::queue_refused("requests");
        Problem::unavailable("This node has as many requests in flight as it takes")
    })?;
    let named_revision =
        headers.get("mcp-protocol-version").map(|value| String::from_utf8_lossy(value.as_bytes()));
    let known_revision =
        named_revision.as_deref().map_or(Some(Revision::March2025), Revision::parse);
    let revision = known_revision.unwrap_or(Revision::July2026);
    let body = match method {
        Method::POST => Some(
            Body::parse(&body::read(body).await?)
                .unwrap_or_else(|error| Body::One(Message::Invalid { id: None, error })),
        ),
        _ => None,
    };
    billing::check(shared, &identity, &headers, body.as_ref().map_or(&[], Body::messages)).await?;

    if known_revision.is_none() {
        let id = match &body {
            Some(Body::One(Message::Request(request))) => Some(&request.id),
            _ => None,
        };
        return Ok(reply::error(
            id,
            Error::UnsupportedVersion(named_revision.unwrap_or_default().into()),
            revision,
        ));
    }
    if matches!(body, Some(Body::Batch(_))) && !revision.has_batches() {
        return Ok(reply::error(
            None,
            Error::InvalidRequest(format!("MCP {} has no batches", revision.name())),
            revision,
        ));
    }
    let accept = Accept::of(&headers).ok_or_else(|| {
        Problem::new(
            StatusCode::NOT_ACCEPTABLE,
            "Accept must allow application/json or text/event-stream",
        )
    })?;
    let is_handshake = matches!(&body, Some(Body::One(Message::Request(request))) if request.method == "initialize");
    let session = if is_handshake || revision.is_stateless() {
        None
    } else {
        session(shared, &identity, &headers)?
    };
    let is_listening = method == Method::GET && accept.events && !revision.is_stateless();
    if body.is_none() && !is_listening {
        // A session is a signed token with nothing behind it, so DELETE has nothing to end.
        let why =
            "Send messages with POST. Before 2026-07-28, GET opens a stream of text/event-stream";
        return Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, why)
            .with_header(header::ALLOW, HeaderValue::from_static("POST, GET")));
    }
    let (outbox, inbox) = Outbox::new();
    let visit = Arc::new(Visit {
        shared: shared.clone(),
        identity,
        headers,
        revision,
        accept,
        session,
        is_batch: body.as_ref().is_some_and(|body| body.messages().len() > 1),
        outbox,
        hang_up: (revision.is_stateless() || is_listening).then(Stop::default),
        minted_session: OnceLock::new(),
        _room: room,
    });
    Ok(match body {
        Some(body) => reply::to_body(visit, inbox, body).await,
        None => reply::to_listener(visit, inbox),
    })
}

fn session(
    shared: &Shared,
    identity: &Identity,
    headers: &HeaderMap,
) -> Result<Option<McpSession>, Problem> {
    let Some(token) = headers.get("mcp-session-id").filter(|token| !token.is_empty()) else {
        return Ok(None);
    };
    let unknown = || {
        Problem::new(
            StatusCode::NOT_FOUND,
            "That Mcp-Session-Id is not one of this caller's. Send initialize again",
        )
    };
    shared.sessions.verify(token.as_bytes(), identity).map(Some).ok_or_else(unknown)
}

fn admits_origin(
    shared: &Shared,
    named: Named,
    identity: Option<&Identity>,
    origin: &HeaderValue,
) -> bool {
    let Ok(origin) = origin.to_str() else { return false };
    let snapshot = shared.catalog.snapshot();
    // A browser's preflight has no key, so it can only name its gateway in the path.
    let gateway = identity
        .map(|identity| &identity.gateway)
        .or_else(|| named.and_then(|(account, name)| snapshot.gateway(account, name)));
    shared.site.is_own_origin(origin)
        || gateway.is_some_and(|gateway| gateway.settings.allows_origin(origin))
}

fn preflight(headers: &HeaderMap) -> Response {
    let allowed = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "POST, GET"),
        (header::ACCESS_CONTROL_MAX_AGE, "600"),
    ];
    let asked = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    (
        StatusCode::NO_CONTENT,
        allowed,
        asked.map(|asked| [(header::ACCESS_CONTROL_ALLOW_HEADERS, asked)]),
        (),
    )
        .into_response()
}

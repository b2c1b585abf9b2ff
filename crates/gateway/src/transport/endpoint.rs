//! The MCP endpoint: everything that is decided before a message's method is looked at.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use axum::response::{IntoResponse, Response};
use http::header::{self, ORIGIN};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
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
use crate::wire::message::{self, Body, Message};
use crate::wire::revision::Revision;

/// The arguments of a call up to this size are checked before its billing state and rate limit, so
/// that those two can share a trip with its hold. A caller who is refused wastes little on them.
const SMALL_CALL_BYTES: usize = 16 << 10;

static VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
static SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");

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
    let bytes = if method == Method::POST { Some(body::read(body).await?) } else { None };
    let body = bytes.as_ref().map(|bytes| {
        Body::parse(bytes).unwrap_or_else(|error| Body::One(Message::Invalid { id: None, error }))
    });
    let agreed = agree(shared, &identity, &method, &headers, body.as_ref());
    let owes_billing_check = agreed.is_ok()
        && bytes.is_some_and(|bytes| bytes.len() <= SMALL_CALL_BYTES)
        && lone_request(body.as_ref()).is_some_and(|request| request.method == "tools/call");
    if !owes_billing_check {
        let messages = body.as_ref().map_or(&[][..], Body::messages);
        Box::pin(billing::check(shared, &identity, &headers, messages)).await?;
    }
    let (revision, accept, session) = match agreed {
        Ok(agreed) => agreed,
        Err(refusal) => return Ok(*refusal),
    };
    let (outbox, inbox) = Outbox::new();
    let visit = Arc::new(Visit {
        shared: shared.clone(),
        identity,
        headers,
        revision,
        accept,
        session,
        is_batch: body.as_ref().is_some_and(|body| body.messages().len() > 1),
        owes_billing_check,
        outbox,
        hang_up: (revision.is_stateless() || body.is_none()).then(Stop::default),
        minted_session: OnceLock::new(),
        _room: room,
    });
    Ok(match body {
        Some(body) => reply::to_body(visit, inbox, body).await,
        None => reply::to_listener(visit, inbox),
    })
}

fn lone_request(body: Option<&Body>) -> Option<&message::Request> {
    match body {
        Some(Body::One(Message::Request(request))) => Some(request),
        _ => None,
    }
}

/// How the client and we are to talk, or the reply that says why we cannot.
fn agree(
    shared: &Shared,
    identity: &Identity,
    method: &Method,
    headers: &HeaderMap,
    body: Option<&Body>,
) -> Result<(Revision, Accept, Option<McpSession>), Box<Response>> {
    let named = headers.get(&VERSION).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let Some(revision) = named.as_deref().map_or(Some(Revision::March2025), Revision::parse) else {
        let error = Error::UnsupportedVersion(named.unwrap_or_default().into());
        let id = lone_request(body).map(|request| &request.id);
        return Err(reply::error(id, error, Revision::July2026).into());
    };
    if matches!(body, Some(Body::Batch(_))) && !revision.has_batches() {
        let error = Error::InvalidRequest(format!("MCP {} has no batches", revision.name()));
        return Err(reply::error(None, error, revision).into());
    }
    let accept = Accept::of(headers).ok_or_else(|| {
        let why = "Accept must allow application/json or text/event-stream";
        Problem::new(StatusCode::NOT_ACCEPTABLE, why).into_response()
    })?;
    let is_handshake = lone_request(body).is_some_and(|request| request.method == "initialize");
    let session = if is_handshake || revision.is_stateless() {
        None
    } else {
        session(shared, identity, headers).map_err(Problem::into_response)?
    };
    let is_listening = method == Method::GET && accept.events && !revision.is_stateless();
    if body.is_none() && !is_listening {
        // A session is a signed token with nothing behind it, so DELETE has nothing to end.
        let why =
            "Send messages with POST. Before 2026-07-28, GET opens a stream of text/event-stream";
        let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, why)
            .with_header(header::ALLOW, HeaderValue::from_static("POST, GET"));
        return Err(problem.into_response().into());
    }
    Ok((revision, accept, session))
}

fn session(
    shared: &Shared,
    identity: &Identity,
    headers: &HeaderMap,
) -> Result<Option<McpSession>, Problem> {
    let Some(token) = headers.get(&SESSION_ID).filter(|token| !token.is_empty()) else {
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

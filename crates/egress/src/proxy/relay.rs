//! Passing one request on, and the proxy's own answers.

use std::fmt::Display;

use futures::FutureExt;
use http::header::{CONNECTION, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri, Version};
use hyper::ext::ReasonPhrase;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::{Body, ConnectError, Egress, Reach, SendError};

/// Headers that are about one connection, and `Expect`, which has been answered already.
const HOP_HEADERS: [&str; 10] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Marks one of the proxy's own answers as a refusal, with its reason.
#[derive(Clone)]
pub(super) struct Refusal(pub String);

pub(super) fn strip_hop_headers(headers: &mut HeaderMap) {
    let lists = headers.get_all(CONNECTION).iter().flat_map(HeaderValue::to_str);
    let named: Vec<String> =
        lists.flat_map(|list| list.split(',')).map(|name| name.trim().into()).collect();
    for name in named.iter().map(String::as_str).chain(HOP_HEADERS) {
        headers.remove(name);
    }
}

/// Sends a request with an absolute URI through the guard. A failure becomes a 403 or a 502.
pub async fn forward(egress: &Egress, request: Request<Body>, reach: Reach) -> Response<Body> {
    match egress.send(request, reach, || {}).await {
        Ok(response) => pass_back(response.map(Body::stream)),
        Err(SendError::NotSent(error)) => unreachable(&error),
        Err(error) => answer(StatusCode::BAD_GATEWAY, error),
    }
}

/// Sends a request over a connection that is already open, and is used only this once.
pub(super) async fn forward_over(stream: TcpStream, mut request: Request<Body>) -> Response<Body> {
    let uri = std::mem::take(request.uri_mut());
    *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    let host = uri.authority().and_then(|host| HeaderValue::from_str(host.as_str()).ok());
    request.headers_mut().extend(host.map(|host| (HOST, host)));
    let exchange = async {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection.map(drop));
        sender.send_request(request).await
    };
    match exchange.await {
        Ok(response) => pass_back(response.map(Body::stream)),
        Err(error) => answer(StatusCode::BAD_GATEWAY, error),
    }
}

fn pass_back(mut response: Response<Body>) -> Response<Body> {
    strip_hop_headers(response.headers_mut());
    *response.version_mut() = Version::HTTP_11;
    response
}

pub(super) fn unreachable(error: &ConnectError) -> Response<Body> {
    match error {
        ConnectError::Refused { .. } => refuse(error.to_string()),
        _ => answer(StatusCode::BAD_GATEWAY, error),
    }
}

pub(super) fn refuse(reason: String) -> Response<Body> {
    let mut response = answer(StatusCode::FORBIDDEN, &reason);
    response.extensions_mut().insert(Refusal(reason));
    response
}

/// The reason is in the status line too, which is all that clients show of a refused tunnel.
pub(super) fn answer(status: StatusCode, reason: impl Display) -> Response<Body> {
    let mut response = Response::new(Body::from(format!("{reason}\n")));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    if let Ok(phrase) = ReasonPhrase::try_from(reason.to_string()) {
        response.extensions_mut().insert(phrase);
    }
    response
}

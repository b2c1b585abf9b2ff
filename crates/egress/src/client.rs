//! One HTTP request, sent at most once.

use std::error::Error;
use std::io;

use http::header::{CONTENT_LENGTH, Entry, HOST};
use http::{HeaderValue, Method, Request, Response, Uri};
use http_body::Body as _;

use crate::connection::Connection;
use crate::pool::{self, Lease, Origin};
use crate::{Body, ConnectError, Egress, Permit, ResponseBody};

/// Why a request has no response. No message holds a path, a query or a header.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// No byte of it left this machine.
    #[error(transparent)]
    NotSent(#[from] ConnectError),
    /// It left, wholly or in part, and the server may have acted on it.
    #[error("the request was sent, and no answer came: {0}")]
    Lost(String),
    /// It was answered with a redirect that could not be followed.
    #[error("a redirect could not be followed: {0}")]
    Redirect(String),
}

impl Egress {
    /// Sends a request with an absolute URI, and returns when the response's head has arrived.
    ///
    /// `before_send` runs once there is a live connection, just before the first byte. After that
    /// there is no timeout: dropping the future, or the response's body, closes the connection.
    pub async fn send(
        &self,
        request: Request<impl Into<Body>>,
        permit: impl Into<Permit<'_>>,
        mut before_send: impl FnMut(),
    ) -> Result<Response<ResponseBody>, SendError> {
        let permit = permit.into();
        let mut request = request.map(Into::into);
        let origin = Origin::of(request.uri(), permit.reach)?;
        address_to(&origin, &mut request);
        let mut connection = match self.pool.take(&origin, permit) {
            Some(connection) => connection,
            // Boxed, so that the usual request does not carry a TLS handshake's state around.
            None => Box::pin(Connection::open(self, &origin, permit)).await?,
        };
        before_send();
        match connection.exchange(request).await {
            Ok(response) => {
                let idle_time = pool::idle_time(response.headers());
                let lease = Lease { connection, pool: self.pool.clone(), origin, idle_time };
                Ok(response.map(|body| ResponseBody::new(body, lease)))
            }
            Err(error) if connection.wrote() => Err(SendError::Lost(describe(&error))),
            Err(error) => Err(SendError::NotSent(ConnectError::Connect {
                host: origin.authority.host().into(),
                cause: io::Error::other(describe(&error)),
            })),
        }
    }
}

/// Moves the authority from the request line to `Host`, as an origin server expects.
fn address_to(origin: &Origin, request: &mut Request<Body>) {
    let target = request.uri().path_and_query().cloned();
    *request.uri_mut() = target.map(Uri::from).unwrap_or_default();
    if let Entry::Vacant(host) = request.headers_mut().entry(HOST) {
        host.insert(origin.authority.as_str().parse().expect("an authority is visible ASCII"));
    }
    // hyper gives no length for an empty body, and many servers then answer 411.
    if request.body().is_end_stream()
        && matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH)
    {
        request.headers_mut().insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
    }
}

/// hyper keeps the cause out of its own message.
pub(crate) fn describe(error: &hyper::Error) -> String {
    match error.source() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}

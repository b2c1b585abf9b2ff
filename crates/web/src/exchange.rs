//! One request and its response, within the limits, and what it means when there is no response.

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, StatusCode, Uri};
use tollgate_egress::{BodyError, ConnectError, Reach, Redirects, SendError, read_prefix};
use tollgate_tool::{Call, Failure};
use url::{Position, Url};

use crate::{Problem, Web};

/// How much of a response's body is read, after decompression.
pub const MAX_BODY_BYTES: usize = 2 << 20;

const AGENT: &str = concat!("Tollgate/", env!("CARGO_PKG_VERSION"));
const UNREACHABLE: &str = "upstream_unreachable";

pub(crate) struct Answer {
    /// Where the redirects ended.
    pub uri: Uri,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The body went on past [`MAX_BODY_BYTES`].
    pub is_cut: bool,
}

/// A GET of an address as people and models write it, with spaces, accents or a fragment.
pub(crate) fn get(address: &str) -> Result<Request<Bytes>, Problem> {
    let refuse = |why: &str| Problem::Reported(format!("The URL cannot be used: {why}."));
    let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| refuse("it must be a whole http:// or https:// address"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(refuse("send its user name and password in an Authorization header instead"));
    }
    let request = Request::get(&url[..Position::AfterQuery]).body(Bytes::new());
    request.map_err(|error| refuse(&error.to_string()))
}

impl Web {
    /// Sends `request` once. It is never repeated, whatever happens.
    pub(crate) async fn exchange(
        &self,
        mut request: Request<Bytes>,
        reach: Reach,
        call: &Call,
    ) -> Result<Answer, Problem> {
        let headers = request.headers_mut();
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        // The operator's reach is for the host that the operator named, not for one that it names.
        let redirects =
            if reach == Reach::Tenant { Redirects::Anywhere } else { Redirects::SameOrigin };
        let is_safe = request.method().is_safe();
        let unanswered = |what: String| match is_safe {
            true => Problem::Reported(format!("{what}.")),
            false => Failure::answer_lost(format!(
                "{what}. The server may have acted on the request: check before sending it again."
            ))
            .into(),
        };

        let exchange = async {
            let sent = self.egress.follow(request, reach, redirects, || call.start()).await;
            let (uri, response) = sent.map_err(|error| match error {
                SendError::NotSent(error) => not_sent(error).into(),
                SendError::Lost(cause) => unanswered(format!("No answer came: {cause}")),
                SendError::Redirect(cause) => Problem::Reported(format!(
                    "The server took the request and answered with a redirect, which could not be \
                     followed: {cause}."
                )),
            })?;
            let (http::response::Parts { status, headers, .. }, body) = response.into_parts();
            match read_prefix(&headers, body, MAX_BODY_BYTES).await {
                Ok((body, is_cut)) => Ok(Answer { uri, status, headers, body, is_cut }),
                Err(error @ BodyError::Broken(_)) => {
                    Err(unanswered(format!("HTTP {status}, but {error}")))
                }
                Err(error) => Err(Problem::Reported(format!("HTTP {status}, but {error}."))),
            }
        };
        tokio::time::timeout(self.timeout, exchange).await.unwrap_or_else(|_| {
            let limit = self.timeout;
            Err(match call.started() {
                Some(_) => unanswered(format!(
                    "The response did not end within {limit:?}: the server is slow, or this address \
                     is a stream that never ends"
                )),
                None => Failure::broke(UNREACHABLE, format!("No connection within {limit:?}.")).into(),
            })
        })
    }
}

fn not_sent(error: ConnectError) -> Failure {
    let is_refused = matches!(error, ConnectError::Refused { .. });
    Failure::broke(if is_refused { "egress_refused" } else { UNREACHABLE }, error)
}

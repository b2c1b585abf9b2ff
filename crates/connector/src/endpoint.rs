//! Sending HTTP requests in a connector's name: its credentials, its reach, and what a failure
//! to send means for the call.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use tollgate_egress::{ConnectError, Egress, Reach, Redirects, ResponseBody, SendError};
use tollgate_tool::{Call, Failure};
use url::Url;

use crate::oauth::TokenSource;
use crate::{Auth, Definition};

pub(crate) static IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// One caller's own headers.
pub(crate) type Credential = Option<Arc<HeaderMap>>;

pub(crate) struct Endpoint {
    egress: Egress,
    reach: Reach,
    headers: HeaderMap,
    tokens: Option<TokenSource>,
}

/// How to send one request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sending<'a> {
    pub(crate) credential: Option<&'a HeaderMap>,
    pub(crate) redirects: Option<Redirects>,
    /// The call that starts when the request leaves.
    pub(crate) call: Option<&'a Call>,
}

/// In a response's extensions: the address that answered, after a redirect.
#[derive(Clone)]
pub(crate) struct Moved(pub(crate) Uri);

impl Endpoint {
    pub(crate) fn new(definition: &Definition, reach: Reach, egress: Egress) -> Self {
        let (written, url) = match definition {
            Definition::Mcp(mcp) => (Some(&mcp.headers), Some(&mcp.url)),
            Definition::Openapi(api) => (Some(&api.headers), api.base_url.as_ref()),
            Definition::Stdio(_) => (None, None),
        };
        let mut headers = HeaderMap::new();
        let agent = concat!("tollgate/", env!("CARGO_PKG_VERSION"));
        headers.insert(USER_AGENT, HeaderValue::from_static(agent));
        if let Some(url) = url.filter(|url| !url.username().is_empty() || url.password().is_some())
        {
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
            let password = decoded(url.password().unwrap_or_default());
            headers.insert(AUTHORIZATION, basic(&decoded(url.username()), &password));
        }
        for (name, value) in written.into_iter().flatten() {
            if let (Ok(name), Some(value)) = (name.parse::<HeaderName>(), secret(value.expose())) {
                headers.insert(name, value);
            }
        }
        if let Some(Auth::Basic { username, password }) = definition.auth() {
            headers.insert(AUTHORIZATION, basic(username, password.expose()));
        }
        Self { egress, reach, headers, tokens: definition.auth().and_then(TokenSource::new) }
    }

    pub(crate) fn header_names(&self) -> impl Iterator<Item = &str> {
        self.headers.keys().map(HeaderName::as_str)
    }

    /// Every secret that a request could carry now.
    pub(crate) fn secrets(&self, credential: &Credential) -> Vec<String> {
        let token = self.tokens.as_ref().and_then(TokenSource::last);
        let fixed = self.headers.values().filter(|value| value.is_sensitive());
        let all = fixed.chain(&token).chain(credential.iter().flat_map(|own| own.values()));
        all.map(|value| String::from_utf8_lossy(value.as_bytes()).into()).collect()
    }

    pub(crate) async fn send(
        &self,
        mut request: Request<Bytes>,
        sending: Sending<'_>,
    ) -> Result<Response<ResponseBody>, Failure> {
        let headers = request.headers_mut();
        for (name, value) in sending.call.into_iter().flat_map(Call::trace_headers) {
            if let Ok(value) = HeaderValue::try_from(value) {
                headers.insert(name, value);
            }
        }
        for (name, value) in self.headers.iter().chain(sending.credential.into_iter().flatten()) {
            headers.insert(name, value.clone());
        }
        match &self.tokens {
            Some(tokens) => Box::pin(self.send_with_token(request, sending, tokens)).await,
            None => self.transmit(request, sending).await,
        }
    }

    /// A token can be revoked before it expires. A request that was refused for that did not run.
    async fn send_with_token(
        &self,
        mut request: Request<Bytes>,
        sending: Sending<'_>,
        tokens: &TokenSource,
    ) -> Result<Response<ResponseBody>, Failure> {
        let token = tokens.get(&self.egress, self.reach, None).await?;
        request.headers_mut().insert(AUTHORIZATION, token.clone());
        let response = self.transmit(request.clone(), sending).await?;
        let redirected = response.extensions().get::<Moved>().is_some();
        if response.status() != StatusCode::UNAUTHORIZED || redirected {
            return Ok(response);
        }
        let token = tokens.get(&self.egress, self.reach, Some(&token)).await?;
        request.headers_mut().insert(AUTHORIZATION, token);
        self.transmit(request, sending).await
    }

    async fn transmit(
        &self,
        request: Request<Bytes>,
        sending: Sending<'_>,
    ) -> Result<Response<ResponseBody>, Failure> {
        let start = || sending.call.into_iter().for_each(Call::start);
        let Some(redirects) = sending.redirects else {
            return self.egress.send(request, self.reach, start).await.map_err(failure);
        };
        let asked = request.uri().clone();
        let following = Box::pin(self.egress.follow(request, self.reach, redirects, start));
        let (answered, mut response) = following.await.map_err(failure)?;
        if answered != asked {
            response.extensions_mut().insert(Moved(answered));
        }
        Ok(response)
    }
}

fn failure(error: SendError) -> Failure {
    match error {
        SendError::NotSent(ConnectError::Refused { .. }) => Failure::broke("egress_refused", error),
        SendError::NotSent(_) => Failure::broke("upstream_unreachable", error),
        SendError::Lost(_) | SendError::Redirect(_) => Failure::answer_lost(error),
    }
}

/// `url` without the parts that never go into a request line.
pub(crate) fn bare(url: &Url) -> Url {
    let mut url = url.clone();
    // Only a URL with no host refuses these, and it has no user either.
    let _ = (url.set_password(None), url.set_username(""));
    url.set_fragment(None);
    url
}

pub(crate) fn uri(url: &Url) -> Result<Uri, Failure> {
    bare(url).as_str().parse().map_err(|error| {
        Failure::broke("upstream_unreachable", format_args!("the URL cannot be used: {error}"))
    })
}

pub(crate) fn basic(user: &str, password: &str) -> HeaderValue {
    let encoded = STANDARD.encode(format!("{user}:{password}"));
    secret(&format!("Basic {encoded}")).expect("base64 is valid in a header")
}

/// Trimmed, because a pasted token often ends in a line break.
pub(crate) fn secret(text: &str) -> Option<HeaderValue> {
    let mut value: HeaderValue = text.trim().parse().ok()?;
    value.set_sensitive(true);
    Some(value)
}

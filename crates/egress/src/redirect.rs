//! Following redirects. Each hop passes the guard anew, and credentials stay with their origin.

use bytes::Bytes;
use http::header::{self, HeaderName};
use http::{Method, Request, Response, StatusCode, Uri};
use url::{Position, Url};

use crate::{Egress, Permit, ResponseBody, SendError};

pub const MAX_REDIRECTS: usize = 10;

/// Any other header could be a credential, whatever its name.
const HARMLESS: [HeaderName; 6] = [
    header::ACCEPT,
    header::ACCEPT_ENCODING,
    header::ACCEPT_LANGUAGE,
    header::CONTENT_TYPE,
    header::RANGE,
    header::USER_AGENT,
];

/// Where a redirect may lead.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Redirects {
    Anywhere,
    SameOrigin,
}

impl Egress {
    /// Like [`Self::send`], but follows redirects, and also gives the address that answered.
    pub async fn follow(
        &self,
        mut request: Request<Bytes>,
        permit: impl Into<Permit<'_>>,
        redirects: Redirects,
        before_send: impl FnMut(),
    ) -> Result<(Uri, Response<ResponseBody>), SendError> {
        let permit = permit.into();
        let mut response = self.send(request.clone(), permit, before_send).await?;
        let mut hops = 0;
        while let Some(location) = location(&response) {
            hops += 1;
            if hops > MAX_REDIRECTS {
                return Err(SendError::Redirect(format!("there are more than {MAX_REDIRECTS}")));
            }
            redirect(&mut request, response.status(), &location, redirects)
                .map_err(|why| SendError::Redirect(why.into()))?;
            response.into_body().discard();
            response = match self.send(request.clone(), permit, || {}).await {
                Err(SendError::NotSent(why)) => Err(SendError::Redirect(why.to_string())),
                other => other,
            }?;
        }
        Ok((request.into_parts().0.uri, response))
    }
}

fn location(response: &Response<ResponseBody>) -> Option<String> {
    let redirects = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
    let location = response.headers().get(header::LOCATION).filter(|_| redirects)?;
    Some(String::from_utf8_lossy(location.as_bytes()).into())
}

/// Turns `request` into the one that the redirect asks for.
fn redirect(
    request: &mut Request<Bytes>,
    status: StatusCode,
    location: &str,
    redirects: Redirects,
) -> Result<(), &'static str> {
    const INVALID: &str = "its location is not a valid URL";
    let from = Url::parse(&request.uri().to_string()).map_err(|_| INVALID)?;
    let to = from.join(location).map_err(|_| INVALID)?;
    *request.uri_mut() = to[..Position::AfterQuery].parse().map_err(|_| INVALID)?;
    if to.origin() != from.origin() {
        if redirects == Redirects::SameOrigin {
            return Err("it leads to another origin");
        }
        let kept = request.headers().iter().filter(|(name, _)| HARMLESS.contains(name));
        *request.headers_mut() = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
    }
    let becomes_get = match status.as_u16() {
        303 => request.method() != Method::HEAD,
        301 | 302 => request.method() == Method::POST,
        _ => false,
    };
    if becomes_get {
        *request.method_mut() = Method::GET;
        request.body_mut().clear();
        for name in [header::CONTENT_TYPE, header::CONTENT_LENGTH, header::CONTENT_ENCODING] {
            request.headers_mut().remove(name);
        }
    }
    Ok(())
}

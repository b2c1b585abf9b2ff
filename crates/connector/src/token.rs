//! Asking an OAuth issuer for an access token, under any grant (RFC 6749).

use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use serde_json::Value;
use tollgate_egress::{Egress, Reach, read_body};
use url::Url;

use crate::{Secret, endpoint};

pub const TOKEN_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_RESPONSE_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub struct IssuedToken {
    pub access_token: Secret,
    pub refresh_token: Option<Secret>,
    pub lifetime: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct TokenError {
    /// The issuer's own `error`, such as `invalid_grant`.
    pub code: Option<String>,
    message: String,
}

fn failed(why: impl ToString) -> TokenError {
    TokenError { code: None, message: why.to_string() }
}

/// Presents `grant`, the form's fields apart from those that name the client.
pub async fn request_token(
    egress: &Egress,
    reach: Reach,
    token_url: &Url,
    client_id: &str,
    client_secret: Option<&Secret>,
    grant: &[(&str, &str)],
) -> Result<IssuedToken, TokenError> {
    let post = async |client: &[(&str, &str)], basic| {
        let mut request = Request::post(endpoint::uri(token_url).map_err(failed)?)
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        if let Some(basic) = basic {
            request = request.header(AUTHORIZATION, basic);
        }
        let request = request.body(form(&[grant, client].concat())).map_err(failed)?;
        let (head, body) = egress.send(request, reach, || {}).await.map_err(failed)?.into_parts();
        let body = read_body(&head.headers, body, MAX_RESPONSE_BYTES).await.map_err(failed)?;
        Ok((head.status, serde_json::from_slice::<Value>(&body).unwrap_or_default()))
    };
    let exchange = async {
        let Some(secret) = client_secret.map(Secret::expose) else {
            return post(&[("client_id", client_id)], None).await;
        };
        let (status, answer) =
            post(&[], Some(endpoint::basic(&encode(client_id), &encode(secret)))).await?;
        // Every issuer must take HTTP Basic, but some take the secret only in the form. A grant
        // that can be spent is presented again only if it was the client that was refused.
        let reusable = grant.contains(&("grant_type", "client_credentials"));
        if status == StatusCode::UNAUTHORIZED
            || answer["error"] == "invalid_client"
            || reusable && status == StatusCode::BAD_REQUEST
        {
            return post(&[("client_id", client_id), ("client_secret", secret)], None).await;
        }
        Ok((status, answer))
    };
    let late = |_| failed(format_args!("the token URL gave no answer in {TOKEN_TIMEOUT:?}"));
    let (status, answer) = tokio::time::timeout(TOKEN_TIMEOUT, exchange).await.map_err(late)??;
    read_answer(status, &answer)
}

fn read_answer(status: StatusCode, answer: &Value) -> Result<IssuedToken, TokenError> {
    let text = |field: &str| answer[field].as_str().filter(|text| !text.is_empty());
    let Some(token) = text("access_token").filter(|_| status.is_success()) else {
        let error = text("error").unwrap_or("no access_token");
        let message = format!("the token URL answered HTTP {status} with {error:.100}");
        return Err(TokenError { code: text("error").map(Into::into), message });
    };
    let seconds = answer["expires_in"].as_u64().or_else(|| text("expires_in")?.parse().ok());
    Ok(IssuedToken {
        access_token: token.into(),
        refresh_token: text("refresh_token").map(Into::into),
        lifetime: seconds.map(Duration::from_secs),
    })
}

fn form(fields: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

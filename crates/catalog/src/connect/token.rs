//! Asking an issuer's token endpoint for a caller's access token.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Request;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use serde_json::Value;
use tollgate_connector::AuthorizationCode;
use tollgate_egress::read_body;
use tollgate_model::Timestamp;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::Connections;
use crate::records::Renewal;
use crate::{Author, Connector, Credential, Holder, Secret};

pub(super) const TOKEN_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 64 << 10;
/// A token that is said to last less is taken to last this long, so renewals cannot spin.
const MIN_LIFETIME: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the issuer no longer accepts this sign-in")]
    GrantIsOver,
    #[error("{0}")]
    Other(String),
}

fn other(cause: impl ToString) -> Refusal {
    Refusal::Other(cause.to_string())
}

pub(super) struct Issued {
    access_token: Secret,
    refresh_token: Option<Secret>,
    lifetime: Option<Duration>,
}

pub(super) fn bearer(token: &str) -> BTreeMap<String, Secret> {
    [("Authorization".into(), format!("Bearer {token}").into())].into()
}

impl Issued {
    /// An issuer that sends no new refresh token means the `earlier` one to be used again.
    pub(super) fn credential(
        &self,
        holder: &Holder,
        connector: &Connector,
        earlier: Option<&Secret>,
    ) -> Credential {
        let now = Timestamp::now();
        let refresh_token = self.refresh_token.as_ref().or(earlier).cloned();
        Credential {
            expires_at: self.lifetime.map(|lifetime| now + lifetime),
            renewal: refresh_token.zip(self.lifetime).map(|(refresh_token, lifetime)| Renewal {
                refresh_token,
                due: now + lifetime / 10 * 9,
            }),
            ..Credential::new(holder.clone(), connector, bearer(self.access_token.expose()))
        }
    }
}

/// Where the client's own secret goes.
#[derive(Clone, Copy, PartialEq)]
enum ClientAuth {
    Basic,
    Form,
}

impl Connections {
    pub(super) async fn request_token(
        &self,
        connector: &Connector,
        grant: &[(&str, &str)],
    ) -> Result<Issued, Refusal> {
        let oauth = connector.oauth().ok_or(Refusal::GrantIsOver)?;
        let exchange = async {
            let answer = self.post(oauth, connector.author, grant, ClientAuth::Basic).await?;
            // Only a refusal of the client itself is sure to have left the grant unspent.
            if answer["error"] == "invalid_client" && oauth.client_secret.is_some() {
                return self.post(oauth, connector.author, grant, ClientAuth::Form).await;
            }
            Ok(answer)
        };
        let answer = tokio::time::timeout(TOKEN_TIMEOUT, exchange)
            .await
            .map_err(|_| other("the token URL did not answer in time"))??;
        let text = |field: &str| answer[field].as_str().filter(|text| !text.is_empty());
        match (text("access_token"), text("error")) {
            (Some(token), None) => {
                let seconds =
                    answer["expires_in"].as_u64().or_else(|| text("expires_in")?.parse().ok());
                Ok(Issued {
                    access_token: token.into(),
                    refresh_token: text("refresh_token").map(Into::into),
                    lifetime: seconds.map(|seconds| Duration::from_secs(seconds).max(MIN_LIFETIME)),
                })
            }
            // The second is GitHub's word for it.
            (_, Some("invalid_grant" | "bad_refresh_token")) => Err(Refusal::GrantIsOver),
            (_, error) => Err(other(format_args!(
                "the token URL answered with {:.100}",
                error.unwrap_or("no access token")
            ))),
        }
    }

    async fn post(
        &self,
        oauth: &AuthorizationCode,
        reach: Author,
        grant: &[(&str, &str)],
        auth: ClientAuth,
    ) -> Result<Value, Refusal> {
        let mut request =
            Request::post(oauth.token_url.as_str()).header(ACCEPT, "application/json");
        let mut client = vec![("client_id", oauth.client_id.as_str())];
        match (&oauth.client_secret, auth) {
            (None, _) => {}
            (Some(secret), ClientAuth::Form) => client.push(("client_secret", secret.expose())),
            (Some(secret), ClientAuth::Basic) => {
                let pair = [&oauth.client_id, secret.expose()]
                    .map(|part| byte_serialize(part.as_bytes()).collect::<String>());
                request = request.header(
                    AUTHORIZATION,
                    format!("Basic {}", BASE64_STANDARD.encode(pair.join(":"))),
                );
                client.clear();
            }
        }
        let form = Serializer::new(String::new()).extend_pairs(grant).extend_pairs(client).finish();
        let request = request
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form)
            .map_err(other)?;
        let (head, body) =
            self.egress.send(request, reach, || {}).await.map_err(other)?.into_parts();
        let body = read_body(&head.headers, body, MAX_ANSWER_BYTES).await.map_err(other)?;
        serde_json::from_slice(&body).map_err(|_| {
            other(format_args!("the token URL answered HTTP {} without JSON", head.status))
        })
    }
}

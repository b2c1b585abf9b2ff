//! Access tokens from the OAuth client credentials grant (RFC 6749, 4.4).

use std::time::{Duration, Instant};

use http::HeaderValue;
use parking_lot::Mutex;
use tollgate_egress::{Egress, Reach};
use tollgate_tool::Failure;
use url::Url;

use crate::{Auth, Secret, TOKEN_TIMEOUT, endpoint, request_token};

/// For a token that names no lifetime, and the most that we believe of one that does.
const MAX_LIFETIME: Duration = Duration::from_secs(3600);

pub(crate) struct TokenSource {
    url: Url,
    client_id: String,
    client_secret: Secret,
    form: Vec<(&'static str, String)>,
    current: Mutex<Option<Token>>,
    /// Held while fetching, so that many calls at once make one request.
    fetching: tokio::sync::Mutex<()>,
}

struct Token {
    header: HeaderValue,
    renew_at: Instant,
}

impl TokenSource {
    pub(crate) fn new(auth: &Auth) -> Option<Self> {
        let Auth::OauthClientCredentials { token_url, client_id, client_secret, scope, audience } =
            auth.clone()
        else {
            return None;
        };
        let grant = Some("client_credentials".into());
        let form = [("grant_type", grant), ("scope", scope), ("audience", audience)];
        Some(Self {
            url: token_url,
            client_id,
            client_secret,
            form: form.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            current: Mutex::default(),
            fetching: tokio::sync::Mutex::default(),
        })
    }

    pub(crate) fn last(&self) -> Option<HeaderValue> {
        Some(self.current.lock().as_ref()?.header.clone())
    }

    /// An `Authorization` header, other than the one that was `refused`.
    pub(crate) async fn get(
        &self,
        egress: &Egress,
        reach: Reach,
        refused: Option<&HeaderValue>,
    ) -> Result<HeaderValue, Failure> {
        let usable = || {
            let current = self.current.lock();
            let token = current.as_ref().filter(|token| Instant::now() < token.renew_at)?;
            (Some(&token.header) != refused).then(|| token.header.clone())
        };
        if let Some(header) = usable() {
            return Ok(header);
        }
        let renewal = async {
            let _turn = self.fetching.lock().await;
            if let Some(header) = usable() {
                return Ok(header);
            }
            let token = self.fetch(egress, reach).await?;
            Ok(self.current.lock().insert(token).header.clone())
        };
        let late = |_| Err(format!("no answer within {} s", TOKEN_TIMEOUT.as_secs()));
        tokio::time::timeout(TOKEN_TIMEOUT, renewal).await.unwrap_or_else(late).map_err(|why| {
            let message = format_args!("the connector could not get an access token: {why}");
            Failure::broke("upstream_credentials", message)
        })
    }

    async fn fetch(&self, egress: &Egress, reach: Reach) -> Result<Token, String> {
        let grant: Vec<_> = self.form.iter().map(|(name, value)| (*name, value.as_str())).collect();
        let secret = Some(&self.client_secret);
        let issued = request_token(egress, reach, &self.url, &self.client_id, secret, &grant).await;
        let issued = issued.map_err(|error| error.to_string())?;
        let header = endpoint::secret(&format!("Bearer {}", issued.access_token.expose()));
        let lifetime = issued.lifetime.unwrap_or(MAX_LIFETIME).min(MAX_LIFETIME);
        Ok(Token {
            header: header.ok_or("the token cannot be sent in a header")?,
            renew_at: Instant::now() + lifetime * 9 / 10,
        })
    }
}

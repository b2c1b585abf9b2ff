//! Access tokens from the OAuth client credentials grant (RFC 6749, 4.4).

use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;
use tollgate_egress::{Egress, Reach, read_body};
use tollgate_tool::Failure;
use url::Url;

use crate::{Auth, Secret, endpoint};

const FETCH_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_RESPONSE_BYTES: usize = 256 << 10;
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
        let late = |_| Err(format!("no answer within {} s", FETCH_TIMEOUT.as_secs()));
        tokio::time::timeout(FETCH_TIMEOUT, renewal).await.unwrap_or_else(late).map_err(|why| {
            let message = format_args!("the connector could not get an access token: {why}");
            Failure::broke("upstream_credentials", message)
        })
    }

    async fn fetch(&self, egress: &Egress, reach: Reach) -> Result<Token, String> {
        let ask = async |request: Result<Request<Bytes>, String>| {
            let response = egress.send(request?, reach, || {}).await;
            let (head, body) = response.map_err(|error| error.to_string())?.into_parts();
            let body = read_body(&head.headers, body, MAX_RESPONSE_BYTES).await;
            let body = body.map_err(|error| error.to_string())?;
            Ok::<_, String>((head.status, serde_json::from_slice(&body).unwrap_or(Value::Null)))
        };
        // Every server must take HTTP Basic, but some take the client's secret only in the form.
        let (status, answer) = match ask(self.request(false)).await? {
            (StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED, _) => {
                ask(self.request(true)).await?
            }
            answered => answered,
        };
        let token = answer["access_token"].as_str().filter(|_| status.is_success());
        let Some(header) = token.and_then(|token| endpoint::secret(&format!("Bearer {token}")))
        else {
            let error = answer["error"].as_str().unwrap_or("no access_token");
            return Err(format!("the token URL answered HTTP {status} with {error:.100}"));
        };
        let expires_in = &answer["expires_in"];
        let seconds = expires_in.as_u64().or_else(|| expires_in.as_str()?.parse().ok());
        let lifetime = seconds.map_or(MAX_LIFETIME, Duration::from_secs).min(MAX_LIFETIME);
        Ok(Token { header, renew_at: Instant::now() + lifetime * 9 / 10 })
    }

    fn request(&self, secret_in_form: bool) -> Result<Request<Bytes>, String> {
        let (id, secret) = (self.client_id.as_str(), self.client_secret.expose());
        let mut request = Request::post(endpoint::uri(&self.url).map_err(|why| why.to_string())?)
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(&self.form);
        if secret_in_form {
            form.extend_pairs([("client_id", id), ("client_secret", secret)]);
        } else {
            let encoded =
                |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
            request =
                request.header(AUTHORIZATION, endpoint::basic(&encoded(id), &encoded(secret)));
        }
        request.body(form.finish().into()).map_err(|error| error.to_string())
    }
}

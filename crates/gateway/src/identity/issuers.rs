//! The signing keys of OAuth issuers: found through their metadata, cached, and fetched again when
//! they rotate.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::Jwk;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;
use tollgate_catalog::OAuth;
use tollgate_egress::{Egress, Reach, Redirects, read_body};
use url::Url;

const MAX_ISSUERS: usize = 10_000;
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a key that its issuer has withdrawn is still taken.
const FRESH: Duration = Duration::from_secs(300);
/// The same, while the issuer cannot be reached.
const USABLE: Duration = Duration::from_secs(3600);
/// Anyone can name an unknown key, so this is all that they can make us ask of the issuer.
const BETWEEN_FETCHES: Duration = Duration::from_secs(1);

pub(crate) struct Issuers {
    egress: Egress,
    known: Cache<OAuth, Arc<Issuer>>,
}

#[derive(Default)]
struct Issuer {
    keys: Mutex<Option<Arc<Keys>>>,
    /// Held while fetching. When the last fetch began, and its error if it failed.
    last_fetch: tokio::sync::Mutex<Option<(Instant, Option<String>)>>,
}

pub(super) struct Keys {
    fetched: Instant,
    all: Vec<(Option<String>, DecodingKey)>,
}

impl Keys {
    /// A token that names no key may have been signed by any.
    pub fn named(&self, id: Option<&str>) -> impl Iterator<Item = &DecodingKey> {
        self.all
            .iter()
            .filter(move |(own, _)| id.is_none() || own.as_deref() == id)
            .map(|(_, key)| key)
    }
}

impl Issuers {
    pub fn new(egress: Egress) -> Self {
        Self { egress, known: Cache::new(MAX_ISSUERS) }
    }

    /// The issuer's keys, fetched anew if `id` is not among those that we have.
    pub(super) async fn keys(&self, oauth: &OAuth, id: Option<&str>) -> Result<Arc<Keys>, String> {
        let Ok(issuer) =
            self.known.get_or_insert_with(oauth, || Ok::<_, Infallible>(Arc::default()));
        let cached = issuer.keys.lock().clone();
        let asked = Instant::now();
        match cached
            .filter(|keys| keys.named(id).next().is_some() && keys.fetched.elapsed() < USABLE)
        {
            Some(keys) => {
                if keys.fetched.elapsed() > FRESH && issuer.last_fetch.try_lock().is_ok() {
                    let (egress, oauth) = (self.egress.clone(), oauth.clone());
                    tokio::spawn(async move { issuer.refresh(&egress, &oauth, asked).await });
                }
                Ok(keys)
            }
            None => issuer.refresh(&self.egress, oauth, asked).await,
        }
    }
}

impl Issuer {
    /// The keys from a fetch that began after `asked`. All who wait share one.
    async fn refresh(
        &self,
        egress: &Egress,
        oauth: &OAuth,
        asked: Instant,
    ) -> Result<Arc<Keys>, String> {
        let mut last_fetch = self.last_fetch.lock().await;
        if last_fetch.as_ref().is_none_or(|(began, _)| *began < asked) {
            if let Some((began, _)) = *last_fetch {
                tokio::time::sleep_until(began + BETWEEN_FETCHES).await;
            }
            let began = Instant::now();
            // Noted first, so that clients who hang up cannot get around the pause.
            *last_fetch = Some((began, Some("its keys were not fetched".into())));
            let fetched = tokio::time::timeout(FETCH_TIMEOUT, fetch(egress, oauth)).await;
            let fetched = fetched.unwrap_or_else(|_| Err("it did not answer in time".into()));
            let error = fetched
                .map(|all| *self.keys.lock() = Some(Arc::new(Keys { fetched: began, all })))
                .err();
            *last_fetch = Some((began, error));
        }
        match &*last_fetch {
            Some((_, Some(error))) => Err(error.clone()),
            _ => Ok(self.keys.lock().clone().expect("the last fetch gave keys")),
        }
    }
}

async fn fetch(
    egress: &Egress,
    oauth: &OAuth,
) -> Result<Vec<(Option<String>, DecodingKey)>, String> {
    let url = match &oauth.jwks_url {
        Some(url) => url.to_string(),
        None => discover(egress, &oauth.issuer).await?,
    };
    let set = get(egress, &url).await?;
    // A key of a kind that we cannot use must not hide the others.
    let usable = set["keys"]
        .as_array()
        .ok_or("its key set has no keys")?
        .iter()
        .filter(|key| key["use"] != "enc")
        .filter_map(|key| {
            let jwk = Jwk::deserialize(key).ok()?;
            Some((jwk.common.key_id.clone(), DecodingKey::from_jwk(&jwk).ok()?))
        });
    Ok(usable.collect())
}

/// Looks where MCP tells clients to: RFC 8414's place, then OpenID Connect's two.
async fn discover(egress: &Egress, issuer: &str) -> Result<String, String> {
    let url = Url::parse(issuer).map_err(|error| error.to_string())?;
    let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
    let mut why = String::new();
    for place in [
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ] {
        match get(egress, &place).await {
            Ok(metadata) => {
                match metadata["jwks_uri"].as_str().filter(|_| metadata["issuer"] == issuer) {
                    Some(keys) => return Ok(keys.into()),
                    None => why = "its metadata names another issuer, or no jwks_uri".into(),
                }
            }
            Err(error) if why.is_empty() => why = error,
            Err(_) => {}
        }
    }
    Err(why)
}

/// Only the operator can set a gateway's issuer, so it may have a private address.
async fn get(egress: &Egress, url: &str) -> Result<Value, String> {
    let request = http::Request::get(url)
        .header("accept", "application/json")
        .body(Bytes::new())
        .map_err(|error| error.to_string())?;
    let (_, response) = egress
        .follow(request, Reach::Operator, Redirects::SameOrigin, || {})
        .await
        .map_err(|error| error.to_string())?;
    let (head, body) = response.into_parts();
    if !head.status.is_success() {
        return Err(format!("it answered {}", head.status));
    }
    let body = read_body(&head.headers, body, MAX_DOCUMENT_BYTES)
        .await
        .map_err(|error| error.to_string())?;
    serde_json::from_slice(&body).map_err(|error| format!("its answer is not JSON: {error}"))
}

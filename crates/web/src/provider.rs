//! The search services that an operator can choose, and each one's requests and answers.

use bytes::Bytes;
use http::header::{ACCEPT, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use serde::Deserialize;
use url::Url;

use crate::Problem;
use crate::exchange::{self, Answer};
use crate::search::{Hit, Period, Query};

const BRAVE: &str = "https://api.search.brave.com/res/v1/web/search";

#[derive(Debug, thiserror::Error)]
pub enum InvalidProvider {
    #[error("the search provider's address must be an http or https URL with no user name")]
    Address,
    #[error("the Brave API key must be one line of text")]
    Key,
}

#[derive(Debug, Clone)]
pub struct SearchProvider {
    endpoint: Url,
    /// Brave's; SearXNG has none.
    key: Option<HeaderValue>,
}

/// The fields of both services' answers.
#[derive(Deserialize)]
struct Found {
    #[serde(default)]
    results: Vec<Hit>,
    web: Option<Box<Found>>,
    #[serde(default)]
    unresponsive_engines: Vec<Vec<String>>,
}

impl SearchProvider {
    /// A SearXNG instance, by the address of its front page.
    pub fn searxng(address: &str) -> Result<Self, InvalidProvider> {
        let mut endpoint = endpoint(address)?;
        let root = endpoint.path().trim_end_matches('/').trim_end_matches("/search").to_owned();
        endpoint.set_path(&format!("{root}/search"));
        Ok(Self { endpoint, key: None })
    }

    pub fn brave(key: &str) -> Result<Self, InvalidProvider> {
        Self::brave_at(BRAVE, key)
    }

    /// Brave's API at another address, such as a proxy's.
    pub fn brave_at(address: &str, key: &str) -> Result<Self, InvalidProvider> {
        let key = HeaderValue::try_from(key.trim()).ok().filter(|key| !key.is_empty());
        let mut key = key.ok_or(InvalidProvider::Key)?;
        key.set_sensitive(true);
        Ok(Self { endpoint: endpoint(address)?, key: Some(key) })
    }

    pub(crate) fn request(&self, query: &Query) -> Result<Request<Bytes>, Problem> {
        let mut url = self.endpoint.clone();
        let mut pairs = url.query_pairs_mut();
        let periods = query.time_range.map(|period| match period {
            Period::Day => ("pd", "day"),
            Period::Month => ("pm", "month"),
            Period::Year => ("py", "year"),
        });
        if self.key.is_some() {
            pairs.append_pair("q", &query.query).append_pair("count", &query.count().to_string());
            pairs.append_pair("text_decorations", "false").append_pair("result_filter", "web");
            pairs.extend_pairs(periods.map(|(brave, _)| ("freshness", brave)));
        } else {
            pairs.append_pair("q", &without_bangs(&query.query)).append_pair("format", "json");
            pairs.extend_pairs(periods.map(|(_, searxng)| ("time_range", searxng)));
        }
        let mut request = exchange::get(pairs.finish().as_str())?;
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
        if let Some(key) = &self.key {
            request.headers_mut().insert("x-subscription-token", key.clone());
        }
        Ok(request)
    }

    /// The results, or what to tell the model. A provider's own words are not passed on, since
    /// they can repeat the operator's key.
    pub(crate) fn hits(&self, answer: &Answer) -> Result<Vec<Hit>, String> {
        let status = answer.status;
        let advice = match status {
            StatusCode::OK => return read(&answer.body),
            StatusCode::TOO_MANY_REQUESTS => match wait_seconds(&answer.headers) {
                Some(seconds) => format!("Its rate limit is reached: try again in {seconds} s."),
                None => "Its rate limit is reached: wait before searching again.".into(),
            },
            StatusCode::FORBIDDEN if self.key.is_none() => {
                "The operator must add `json` to `search.formats` in SearXNG's settings.".into()
            }
            _ if status.is_server_error() => "Try again later.".into(),
            _ => "Try at most 50 plain words; if that fails too, the operator must check the \
                  provider's settings."
                .into(),
        };
        Err(format!("The search provider answered HTTP {status}. {advice}"))
    }
}

fn endpoint(address: &str) -> Result<Url, InvalidProvider> {
    let url = Url::parse(address).ok().filter(|_| exchange::get(address).is_ok());
    url.ok_or(InvalidProvider::Address)
}

/// To SearXNG, `!name` picks an engine and `!!name` is a redirect. A query is only words.
fn without_bangs(query: &str) -> String {
    query.split_whitespace().map(|word| word.trim_start_matches('!')).collect::<Vec<_>>().join(" ")
}

fn read(body: &[u8]) -> Result<Vec<Hit>, String> {
    let found: Found = serde_json::from_slice(body).map_err(|_| {
        "The search provider's answer is not a list of results. The operator must check its address."
    })?;
    let hits = found.web.map_or(found.results, |web| web.results);
    // SearXNG answers 200 even when every engine behind it has turned it away.
    if hits.is_empty() && !found.unresponsive_engines.is_empty() {
        let causes: Vec<_> = found.unresponsive_engines.iter().map(|why| why.join(": ")).collect();
        return Err(format!(
            "No results, but some engines failed ({}). Try again later.",
            causes.join("; ")
        ));
    }
    Ok(hits)
}

/// Brave lists its limits side by side, a second's and a month's: wait for each that is used up.
fn wait_seconds(headers: &HeaderMap) -> Option<u64> {
    let numbers = |name: &str| {
        let list = headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        list.split(',').map_while(|number| number.trim().parse::<u64>().ok())
    };
    let limits = numbers("x-ratelimit-remaining").zip(numbers("x-ratelimit-reset"));
    let used_up = limits.filter(|(remaining, _)| *remaining == 0).map(|(_, reset)| reset);
    numbers(RETRY_AFTER.as_str()).next().or(used_up.max())
}

//! Step 1, authentication: who is calling, on which gateway, and in which workspace.

mod grant;
pub(crate) mod issuers;
pub(crate) mod oauth;

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde_json::Value;
use tollgate_catalog::{Account, CallerFacts, Entry, Gateway, Key, Snapshot};
use tollgate_dispatch::Origin;
use tollgate_model::{Caller, CapabilityName, Chat, InvalidName, Timestamp, WorkspaceId};
use tollgate_telemetry::metrics::{self, Step};

use crate::Site;
use crate::role::Shared;
use crate::transport::problem::Problem;

/// The account and gateway in a request's path, if it names them.
pub(crate) type Named<'a> = Option<(&'a str, &'a str)>;

pub(crate) struct Identity {
    pub account: Arc<Account>,
    pub gateway: Arc<Gateway>,
    pub key: Option<Arc<Key>>,
    /// An OAuth token's claims.
    pub claims: Option<Arc<Value>>,
    pub origin: Origin,
    /// For a sub-agent, the one connector that its token opens.
    only: Option<CapabilityName>,
}

/// What a credential proves.
struct Proof<'a> {
    gateway: &'a Arc<Gateway>,
    key: Option<Arc<Key>>,
    claims: Option<Arc<Value>>,
    /// `None` for an anonymous caller.
    subject: Option<Caller>,
}

impl Identity {
    pub async fn of(
        shared: &Shared,
        named: Named<'_>,
        headers: &HeaderMap,
        peer: IpAddr,
    ) -> Result<Self, Problem> {
        let snapshot = shared.catalog.snapshot();
        let credential = credential(headers);
        let token = credential
            .filter(|token| named.is_none() && token.starts_with(grant::PREFIX.as_bytes()));
        if let Some(agent) =
            token.and_then(|token| Self::granted(&shared.grant_secret, &snapshot, token))
        {
            return Ok(agent);
        }
        let found = prove(shared, &snapshot, named, credential).await.and_then(|proof| {
            Ok((
                snapshot.account(proof.gateway.account.as_str()).ok_or(Rejection::WRONG)?.clone(),
                proof,
            ))
        });
        let (account, Proof { gateway, key, claims, subject }) = found.map_err(|rejection| {
            metrics::refused(Step::Authentication);
            let gateway = named.and_then(|(account, gateway)| snapshot.gateway(account, gateway));
            rejection.problem(
                &shared.site,
                gateway
                    .map(|gateway| &**gateway)
                    .filter(|gateway| gateway.settings.oauth.is_some()),
            )
        })?;
        let delegates = key.as_ref().is_some_and(|key| key.delegates);
        let user = if delegates { front_end_header::<Caller>(headers, &USER_EMAIL)? } else { None };
        let workspace = match subject.clone() {
            Some(subject) => {
                let chat = Chat::new(front_end_header(headers, &CHAT_ID)?, user.as_ref());
                Some(WorkspaceId {
                    account: account.name.clone(),
                    gateway: gateway.name.clone(),
                    subject,
                    chat,
                })
            }
            None => None,
        };
        let caller = user.or(subject).unwrap_or_else(|| {
            shared
                .site
                .client_address(peer, headers)
                .to_string()
                .parse()
                .expect("an address is a valid caller")
        });
        let origin = Origin {
            account: account.name.clone(),
            gateway: gateway.name.clone(),
            caller,
            key: key.as_ref().map(|key| key.id.clone()),
            workspace,
        };
        Ok(Self { account, gateway: gateway.clone(), key, claims, origin, only: None })
    }

    pub fn facts(&self) -> CallerFacts<'_> {
        CallerFacts { caller: &self.origin.caller, claims: self.claims.as_deref() }
    }

    /// A tool that needs a workspace is withheld from a caller who has none.
    pub fn may_see(&self, entry: &Entry) -> bool {
        (!entry.tool.needs_workspace || self.origin.workspace.is_some())
            && self.may_use(entry.source.capability())
    }

    pub fn may_use(&self, capability: &CapabilityName) -> bool {
        self.only.as_ref().is_none_or(|only| only == capability)
    }

    /// This caller's gateway as it is in `snapshot`, unless the caller has since been shut out.
    pub fn current_gateway<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a Arc<Gateway>> {
        let account = snapshot.account(self.origin.account.as_str())?;
        let gateway = snapshot.gateway(account.name.as_str(), self.origin.gateway.as_str())?;
        let now = Timestamp::now();
        let is_valid = match (&self.key, &self.claims) {
            (Some(key), _) => {
                snapshot.key_by_id(key.id.as_str()).is_some_and(|key| !key.is_expired(now))
            }
            (None, Some(claims)) => {
                gateway.settings.oauth.is_some()
                    && claims["exp"].as_f64().is_some_and(|exp| exp * 1e3 > now.0 as f64)
            }
            (None, None) => gateway.settings.anonymous,
        };
        (is_valid && account.incarnation == self.account.incarnation && !account.settings.suspended)
            .then_some(gateway)
    }

    /// A signature of `message` that holds for this caller alone.
    pub fn sign(&self, key: &[u8; 32], message: &[u8]) -> blake3::Hash {
        let Origin { account, gateway, caller, .. } = &self.origin;
        let mut hasher = blake3::Hasher::new_keyed(key);
        hasher.update(&self.account.incarnation.0.to_be_bytes());
        for name in [account.as_str(), gateway.as_str(), caller.as_str()] {
            hasher.update(name.as_bytes()).update(b"\0");
        }
        hasher.update(message).finalize()
    }
}

enum Rejection {
    Missing,
    Invalid(&'static str),
    IssuerAway(String),
}

impl Rejection {
    /// One answer for every wrong key and unknown gateway, so that neither can be found by trying.
    const WRONG: Self =
        Self::Invalid("The key or token is wrong, revoked, or not for this gateway");

    /// `oauth` is the gateway, if it takes tokens.
    fn problem(self, site: &Site, oauth: Option<&Gateway>) -> Problem {
        let (why, error) = match self {
            Self::Missing => ("Send a key as 'Authorization: Bearer KEY'", ""),
            Self::Invalid(why) => (why, r#", error="invalid_token""#),
            Self::IssuerAway(why) => {
                tracing::warn!(why, "an OAuth issuer's keys cannot be fetched");
                return Problem::unavailable(
                    "The keys of this gateway's OAuth issuer cannot be fetched",
                );
            }
        };
        let mut challenge = format!(r#"Bearer realm="tollgate"{error}"#);
        if let Some(Gateway { account, name, .. }) = oauth {
            let metadata = site.link(&format!("{}/mcp/{account}/{name}", oauth::METADATA_PATH));
            challenge += &format!(r#", resource_metadata="{metadata}""#);
        }
        let challenge = challenge.parse().expect("a URL is a valid header");
        Problem::new(StatusCode::UNAUTHORIZED, why).with_header(WWW_AUTHENTICATE, challenge)
    }
}

async fn prove<'a>(
    shared: &Shared,
    snapshot: &'a Snapshot,
    named: Named<'_>,
    credential: Option<&[u8]>,
) -> Result<Proof<'a>, Rejection> {
    let named_gateway = named.and_then(|(account, gateway)| snapshot.gateway(account, gateway));
    let Some(credential) = credential else {
        let gateway =
            named_gateway.filter(|gateway| gateway.settings.anonymous).ok_or(Rejection::Missing)?;
        return Ok(Proof { gateway, key: None, claims: None, subject: None });
    };
    let credential = std::str::from_utf8(credential).map_err(|_| Rejection::WRONG)?;
    let Some((key, gateway)) = snapshot.key(credential) else {
        let gateway = named_gateway.ok_or(Rejection::WRONG)?;
        let oauth = gateway.settings.oauth.as_ref().ok_or(Rejection::WRONG)?;
        let (subject, claims) = Box::pin(oauth::verify(&shared.issuers, oauth, credential)).await?;
        return Ok(Proof {
            gateway,
            key: None,
            claims: Some(claims.into()),
            subject: Some(subject),
        });
    };
    let own = (key.account.as_str(), key.gateway.as_str());
    if named.is_some_and(|named| named != own) {
        return Err(Rejection::WRONG);
    }
    if key.expires_at.is_some() && key.is_expired(Timestamp::now()) {
        return Err(Rejection::Invalid("The key has expired"));
    }
    Ok(Proof { gateway, key: Some(key.clone()), claims: None, subject: Some(key.subject.clone()) })
}

fn credential(headers: &HeaderMap) -> Option<&[u8]> {
    let authorization = headers.get(AUTHORIZATION).and_then(|value| {
        let mut parts = value.as_bytes().splitn(2, |byte| *byte == b' ');
        let scheme = parts.next()?;
        let is_ours =
            scheme.eq_ignore_ascii_case(b"bearer") || scheme.eq_ignore_ascii_case(b"apikey");
        is_ours.then(|| parts.next().unwrap_or_default().trim_ascii())
    });
    authorization.or_else(|| {
        headers.get("x-api-key").or_else(|| headers.get("api-key")).map(HeaderValue::as_bytes)
    })
}

/// Each of a chat front end's headers, and the name that Open WebUI gives it.
static CHAT_ID: [HeaderName; 2] =
    [HeaderName::from_static("x-chat-id"), HeaderName::from_static("x-openwebui-chat-id")];
static USER_EMAIL: [HeaderName; 2] =
    [HeaderName::from_static("x-user-email"), HeaderName::from_static("x-openwebui-user-email")];
pub(crate) static MCP_SERVERS: [HeaderName; 2] =
    [HeaderName::from_static("x-mcp-servers"), HeaderName::from_static("x-openwebui-mcp-servers")];

/// The first of `names` that is there and not blank.
pub(crate) fn header_text<'a>(
    headers: &'a HeaderMap,
    names: &[HeaderName],
) -> Result<Option<&'a str>, String> {
    let found = names
        .iter()
        .find_map(|name| Some((name, headers.get(name).filter(|value| !value.is_empty())?)));
    found
        .map(|(name, value)| {
            std::str::from_utf8(value.as_bytes()).map_err(|_| format!("{name} is not UTF-8"))
        })
        .transpose()
}

fn front_end_header<T: FromStr<Err = InvalidName>>(
    headers: &HeaderMap,
    names: &[HeaderName; 2],
) -> Result<Option<T>, Problem> {
    let text = header_text(headers, names).map_err(Problem::bad_request)?;
    text.map(str::parse)
        .transpose()
        .map_err(|error| Problem::bad_request(format!("{}: {error}", names[0])))
}

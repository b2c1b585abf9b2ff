//! Signing in to the console without putting the admin token in a browser: a token mints a
//! one-time link, and the link is traded for a session that dies with that token.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tollgate_catalog::{Error, Owner, Shelf, Shelved, mint_secret};
use tollgate_model::{AccountId, KeyId, Timestamp};
use tollgate_store::Space;
use url::Url;
use utoipa::ToSchema;

use crate::access::{Actor, bearer, tenant_of};
use crate::audit::{Created, created};
use crate::problem::Reply;
use crate::request::Body;
use crate::{Admin, Problem};

const LOGINS: Space = Space::new("logins");
const CODE_PREFIX: &str = "tgl_";
const SESSION_PREFIX: &str = "tgs_";
const CODE_LIFETIME: Duration = Duration::from_secs(10 * 60);
const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 3_600);
const PRUNED_AT_ONCE: usize = 1_000;

/// A code or a session, stored under its secret's hash.
#[derive(Serialize, Deserialize)]
struct Login {
    actor: Actor,
    /// Of the admin token at the time, so that changing the token ends every session.
    admin_token_hash: [u8; 32],
    expires_at: Timestamp,
}

fn key(secret: &str) -> String {
    blake3::hash(secret.as_bytes()).to_string()
}

impl Admin {
    fn logins(&self) -> Shelf<Login> {
        self.catalog.shelf(LOGINS)
    }

    async fn live_login(
        &self,
        prefix: &str,
        secret: &str,
    ) -> Result<Option<Shelved<Login>>, Error> {
        if !secret.starts_with(prefix) {
            return Ok(None);
        }
        Ok(self.logins().get(&key(secret)).await?.filter(|Shelved { value: login, .. }| {
            let stands = match &login.actor {
                Actor::Operator => self.token_hash == login.admin_token_hash,
                Actor::Tenant { account, token } => tenant_of(
                    self.catalog.snapshot().get(&Owner::Account(account.clone()), token.as_str()),
                )
                .is_some(),
            };
            stands && Timestamp::now() < login.expires_at
        }))
    }

    pub(crate) async fn signed_in(&self, session: &str) -> Result<Option<Actor>, Error> {
        Ok(self.live_login(SESSION_PREFIX, session).await?.map(|login| login.value.actor))
    }

    pub(crate) async fn prune_logins(&self) -> Result<(), Error> {
        let (logins, now, mut after) = (self.logins(), Timestamp::now(), None);
        loop {
            let mut page = logins.scan("", after.as_deref(), PRUNED_AT_ONCE).await?;
            let expired = page.iter().filter(|login| login.value.expires_at <= now);
            let deletions: Vec<_> = expired.map(|login| logins.delete(&login.key)).collect();
            if !deletions.is_empty() {
                logins.commit(deletions).await?;
            }
            let Some(last) = page.pop() else { return Ok(()) };
            after = Some(last.key);
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct LoginLink {
    code: String,
    /// To open on the admin address. The code is in the fragment, which no server logs.
    path: String,
    expires_at: Timestamp,
}

/// Make a one-time link that signs in to the console as this token
#[utoipa::path(post, path = "/v1/logins", responses((status = CREATED, body = LoginLink)))]
pub(crate) async fn create_login(
    actor: Actor,
    State(admin): State<Admin>,
    headers: HeaderMap,
) -> Created<LoginLink> {
    if admin.signed_in(bearer(&headers).unwrap_or_default()).await?.is_some() {
        return Err(Problem::forbidden("a session cannot prolong itself; use a token"));
    }
    let (code, expires_at) =
        (mint_secret(CODE_PREFIX).expose().to_owned(), Timestamp::now() + CODE_LIFETIME);
    let logins = admin.logins();
    let login = Login { actor, admin_token_hash: admin.token_hash.into(), expires_at };
    logins.commit(vec![logins.put(&key(&code), &login)?]).await?;
    created(
        json!({"expires_at": expires_at}),
        LoginLink { path: format!("/console#login={code}"), code, expires_at },
    )
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LoginCode {
    code: String,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ConsoleSession {
    /// A bearer token for this API.
    token: String,
    expires_at: Timestamp,
}

/// Trade a link's code for a session, once
#[utoipa::path(post, path = "/v1/logins/exchange", security(()), request_body = LoginCode, responses((status = OK, body = ConsoleSession)))]
pub(crate) async fn exchange_login(
    State(admin): State<Admin>,
    Body(LoginCode { code }): Body<LoginCode>,
) -> Reply<ConsoleSession> {
    let spent = || {
        Problem::new(
            StatusCode::UNAUTHORIZED,
            "this link has expired or has been used; run `tollgate console` for another",
        )
    };
    let link = admin.live_login(CODE_PREFIX, &code).await?.ok_or_else(spent)?;
    let (token, expires_at) =
        (mint_secret(SESSION_PREFIX).expose().to_owned(), Timestamp::now() + SESSION_LIFETIME);
    let logins = admin.logins();
    let session = logins.put(&key(&token), &Login { expires_at, ..link.value })?;
    logins
        .commit(vec![logins.delete(&link.key).if_version(link.version), session])
        .await?
        .ok_or_else(spent)?;
    Ok(Json(ConsoleSession { token, expires_at }))
}

/// End the session that makes this request
#[utoipa::path(delete, path = "/v1/logins/current", responses((status = NO_CONTENT)))]
pub(crate) async fn end_login(
    _: Actor,
    State(admin): State<Admin>,
    headers: HeaderMap,
) -> Result<StatusCode, Problem> {
    let logins = admin.logins();
    logins.commit(vec![logins.delete(&key(bearer(&headers).unwrap_or_default()))]).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Identity {
    /// Null for the operator.
    account: Option<AccountId>,
    token: Option<KeyId>,
    /// Where callers send their keys.
    mcp_url: Url,
    version: &'static str,
}

/// Say who is asking, and of which deployment
#[utoipa::path(get, path = "/v1/me", responses((status = OK, body = Identity)))]
pub(crate) async fn get_identity(actor: Actor, State(admin): State<Admin>) -> Json<Identity> {
    let (account, token) = match actor {
        Actor::Operator => (None, None),
        Actor::Tenant { account, token } => (Some(account), Some(token)),
    };
    Json(Identity {
        account,
        token,
        mcp_url: admin.mcp_url(&[]),
        version: env!("CARGO_PKG_VERSION"),
    })
}

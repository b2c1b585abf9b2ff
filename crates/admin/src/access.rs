//! Who is asking, and what they may touch. A handler says whom it serves by its first extractor:
//! [`Operator`], [`Within`] an account, or the [`Scope`] of a connector or a plugin.

use std::fmt;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use tollgate_catalog::{Account, Author, Owner, Token};
use tollgate_model::{AccountId, KeyId, Timestamp};

use crate::request::Names;
use crate::{Admin, Problem};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Actor {
    Operator,
    Tenant { account: AccountId, token: KeyId },
}

impl Actor {
    pub(crate) fn author(&self) -> Author {
        match self {
            Self::Operator => Author::Operator,
            Self::Tenant { .. } => Author::Tenant,
        }
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => f.write_str("operator"),
            Self::Tenant { account, token } => write!(f, "{account}/{token}"),
        }
    }
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) =
        std::str::from_utf8(headers.get(AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub(crate) fn tenant_of(token: Option<&Arc<Token>>) -> Option<Actor> {
    let token = token.filter(|token| !token.is_expired(Timestamp::now()))?;
    Some(Actor::Tenant { account: token.account.clone(), token: token.id.clone() })
}

pub(crate) async fn authenticate(
    State(admin): State<Admin>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let actor = match bearer(request.headers()) {
        None => None,
        // `blake3::Hash` compares in constant time.
        Some(token) if blake3::hash(token.as_bytes()) == admin.token_hash => Some(Actor::Operator),
        Some(token) => match tenant_of(admin.catalog.snapshot().token(token)) {
            Some(tenant) => Some(tenant),
            None => admin.signed_in(token).await?,
        },
    };
    let detail = "send the admin token as `Authorization: Bearer TOKEN`";
    request
        .extensions_mut()
        .insert(actor.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, detail))?);
    Ok(next.run(request).await)
}

impl FromRequestParts<Admin> for Actor {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Admin) -> Result<Self, Problem> {
        parts.extensions.get().cloned().ok_or_else(|| Problem::forbidden("nobody is signed in"))
    }
}

pub(crate) struct Operator;

impl FromRequestParts<Admin> for Operator {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, admin: &Admin) -> Result<Self, Problem> {
        match Actor::from_request_parts(parts, admin).await? {
            Actor::Operator => Ok(Self),
            Actor::Tenant { .. } => Err(Problem::forbidden("only the operator may do this")),
        }
    }
}

/// The account in the path. It exists, and the operator or its own tenant is asking.
pub(crate) struct Within {
    pub(crate) account: Arc<Account>,
    pub(crate) author: Author,
    pub(crate) names: Names,
}

impl Within {
    pub(crate) fn name(&self) -> &AccountId {
        &self.account.name
    }

    pub(crate) fn owner(&self) -> Owner {
        Owner::Account(self.name().clone())
    }
}

impl FromRequestParts<Admin> for Within {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, admin: &Admin) -> Result<Self, Problem> {
        let actor = Actor::from_request_parts(parts, admin).await?;
        let names = Names::from_request_parts(parts, admin).await?;
        let name: AccountId = names.get("account")?;
        // Before the lookup, so that a tenant cannot learn which other accounts exist.
        if matches!(&actor, Actor::Tenant { account, .. } if *account != name) {
            return Err(Problem::forbidden("this token is for another account"));
        }
        let account = admin.catalog.snapshot().account(name.as_str()).cloned();
        let account = account.ok_or_else(|| Problem::missing("account", name))?;
        Ok(Self { account, author: actor.author(), names })
    }
}

/// The account in the path, or with none there the operator's shared capabilities.
pub(crate) struct Scope {
    pub(crate) owner: Owner,
    pub(crate) author: Author,
    pub(crate) names: Names,
}

impl FromRequestParts<Admin> for Scope {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, admin: &Admin) -> Result<Self, Problem> {
        let names = Names::from_request_parts(parts, admin).await?;
        if names.find("account").is_none() {
            Operator::from_request_parts(parts, admin).await?;
            return Ok(Self { owner: Owner::Shared, author: Author::Operator, names });
        }
        let within = Within::from_request_parts(parts, admin).await?;
        Ok(Self { owner: within.owner(), author: within.author, names })
    }
}

//! A gateway as an OAuth 2.1 resource server: checking access tokens, and saying where to get one.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use http::StatusCode;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Validation};
use serde_json::{Value, json};
use tollgate_catalog::OAuth;
use tollgate_model::Caller;

use super::Rejection;
use super::issuers::Issuers;
use crate::role::Shared;
use crate::transport::problem::Problem;

/// RFC 9728 puts a resource's metadata at this path, followed by the resource's own.
pub(crate) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
/// How far the issuer's clock may differ from ours.
const CLOCK_SKEW_SECONDS: u64 = 5;

/// The token's subject and all of its claims.
pub(super) async fn verify(
    issuers: &Issuers,
    oauth: &OAuth,
    token: &str,
) -> Result<(Caller, Value), Rejection> {
    let header = jsonwebtoken::decode_header(token).map_err(|_| Rejection::WRONG)?;
    // With a shared-secret algorithm, the issuer's public key would be enough to sign.
    if header.alg.family() == AlgorithmFamily::Hmac {
        return Err(Rejection::WRONG);
    }
    let mut rules = Validation::new(header.alg);
    rules.set_issuer(&[&oauth.issuer]);
    rules.set_audience(&[&oauth.audience]);
    rules.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
    (rules.leeway, rules.validate_nbf) = (CLOCK_SKEW_SECONDS, true);

    let keys = issuers.keys(oauth, header.kid.as_deref()).await.map_err(Rejection::IssuerAway)?;
    for key in keys.named(header.kid.as_deref()).filter(|key| key.family() == header.alg.family()) {
        let why = match jsonwebtoken::decode::<Value>(token, key, &rules)
            .map_err(|error| error.into_kind())
        {
            Ok(token) => {
                match token.claims["sub"].as_str().and_then(|subject| subject.parse().ok()) {
                    Some(subject) => return Ok((subject, token.claims)),
                    None => "The token's sub must be 1 to 256 bytes of text",
                }
            }
            Err(ErrorKind::ExpiredSignature) => "The token has expired",
            Err(ErrorKind::ImmatureSignature) => "The token is not valid yet",
            Err(ErrorKind::InvalidAudience) => "The token's audience is not this gateway",
            Err(ErrorKind::InvalidIssuer) => "The token's issuer is not this gateway's",
            Err(ErrorKind::MissingRequiredClaim(_)) => "The token must have exp, iss, aud and sub",
            Err(_) => continue,
        };
        return Err(Rejection::Invalid(why));
    }
    Err(Rejection::WRONG)
}

pub(crate) async fn metadata(
    State(shared): State<Arc<Shared>>,
    Path((account, name)): Path<(String, String)>,
) -> Result<([(&'static str, &'static str); 1], Json<Value>), Problem> {
    let snapshot = shared.catalog.snapshot();
    let oauth =
        snapshot.gateway(&account, &name).and_then(|gateway| gateway.settings.oauth.as_ref());
    let oauth = oauth.ok_or_else(|| {
        Problem::new(StatusCode::NOT_FOUND, "No gateway of that name takes OAuth tokens")
    })?;
    let metadata = json!({
        "resource": shared.site.link(&format!("/mcp/{account}/{name}")),
        "authorization_servers": [oauth.issuer],
        "bearer_methods_supported": ["header"],
    });
    Ok(([("access-control-allow-origin", "*")], Json(metadata)))
}

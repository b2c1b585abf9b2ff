//! Tokens for this API that are good for one account only.

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde::Serialize;
use serde_json::json;
use tollgate_catalog::{Token, TokenSettings};
use tollgate_model::{KeyId, Timestamp};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use crate::access::{Operator, Within};
use crate::audit::{Created, created};
use crate::problem::Reply;
use crate::request::{Body, Page, Paging, Params};
use crate::{Admin, Problem};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(get_token, revoke_token))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Token)]
struct TokenView {
    id: KeyId,
    /// The secret. Only the reply that creates the token has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
    #[serde(flatten)]
    settings: TokenSettings,
    created_at: Timestamp,
}

fn view(token: &Token) -> TokenView {
    TokenView {
        id: token.id.clone(),
        token: None,
        settings: token.settings.clone(),
        created_at: token.created_at,
    }
}

/// List an account's tokens, oldest first
#[utoipa::path(get, path = "/v1/accounts/{account}/tokens", params(Paging), responses((status = OK, body = Page<TokenView>)))]
async fn list_tokens(
    _: Operator,
    within: Within,
    State(admin): State<Admin>,
    Params(paging): Params<Paging>,
) -> Reply<Page<TokenView>> {
    Ok(Json(admin.page_of(&within.owner(), &paging, |_| true)?.map(|token| view(&token))))
}

/// Create a token with which a tenant manages its own account
#[utoipa::path(post, path = "/v1/accounts/{account}/tokens", request_body = TokenSettings, responses((status = CREATED, body = TokenView)))]
async fn create_token(
    _: Operator,
    within: Within,
    State(admin): State<Admin>,
    Body(settings): Body<TokenSettings>,
) -> Created<TokenView> {
    let (token, secret) = admin.catalog.create_token(within.name(), &settings).await?;
    created(json!(view(&token)), TokenView { token: Some(secret.expose().into()), ..view(&token) })
}

/// Read a token's settings
#[utoipa::path(get, path = "/v1/accounts/{account}/tokens/{token}", responses((status = OK, body = TokenView)))]
async fn get_token(_: Operator, within: Within, State(admin): State<Admin>) -> Reply<TokenView> {
    Ok(Json(view(&*admin.named(&within.owner(), &within.names)?)))
}

/// Revoke a token, and end its console sessions
#[utoipa::path(delete, path = "/v1/accounts/{account}/tokens/{token}", responses((status = NO_CONTENT)))]
async fn revoke_token(
    _: Operator,
    within: Within,
    State(admin): State<Admin>,
) -> Result<StatusCode, Problem> {
    admin.catalog.revoke_token(within.name(), &within.names.get("token")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

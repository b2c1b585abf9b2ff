//! A gateway's keys.

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde::Serialize;
use serde_json::json;
use tollgate_catalog::{Author, Key, KeySettings};
use tollgate_model::{KeyId, Timestamp};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use crate::access::{Operator, Within};
use crate::audit::{Audited, Created, audited, created};
use crate::problem::Reply;
use crate::request::{Body, Edit, Page, Paging, Params};
use crate::{Admin, Problem};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_keys, create_key))
        .routes(routes!(get_key, write_key, revoke_key))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Key)]
struct KeyView {
    id: KeyId,
    /// The secret. Only the reply that creates the key has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(flatten)]
    settings: KeySettings,
    created_at: Timestamp,
}

fn view(key: &Key) -> KeyView {
    KeyView { id: key.id.clone(), key: None, settings: key.settings(), created_at: key.created_at }
}

/// List a gateway's keys, oldest first
#[utoipa::path(get, path = "/v1/accounts/{account}/gateways/{gateway}/keys", params(Paging), responses((status = OK, body = Page<KeyView>)))]
async fn list_keys(
    within: Within,
    State(admin): State<Admin>,
    Params(paging): Params<Paging>,
) -> Reply<Page<KeyView>> {
    let gateway = admin.gateway(&within)?;
    let keys = admin.page_of::<Key>(&within.owner(), &paging, |key| key.gateway == gateway.name)?;
    Ok(Json(keys.map(|key| view(&key))))
}

/// Create a key
#[utoipa::path(post, path = "/v1/accounts/{account}/gateways/{gateway}/keys", request_body = KeySettings, responses((status = CREATED, body = KeyView)))]
async fn create_key(
    within: Within,
    State(admin): State<Admin>,
    Body(settings): Body<KeySettings>,
) -> Created<KeyView> {
    if within.author == Author::Tenant && settings.cap.is_some() {
        return Err(Problem::forbidden("only the operator may set a cap"));
    }
    let (key, secret) =
        admin.catalog.create_key(within.name(), &within.names.get("gateway")?, &settings).await?;
    created(json!(view(&key)), KeyView { key: Some(secret.expose().into()), ..view(&key) })
}

/// Read a key's settings
#[utoipa::path(get, path = "/v1/accounts/{account}/gateways/{gateway}/keys/{key}", responses((status = OK, body = KeyView)))]
async fn get_key(within: Within, State(admin): State<Admin>) -> Reply<KeyView> {
    let key = admin.named::<Key>(&within.owner(), &within.names)?;
    if key.gateway != admin.gateway(&within)?.name {
        return Err(Problem::missing("key", &key.id));
    }
    Ok(Json(view(&key)))
}

/// Change a key's settings, and keep its secret
#[utoipa::path(method(put, patch), path = "/v1/accounts/{account}/gateways/{gateway}/keys/{key}", request_body = KeySettings, responses((status = OK, body = KeyView)))]
async fn write_key(
    _: Operator,
    within: Within,
    State(admin): State<Admin>,
    edit: Edit,
) -> Audited<KeyView> {
    let (gateway, id) = (within.names.get("gateway")?, within.names.get("key")?);
    let key = admin
        .catalog
        .update_key(within.name(), &gateway, &id, &edit.without(&["id", "key"]))
        .await?;
    audited(json!(key.settings()), view(&key))
}

/// Revoke a key
#[utoipa::path(delete, path = "/v1/accounts/{account}/gateways/{gateway}/keys/{key}", responses((status = NO_CONTENT)))]
async fn revoke_key(within: Within, State(admin): State<Admin>) -> Result<StatusCode, Problem> {
    admin
        .catalog
        .revoke_key(within.name(), &within.names.get("gateway")?, &within.names.get("key")?)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

//! Callers' own credentials for connectors.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tollgate_catalog::{Credential, Holder, Secret};
use tollgate_model::{Caller, CapabilityName, Timestamp};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use crate::access::Within;
use crate::audit::{Audited, audited};
use crate::problem::Reply;
use crate::request::{Body, Page, Paging, Params};
use crate::{Admin, Problem};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_credentials)).routes(routes!(
        get_credential,
        put_credential,
        delete_credential
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewCredential {
    /// Added to this caller's requests to the upstream.
    headers: BTreeMap<String, Secret>,
    expires_at: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Credential)]
struct CredentialView {
    connector: CapabilityName,
    caller: Caller,
    header_names: Vec<String>,
    expires_at: Option<Timestamp>,
    updated_at: Timestamp,
}

fn view(credential: &Credential) -> CredentialView {
    CredentialView {
        connector: credential.holder.connector.clone(),
        caller: credential.holder.caller.clone(),
        header_names: credential.headers.keys().cloned().collect(),
        expires_at: credential.expires_at,
        updated_at: credential.updated_at,
    }
}

fn holder(within: &Within) -> Result<Holder, Problem> {
    Ok(Holder {
        account: within.name().clone(),
        gateway: within.names.get("gateway")?,
        connector: within.names.get("connector")?,
        caller: within.names.get("caller")?,
    })
}

/// List which of a gateway's callers have a credential for which connector
#[utoipa::path(get, path = "/v1/accounts/{account}/gateways/{gateway}/credentials", params(Paging), responses((status = OK, body = Page<CredentialView>)))]
async fn list_credentials(
    within: Within,
    State(admin): State<Admin>,
    Params(paging): Params<Paging>,
) -> Reply<Page<CredentialView>> {
    let gateway = admin.gateway(&within)?;
    let held = admin.page_of::<Credential>(&within.owner(), &paging, |held| {
        held.holder.gateway == gateway.name
    })?;
    Ok(Json(held.map(|credential| view(&credential))))
}

/// Read about a caller's credential
#[utoipa::path(get, path = "/v1/accounts/{account}/gateways/{gateway}/credentials/{connector}/{caller}", responses((status = OK, body = CredentialView)))]
async fn get_credential(within: Within, State(admin): State<Admin>) -> Reply<CredentialView> {
    let holder = holder(&within)?;
    let found =
        admin.catalog.snapshot().credential(&holder).map(|credential| Json(view(credential)));
    found.ok_or_else(|| Problem::missing("credential", holder.caller))
}

/// Give a caller a credential of their own
#[utoipa::path(put, path = "/v1/accounts/{account}/gateways/{gateway}/credentials/{connector}/{caller}", request_body = NewCredential, responses((status = OK, body = CredentialView)))]
async fn put_credential(
    within: Within,
    State(admin): State<Admin>,
    Body(new): Body<NewCredential>,
) -> Audited<CredentialView> {
    let view =
        view(&admin.catalog.put_credential(&holder(&within)?, &new.headers, new.expires_at).await?);
    audited(json!(view), view)
}

/// Delete a caller's credential
#[utoipa::path(delete, path = "/v1/accounts/{account}/gateways/{gateway}/credentials/{connector}/{caller}", responses((status = NO_CONTENT)))]
async fn delete_credential(
    within: Within,
    State(admin): State<Admin>,
) -> Result<StatusCode, Problem> {
    admin.catalog.delete_credential(&holder(&within)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

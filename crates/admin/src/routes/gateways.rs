//! Gateways.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tollgate_catalog::{Gateway, GatewaySettings};
use tollgate_model::{AccountId, GatewayId, Timestamp};
use url::Url;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use crate::access::{Operator, Within};
use crate::audit::{Audited, audited};
use crate::problem::Reply;
use crate::request::{Edit, Page, Paging, Params};
use crate::{Admin, Problem};

const REPLY_ONLY: &[&str] = &["name", "account", "url", "effective", "warnings"];

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_gateways)).routes(routes!(
        get_gateway,
        write_gateway,
        delete_gateway
    ))
}

#[derive(Serialize, ToSchema)]
struct GatewayFields {
    /// The plan that gives every setting which is not given here.
    plan: Option<GatewayId>,
    #[serde(flatten)]
    #[schema(value_type = GatewaySettings)]
    settings: Map<String, Value>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Gateway)]
struct GatewayView {
    name: GatewayId,
    account: AccountId,
    /// Its MCP endpoint.
    url: Url,
    #[serde(flatten)]
    fields: GatewayFields,
    /// On a plan: all the settings in force, its own and the plan's.
    #[serde(skip_serializing_if = "Option::is_none")]
    effective: Option<GatewaySettings>,
    warnings: Vec<String>,
    created_at: Timestamp,
}

impl Admin {
    fn gateway_view(&self, gateway: &Gateway) -> GatewayView {
        let (shown, plan) = (gateway.settings.redacted(), gateway.plan());
        let mut settings = json!(shown).as_object().cloned().unwrap_or_default();
        settings.retain(|field, _| plan.is_none() || gateway.sets(field));
        let absent =
            shown.capabilities.iter().filter(|name| !gateway.has_capability(name.as_str()));
        GatewayView {
            name: gateway.name.clone(),
            account: gateway.account.clone(),
            url: self.mcp_url(&[gateway.account.as_str(), gateway.name.as_str()]),
            fields: GatewayFields { plan: plan.cloned(), settings },
            warnings: absent
                .map(|name| {
                    format!("there is no capability named {name} yet, so it lists no tools")
                })
                .collect(),
            effective: plan.map(|_| shown),
            created_at: gateway.created_at(),
        }
    }

    /// The gateway in the path.
    pub(super) fn gateway(&self, within: &Within) -> Result<Arc<Gateway>, Problem> {
        let name: GatewayId = within.names.get("gateway")?;
        let gateway =
            self.catalog.snapshot().gateway(within.name().as_str(), name.as_str()).cloned();
        gateway.ok_or_else(|| Problem::missing("gateway", name))
    }
}

/// List an account's gateways by name
#[utoipa::path(get, path = "/v1/accounts/{account}/gateways", params(Paging), responses((status = OK, body = Page<GatewayView>)))]
async fn list_gateways(
    within: Within,
    State(admin): State<Admin>,
    Params(paging): Params<Paging>,
) -> Reply<Page<GatewayView>> {
    let (snapshot, after) = (admin.catalog.snapshot(), paging.after()?);
    let gateways = snapshot.gateways(within.name().as_str(), after.as_deref());
    let page = paging.take(gateways.map(|gateway| (gateway.name.as_str(), gateway)));
    Ok(Json(page.map(|gateway| admin.gateway_view(gateway))))
}

/// Read a gateway
#[utoipa::path(get, path = "/v1/accounts/{account}/gateways/{gateway}", responses((status = OK, body = GatewayView)))]
async fn get_gateway(within: Within, State(admin): State<Admin>) -> Reply<GatewayView> {
    Ok(Json(admin.gateway_view(&*admin.gateway(&within)?)))
}

/// Create or change a gateway
#[utoipa::path(method(put, patch), path = "/v1/accounts/{account}/gateways/{gateway}", request_body = GatewayFields, responses((status = OK, body = GatewayView)))]
async fn write_gateway(
    _: Operator,
    within: Within,
    State(admin): State<Admin>,
    edit: Edit,
) -> Audited<GatewayView> {
    let name = within.names.get("gateway")?;
    let gateway =
        admin.catalog.write_gateway(within.name(), &name, &edit.without(REPLY_ONLY)).await?;
    let view = admin.gateway_view(&gateway);
    audited(json!(view.fields), view)
}

/// Delete a gateway with its keys and its callers' credentials
#[utoipa::path(delete, path = "/v1/accounts/{account}/gateways/{gateway}", responses((status = NO_CONTENT)))]
async fn delete_gateway(
    _: Operator,
    within: Within,
    State(admin): State<Admin>,
) -> Result<StatusCode, Problem> {
    admin.catalog.delete_gateway(within.name(), &within.names.get("gateway")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

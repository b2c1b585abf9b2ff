//! The operator's webhook endpoints.

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde::Serialize;
use serde_json::json;
use tollgate_catalog::{Owner, Secret, Webhook, WebhookSettings};
use tollgate_model::{CapabilityName, Timestamp};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use crate::access::Operator;
use crate::audit::{Audited, audited};
use crate::problem::Reply;
use crate::request::{Edit, Names, Page, Paging, Params};
use crate::{Admin, Problem};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_webhooks)).routes(routes!(
        get_webhook,
        write_webhook,
        delete_webhook
    ))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Webhook)]
struct WebhookView {
    name: CapabilityName,
    #[serde(flatten)]
    settings: WebhookSettings,
    /// It signs each delivery. Only the reply that creates the endpoint has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<Secret>,
    created_at: Timestamp,
}

fn view(webhook: &Webhook) -> WebhookView {
    WebhookView {
        name: webhook.name.clone(),
        settings: webhook.settings.clone(),
        secret: None,
        created_at: webhook.created_at,
    }
}

/// List webhook endpoints by name
#[utoipa::path(get, path = "/v1/webhooks", params(Paging), responses((status = OK, body = Page<WebhookView>)))]
async fn list_webhooks(
    _: Operator,
    State(admin): State<Admin>,
    Params(paging): Params<Paging>,
) -> Reply<Page<WebhookView>> {
    Ok(Json(admin.page_of(&Owner::Shared, &paging, |_| true)?.map(|webhook| view(&webhook))))
}

/// Read a webhook endpoint
#[utoipa::path(get, path = "/v1/webhooks/{webhook}", responses((status = OK, body = WebhookView)))]
async fn get_webhook(_: Operator, State(admin): State<Admin>, names: Names) -> Reply<WebhookView> {
    Ok(Json(view(&*admin.named(&Owner::Shared, &names)?)))
}

/// Create or change a webhook endpoint
#[utoipa::path(method(put, patch), path = "/v1/webhooks/{webhook}", request_body = WebhookSettings, responses((status = OK, body = WebhookView)))]
async fn write_webhook(
    _: Operator,
    State(admin): State<Admin>,
    names: Names,
    edit: Edit,
) -> Audited<WebhookView> {
    let (webhook, secret) = admin
        .catalog
        .write_webhook(&names.get("webhook")?, &edit.without(&["name", "secret"]))
        .await?;
    // The rest of a webhook's address is often its receiver's secret.
    let detail =
        json!({"host": webhook.settings.url.host_str(), "events": webhook.settings.events});
    audited(detail, WebhookView { secret, ..view(&webhook) })
}

/// Delete a webhook endpoint, and give up its waiting deliveries
#[utoipa::path(delete, path = "/v1/webhooks/{webhook}", responses((status = NO_CONTENT)))]
async fn delete_webhook(
    _: Operator,
    State(admin): State<Admin>,
    names: Names,
) -> Result<StatusCode, Problem> {
    admin.catalog.delete_webhook(&names.get("webhook")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

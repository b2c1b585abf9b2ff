//! Plans: gateway settings that are written once and followed by many.

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde::Serialize;
use serde_json::json;
use tollgate_catalog::{GatewaySettings, Owner, Plan};
use tollgate_model::{GatewayId, Timestamp};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use crate::access::Operator;
use crate::audit::{Audited, audited};
use crate::problem::Reply;
use crate::request::{Edit, Names, Page, Paging, Params};
use crate::{Admin, Problem};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_plans)).routes(routes!(get_plan, write_plan, delete_plan))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Plan)]
struct PlanView {
    name: GatewayId,
    #[serde(flatten)]
    settings: GatewaySettings,
    created_at: Timestamp,
}

fn view(plan: &Plan) -> Result<PlanView, Problem> {
    Ok(PlanView {
        name: plan.name.clone(),
        settings: plan.settings()?.redacted(),
        created_at: plan.created_at,
    })
}

/// List plans by name
#[utoipa::path(get, path = "/v1/plans", params(Paging), responses((status = OK, body = Page<PlanView>)))]
async fn list_plans(
    _: Operator,
    State(admin): State<Admin>,
    Params(paging): Params<Paging>,
) -> Reply<Page<PlanView>> {
    let Page { items, next_cursor } = admin.page_of::<Plan>(&Owner::Shared, &paging, |_| true)?;
    Ok(Json(Page {
        items: items.iter().map(|plan| view(plan)).collect::<Result<_, _>>()?,
        next_cursor,
    }))
}

/// Read a plan
#[utoipa::path(get, path = "/v1/plans/{plan}", responses((status = OK, body = PlanView)))]
async fn get_plan(_: Operator, State(admin): State<Admin>, names: Names) -> Reply<PlanView> {
    view(&*admin.named(&Owner::Shared, &names)?).map(Json)
}

/// Create or change a plan, and with it every gateway that follows it
#[utoipa::path(method(put, patch), path = "/v1/plans/{plan}", request_body = GatewaySettings, responses((status = OK, body = PlanView)))]
async fn write_plan(
    _: Operator,
    State(admin): State<Admin>,
    names: Names,
    edit: Edit,
) -> Audited<PlanView> {
    let view =
        view(&admin.catalog.write_plan(&names.get("plan")?, &edit.without(&["name"])).await?)?;
    audited(json!(view.settings), view)
}

/// Delete a plan that no gateway follows
#[utoipa::path(delete, path = "/v1/plans/{plan}", responses((status = NO_CONTENT)))]
async fn delete_plan(
    _: Operator,
    State(admin): State<Admin>,
    names: Names,
) -> Result<StatusCode, Problem> {
    admin.catalog.delete_plan(&names.get("plan")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

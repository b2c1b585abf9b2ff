//! An account's own skills.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde_json::json;
use tollgate_catalog::Skill;
use tollgate_model::CapabilityName;
use utoipa_axum::routes;

use super::Routes;
use crate::access::Within;
use crate::audit::{Audited, audited};
use crate::problem::Reply;
use crate::request::{Page, Paging, Params, Upload};
use crate::{Admin, Problem};

const MAX_SKILL_MIB: usize = 16;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_skills)).routes(routes!(
        get_skill,
        upload_skill,
        delete_skill
    ))
}

/// List an account's skills by name
#[utoipa::path(get, path = "/v1/accounts/{account}/skills", params(Paging), responses((status = OK, body = Page<Skill>)))]
async fn list_skills(
    within: Within,
    State(admin): State<Admin>,
    Params(paging): Params<Paging>,
) -> Reply<Page<Arc<Skill>>> {
    admin.page_of(&within.owner(), &paging, |_| true).map(Json)
}

/// Read about a skill
#[utoipa::path(get, path = "/v1/accounts/{account}/skills/{skill}", responses((status = OK, body = Skill)))]
async fn get_skill(within: Within, State(admin): State<Admin>) -> Reply<Arc<Skill>> {
    admin.named(&within.owner(), &within.names).map(Json)
}

/// Upload a zip or tar.gz archive with a SKILL.md
#[utoipa::path(put, path = "/v1/accounts/{account}/skills/{skill}", request_body(content(("application/octet-stream"))), responses((status = OK, body = Skill)))]
async fn upload_skill(
    within: Within,
    State(admin): State<Admin>,
    Upload(archive): Upload<MAX_SKILL_MIB>,
) -> Audited<Skill> {
    let name: CapabilityName = within.names.get("skill")?;
    let inspect = {
        let (deployment, name, archive) =
            (Arc::clone(&admin.deployment), name.clone(), archive.clone());
        move || deployment.inspect_skill(&name, &archive)
    };
    let description = tokio::task::spawn_blocking(inspect).await??;
    let skill = admin.catalog.put_skill(within.name(), &name, description, &archive).await?;
    audited(json!({"digest": skill.digest}), skill)
}

/// Delete a skill
#[utoipa::path(delete, path = "/v1/accounts/{account}/skills/{skill}", responses((status = NO_CONTENT)))]
async fn delete_skill(within: Within, State(admin): State<Admin>) -> Result<StatusCode, Problem> {
    admin.catalog.delete_skill(within.name(), &within.names.get("skill")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

//! Plugins, of an account or shared.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tollgate_catalog::{Author, Plugin, PluginVersion, Source};
use tollgate_model::{CapabilityName, Timestamp};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use super::tools::{ToolSummary, summaries};
use crate::access::Scope;
use crate::audit::{Audited, audited};
use crate::problem::Reply;
use crate::request::{Body, Page, Paging, Params, Upload};
use crate::{Admin, Problem};

const MAX_PLUGIN_MIB: usize = 64;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_plugins)).routes(routes!(
        get_plugin,
        upload_plugin,
        activate_plugin_version,
        delete_plugin
    ))
}

#[derive(Serialize, ToSchema)]
#[schema(as = PluginVersion)]
struct VersionView {
    version: u32,
    /// The upload's BLAKE3 hash.
    digest: String,
    size: u64,
    created_at: Timestamp,
}

impl From<&Arc<PluginVersion>> for VersionView {
    fn from(stored: &Arc<PluginVersion>) -> Self {
        Self {
            version: stored.version,
            digest: stored.digest.clone(),
            size: stored.size,
            created_at: stored.created_at,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Plugin)]
struct PluginView {
    name: CapabilityName,
    /// The version that serves.
    #[serde(flatten)]
    active: VersionView,
    tools: Vec<ToolSummary>,
    /// What it may use.
    grants: Value,
    /// The exports that could not be tools, and why.
    skipped: Value,
    /// Those that it can be rolled back to, oldest first.
    versions: Vec<VersionView>,
    /// A tenant cannot change what the operator manages.
    managed_by: Author,
}

fn view(plugin: &Plugin) -> PluginView {
    let active = plugin.active();
    PluginView {
        name: plugin.name.clone(),
        active: active.into(),
        tools: summaries(Source::Plugin(Arc::clone(active))),
        grants: active.summary["grants"].clone(),
        skipped: active.summary["skipped"].clone(),
        versions: plugin.versions.iter().map(Into::into).collect(),
        managed_by: plugin.manager,
    }
}

fn written(plugin: &Plugin) -> Audited<PluginView> {
    let view = view(plugin);
    audited(json!(view.active), view)
}

/// List plugins by name
#[utoipa::path(get, path = "/plugins", params(Paging), responses((status = OK, body = Page<PluginView>)))]
async fn list_plugins(
    scope: Scope,
    State(admin): State<Admin>,
    Params(paging): Params<Paging>,
) -> Reply<Page<PluginView>> {
    Ok(Json(admin.page_of(&scope.owner, &paging, |_| true)?.map(|plugin| view(&plugin))))
}

/// Read a plugin
#[utoipa::path(get, path = "/plugins/{plugin}", responses((status = OK, body = PluginView)))]
async fn get_plugin(scope: Scope, State(admin): State<Admin>) -> Reply<PluginView> {
    Ok(Json(view(&*admin.named(&scope.owner, &scope.names)?)))
}

/// Upload a component or a .npack as the next version
#[utoipa::path(put, path = "/plugins/{plugin}", request_body(content(("application/octet-stream"))), responses((status = OK, body = PluginView)))]
async fn upload_plugin(
    scope: Scope,
    State(admin): State<Admin>,
    Upload(bytes): Upload<MAX_PLUGIN_MIB>,
) -> Audited<PluginView> {
    let at = (&scope.owner, &scope.names.get("plugin")?);
    admin.catalog.may_write_plugin(at, scope.author).await?;
    let inspection = admin.deployment.inspect_plugin(&scope.owner, bytes.clone()).await?;
    written(&admin.catalog.add_plugin_version(at, scope.author, &bytes, &inspection).await?)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Activation {
    version: u32,
}

/// Roll a plugin back, or forward, to one of its versions
#[utoipa::path(patch, path = "/plugins/{plugin}", request_body = Activation, responses((status = OK, body = PluginView)))]
async fn activate_plugin_version(
    scope: Scope,
    State(admin): State<Admin>,
    Body(Activation { version }): Body<Activation>,
) -> Audited<PluginView> {
    let at = (&scope.owner, &scope.names.get("plugin")?);
    written(&admin.catalog.activate_plugin_version(at, scope.author, version).await?)
}

/// Delete a plugin with all its versions
#[utoipa::path(delete, path = "/plugins/{plugin}", responses((status = NO_CONTENT)))]
async fn delete_plugin(scope: Scope, State(admin): State<Admin>) -> Result<StatusCode, Problem> {
    admin.catalog.delete_plugin((&scope.owner, &scope.names.get("plugin")?), scope.author).await?;
    Ok(StatusCode::NO_CONTENT)
}

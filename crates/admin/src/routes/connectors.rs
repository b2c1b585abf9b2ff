//! Connectors, of an account or shared.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde::Serialize;
use serde_json::json;
use tollgate_catalog::{Author, Connector, Source, Toolbox};
use tollgate_connector::{Definition, Inspection, Offers};
use tollgate_model::{CapabilityName, Timestamp};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use super::tools::{ToolSummary, summaries};
use crate::access::Scope;
use crate::audit::{Audited, audited};
use crate::problem::Reply;
use crate::request::{Edit, Page, Paging, Params};
use crate::{Admin, Problem};

const REPLY_ONLY: &[&str] =
    &["name", "revision", "reach", "managed_by", "tool_count", "tools", "offers", "warnings"];
/// Room for the largest API description, escaped as a JSON string.
const MAX_DEFINITION_MIB: usize = 40;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_connectors))
        .routes(routes!(get_connector, write_connector, delete_connector))
        .routes(routes!(refresh_connector))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Connector)]
struct ConnectorView {
    name: CapabilityName,
    #[serde(flatten)]
    definition: Definition,
    revision: u64,
    /// A tenant's reach is public addresses and `--egress-allow`.
    reach: Author,
    /// A tenant cannot change what the operator manages.
    managed_by: Author,
    tool_count: usize,
    /// Not in lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Vec<ToolSummary>>,
    offers: Offers,
    warnings: Vec<String>,
    created_at: Timestamp,
}

fn brief(connector: &Connector) -> ConnectorView {
    ConnectorView {
        name: connector.name.clone(),
        definition: connector.abridged(),
        revision: connector.revision,
        reach: connector.author,
        managed_by: connector.manager,
        tool_count: connector.inspection.tools.len(),
        tools: None,
        offers: connector.inspection.offers,
        warnings: connector.inspection.warnings.clone(),
        created_at: connector.created_at,
    }
}

fn with_tools(connector: &Arc<Connector>) -> ConnectorView {
    ConnectorView {
        tools: Some(summaries(Source::Connector(Arc::clone(connector)))),
        ..brief(connector)
    }
}

/// Compiles every schema, so it can take a while.
fn with_schema_faults(connector: Arc<Connector>) -> ConnectorView {
    let mut view = with_tools(&connector);
    for entry in Toolbox::of(Source::Connector(connector)).entries() {
        let faults = entry.schema().fault();
        view.warnings.extend(faults.map(|fault| {
            format!("{}: its calls are refused, since its schema is invalid: {fault}", entry.name)
        }));
    }
    view
}

impl Admin {
    async fn inspect(&self, connector: &Connector) -> Result<Inspection, Problem> {
        let Connector { owner, name, author, definition, .. } = connector;
        Ok(self.deployment.inspect_connector(owner, name, *author, definition).await?)
    }
}

/// List connectors by name
#[utoipa::path(get, path = "/connectors", params(Paging), responses((status = OK, body = Page<ConnectorView>)))]
async fn list_connectors(
    scope: Scope,
    State(admin): State<Admin>,
    Params(paging): Params<Paging>,
) -> Reply<Page<ConnectorView>> {
    Ok(Json(admin.page_of(&scope.owner, &paging, |_| true)?.map(|connector| brief(&connector))))
}

/// Read a connector, without its secrets
#[utoipa::path(get, path = "/connectors/{connector}", responses((status = OK, body = ConnectorView)))]
async fn get_connector(scope: Scope, State(admin): State<Admin>) -> Reply<ConnectorView> {
    let connector = admin.named::<Connector>(&scope.owner, &scope.names)?;
    Ok(Json(ConnectorView {
        definition: connector.definition.redacted(),
        ..with_tools(&connector)
    }))
}

/// Create or change a connector, once its upstream has answered
#[utoipa::path(method(put, patch), path = "/connectors/{connector}", request_body = Definition, responses((status = OK, body = ConnectorView)))]
async fn write_connector(
    scope: Scope,
    State(admin): State<Admin>,
    edit: Edit<MAX_DEFINITION_MIB>,
) -> Audited<ConnectorView> {
    let name = scope.names.get("connector")?;
    let draft = admin
        .catalog
        .draft_connector((&scope.owner, &name), scope.author, &edit.without(REPLY_ONLY))
        .await?;
    let inspection = admin.inspect(&draft.connector).await?;
    let connector = Arc::new(admin.catalog.store_connector(draft, inspection).await?);
    let view = tokio::task::spawn_blocking(|| with_schema_faults(connector)).await?;
    audited(json!(view.definition), view)
}

/// Ask a connector's upstream for its tools again
#[utoipa::path(post, path = "/connectors/{connector}/refresh", responses((status = OK, body = ConnectorView)))]
async fn refresh_connector(scope: Scope, State(admin): State<Admin>) -> Reply<ConnectorView> {
    let connector = admin.named(&scope.owner, &scope.names)?;
    admin.catalog.store_inspection(&connector, admin.inspect(&connector).await?).await?;
    Ok(Json(with_tools(&admin.named(&scope.owner, &scope.names)?)))
}

/// Delete a connector with its callers' credentials
#[utoipa::path(delete, path = "/connectors/{connector}", responses((status = NO_CONTENT)))]
async fn delete_connector(scope: Scope, State(admin): State<Admin>) -> Result<StatusCode, Problem> {
    admin
        .catalog
        .delete_connector((&scope.owner, &scope.names.get("connector")?), scope.author)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

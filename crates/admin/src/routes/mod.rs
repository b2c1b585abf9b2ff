//! Every route, and the layers in front of them.

mod accounts;
mod billing;
mod cluster;
mod connectors;
mod credentials;
mod gateways;
mod keys;
mod plans;
mod playground;
mod plugins;
mod skills;
mod summary;
mod tokens;
mod tools;
mod usage;
mod webhooks;

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{Method, StatusCode};
use tollgate_catalog::{Owner, Record};
use tollgate_telemetry::metrics;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) use self::summary::Overview;
pub(crate) use self::tools::POLICY_TEST_SUFFIX;
use crate::description::{self, Preamble};
use crate::request::{Names, Page, Paging};
use crate::{Admin, Problem, access, audit, logins};

type Routes = OpenApiRouter<Admin>;

pub(crate) fn router(admin: &Admin) -> Router {
    Router::from(guarded())
        .route_layer(from_fn_with_state(admin.clone(), audit::record))
        .route_layer(from_fn_with_state(admin.clone(), access::authenticate))
        .merge(open())
        .method_not_allowed_fallback(wrong_method)
        .fallback(no_route)
        .layer(map_response(keep_private))
        .with_state(admin.clone())
}

/// What needs a token.
fn guarded() -> Routes {
    let capabilities = || connectors::routes().merge(plugins::routes());
    Routes::new()
        .merge(accounts::routes())
        .merge(billing::routes())
        .merge(usage::routes())
        .merge(summary::routes())
        .merge(gateways::routes())
        .merge(tools::routes())
        .merge(playground::routes())
        .merge(keys::routes())
        .merge(credentials::routes())
        .nest("/v1/accounts/{account}", capabilities())
        .merge(skills::routes())
        .merge(tokens::routes())
        .merge(plans::routes())
        .nest("/v1", capabilities())
        .merge(webhooks::routes())
        .merge(cluster::routes())
        .routes(routes!(audit::list_audit_entries))
        .routes(routes!(logins::create_login))
        .routes(routes!(logins::end_login))
        .routes(routes!(logins::get_identity))
}

/// What needs none. These hold nothing of any tenant.
fn open() -> Routes {
    Routes::new()
        .routes(routes!(get_description))
        .routes(routes!(get_metrics))
        .routes(routes!(logins::exchange_login))
}

/// Describe this API
#[utoipa::path(get, path = "/v1/openapi.json", security(()), responses((status = OK, body = Object)))]
async fn get_description() -> impl IntoResponse {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
        description::complete(
            Routes::with_openapi(Preamble::openapi()).merge(guarded()).merge(open()).get_openapi(),
        )
    });
    ([(CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}

/// Read this node's metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", security(()), responses((status = OK, body = String, content_type = "application/openmetrics-text")))]
async fn get_metrics() -> impl IntoResponse {
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render())
}

async fn no_route() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "there is no such path; /v1/openapi.json lists them")
}

async fn wrong_method(method: Method) -> Problem {
    Problem::new(
        StatusCode::METHOD_NOT_ALLOWED,
        format_args!("this path does not take {method}; see the Allow header"),
    )
}

async fn keep_private(response: Response) -> impl IntoResponse {
    ([(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], response)
}

impl Admin {
    /// The record that the path names, in the segment that is called after its kind.
    fn named<T: Record>(&self, owner: &Owner, names: &Names) -> Result<Arc<T>, Problem> {
        let name = names.find(T::KIND).unwrap_or_default();
        self.catalog
            .snapshot()
            .get(owner, name)
            .cloned()
            .ok_or_else(|| Problem::missing(T::KIND, name))
    }

    fn page_of<T: Record>(
        &self,
        owner: &Owner,
        paging: &Paging,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<Page<Arc<T>>, Problem> {
        let (snapshot, after) = (self.catalog.snapshot(), paging.after()?);
        let records =
            snapshot.list::<T>(owner, after.as_deref()).filter(|(_, record)| wanted(record));
        Ok(paging.take(records).map(Arc::clone))
    }
}

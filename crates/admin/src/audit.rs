//! The audit log. An entry is written before its change is tried, so no crash can hide a change.

use std::time::Duration;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tollgate_catalog::{Error, Shelf};
use tollgate_model::{AccountId, Timestamp};
use tollgate_store::{Change, Space};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::access::{Actor, Operator};
use crate::problem::Reply;
use crate::request::{Limit, Names, Page, Paging, Params};
use crate::routes::POLICY_TEST_SUFFIX;
use crate::{Admin, Problem};

const LOG: Space = Space::new("audit");
const KEPT_FOR: Duration = Duration::from_secs(400 * 86_400);
/// Each entry is stored under this, and again under its account.
const EVERYONE: &str = "*";
const PRUNED_AT_ONCE: usize = 1_000;

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct AuditEntry {
    id: Uuid,
    time: Timestamp,
    /// `operator`, or an account and the id of its token.
    actor: String,
    method: String,
    path: String,
    account: Option<AccountId>,
    /// Null while the request runs, and for good if its node stopped before it ended.
    status: Option<u16>,
    /// What was set, without secrets.
    detail: Option<Value>,
}

impl AuditEntry {
    /// Newer entries sort first.
    fn keys(&self) -> impl Iterator<Item = String> {
        let scopes = [Some(EVERYONE), self.account.as_ref().map(AccountId::as_str)];
        scopes.into_iter().flatten().map(|scope| key(scope, self.id.as_u128()))
    }

    fn puts(&self, log: &Shelf<Self>) -> Result<Vec<Change>, Error> {
        self.keys().map(|key| log.put(&key, self)).collect()
    }
}

fn key(scope: &str, id: u128) -> String {
    format!("{scope}/{:032x}", !id)
}

#[derive(Clone)]
pub(crate) struct Detail(Value);

/// A reply, and what the audit log says was set.
pub(crate) type Audited<T> = Result<(Extension<Detail>, Json<T>), Problem>;

pub(crate) fn audited<T>(detail: Value, reply: T) -> Audited<T> {
    Ok((Extension(Detail(detail)), Json(reply)))
}

/// A `201` reply, and what the audit log says was made.
pub(crate) type Created<T> = Result<(StatusCode, (Extension<Detail>, Json<T>)), Problem>;

pub(crate) fn created<T>(detail: Value, reply: T) -> Created<T> {
    Ok((StatusCode::CREATED, audited(detail, reply)?))
}

pub(crate) async fn record(
    State(admin): State<Admin>,
    actor: Actor,
    route: MatchedPath,
    names: Names,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    // A backup changes nothing, but it takes every secret out.
    let only_reads = request.method().is_safe() && route.as_str() != "/v1/backup";
    if only_reads || route.as_str().ends_with(POLICY_TEST_SUFFIX) {
        return Ok(next.run(request).await);
    }
    let turn = admin.turns.take(&actor)?;
    let mut entry = AuditEntry {
        id: Uuid::now_v7(),
        time: Timestamp::now(),
        actor: actor.to_string(),
        method: request.method().to_string(),
        path: request.uri().path().into(),
        account: names.get("account").ok(),
        status: None,
        detail: None,
    };
    // In a task of its own, so that a client that hangs up cannot stop a change half-way.
    let change = tokio::spawn(async move {
        let _turn = turn;
        let log = admin.catalog.shelf(LOG);
        log.commit(entry.puts(&log)?).await?;
        let mut response = next.run(request).await;
        entry.status = Some(response.status().as_u16());
        entry.detail = response.extensions_mut().remove().map(|Detail(detail)| detail);
        // A refused request changed nothing, and keeping it would let a tenant fill the disk.
        let changes = match response.status().is_client_error() {
            true => entry.keys().map(|key| log.delete(&key)).collect(),
            false => entry.puts(&log)?,
        };
        if let Err(error) = log.commit(changes).await {
            tracing::warn!(%error, entry = %entry.id, "an audit entry stays without its outcome");
        }
        Ok::<_, Problem>(response)
    });
    Ok(change.await?.into_response())
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct AccountFilter {
    /// Only this account's.
    pub(crate) account: Option<AccountId>,
    #[serde(default)]
    #[param(value_type = Option<usize>, minimum = 1, maximum = 1000)]
    limit: Limit,
    cursor: Option<String>,
}

impl AccountFilter {
    pub(crate) fn paging(&self) -> Paging {
        Paging { limit: self.limit, cursor: self.cursor.clone() }
    }
}

/// List the changes made through this API, newest first
#[utoipa::path(get, path = "/v1/audit", params(AccountFilter), responses((status = OK, body = Page<AuditEntry>)))]
pub(crate) async fn list_audit_entries(
    _: Operator,
    State(admin): State<Admin>,
    Params(filter): Params<AccountFilter>,
) -> Reply<Page<AuditEntry>> {
    let paging = filter.paging();
    let prefix = format!("{}/", filter.account.as_ref().map_or(EVERYONE, AccountId::as_str));
    let entries = admin
        .catalog
        .shelf(LOG)
        .scan(&prefix, paging.after()?.as_deref(), paging.limit.0 + 1)
        .await?;
    Ok(Json(paging.take(entries.into_iter().map(|entry| (entry.key, entry.value)))))
}

impl Admin {
    pub(crate) async fn prune_audit_log(&self) -> Result<(), Error> {
        let log = self.catalog.shelf::<AuditEntry>(LOG);
        // A version 7 UUID starts with 48 bits of milliseconds.
        let cutoff = u128::from(Timestamp::now().0).saturating_sub(KEPT_FOR.as_millis()) << 80;
        let old =
            log.scan(&format!("{EVERYONE}/"), Some(&key(EVERYONE, cutoff)), PRUNED_AT_ONCE).await?;
        if !old.is_empty() {
            log.commit(
                old.iter().flat_map(|old| old.value.keys()).map(|key| log.delete(&key)).collect(),
            )
            .await?;
        }
        Ok(())
    }
}

//! Accounts: their settings from the catalog, beside their money from the ledger.

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tollgate_catalog::{Account, AccountSettings};
use tollgate_ledger::Totals;
use tollgate_model::{AccountId, Timestamp};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Routes;
use crate::access::{Operator, Within};
use crate::audit::{Audited, audited};
use crate::problem::Reply;
use crate::request::{Edit, Limit, Names, Page, Paging, Params};
use crate::{Admin, Problem};

const REPLY_ONLY: &[&str] = &["name", "credited", "balance", "held", "spent"];

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_accounts)).routes(routes!(
        get_account,
        write_account,
        delete_account
    ))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Account)]
pub(super) struct AccountView {
    name: AccountId,
    #[serde(flatten)]
    settings: AccountSettings,
    #[serde(flatten)]
    totals: Totals,
    created_at: Timestamp,
}

impl AccountView {
    pub(super) fn new(account: &Account, totals: Totals) -> Self {
        Self {
            name: account.name.clone(),
            settings: account.settings,
            totals,
            created_at: account.created_at,
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Search {
    /// Only those with this in their name, in either letter case.
    search: Option<String>,
    #[serde(default)]
    #[param(value_type = Option<usize>, minimum = 1, maximum = 1000)]
    limit: Limit,
    cursor: Option<String>,
}

/// List accounts by name
#[utoipa::path(get, path = "/v1/accounts", params(Search), responses((status = OK, body = Page<AccountView>)))]
async fn list_accounts(
    _: Operator,
    State(admin): State<Admin>,
    Params(Search { search, limit, cursor }): Params<Search>,
) -> Reply<Page<AccountView>> {
    let (paging, search) =
        (Paging { limit, cursor }, search.unwrap_or_default().to_ascii_lowercase());
    let (snapshot, after) = (admin.catalog.snapshot(), paging.after()?);
    let named = snapshot.accounts(after.as_deref()).map(|account| (account.name.as_str(), account));
    let Page { items, next_cursor } =
        paging.take(named.filter(|(name, _)| name.to_ascii_lowercase().contains(&search)));
    let names: Vec<_> = items.iter().map(|account| account.name.clone()).collect();
    let totals = admin.ledger.totals_of(&names).await?;
    let items =
        items.into_iter().zip(totals).map(|(account, totals)| AccountView::new(account, totals));
    Ok(Json(Page { items: items.collect(), next_cursor }))
}

/// Read an account and its balance
#[utoipa::path(get, path = "/v1/accounts/{account}", responses((status = OK, body = AccountView)))]
async fn get_account(within: Within, State(admin): State<Admin>) -> Reply<AccountView> {
    Ok(Json(AccountView::new(&within.account, admin.ledger.totals(within.name()).await?)))
}

/// Create or change an account
#[utoipa::path(method(put, patch), path = "/v1/accounts/{account}", request_body = AccountSettings, responses((status = OK, body = AccountView)))]
async fn write_account(
    _: Operator,
    State(admin): State<Admin>,
    names: Names,
    edit: Edit,
) -> Audited<AccountView> {
    let account =
        admin.catalog.write_account(&names.get("account")?, &edit.without(REPLY_ONLY)).await?;
    let totals = admin.ledger.totals(&account.name).await?;
    audited(json!(account.settings), AccountView::new(&account, totals))
}

/// Delete an account with its money, records, secrets and workspaces
#[utoipa::path(delete, path = "/v1/accounts/{account}", responses((status = NO_CONTENT)))]
async fn delete_account(
    _: Operator,
    State(admin): State<Admin>,
    names: Names,
) -> Result<StatusCode, Problem> {
    let account = admin.catalog.close_account(&names.get("account")?).await?;
    admin.finish_deletion(&account).await?;
    Ok(StatusCode::NO_CONTENT)
}

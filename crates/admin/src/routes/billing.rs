//! Money in and out, and the records of it.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::json;
use tollgate_ledger::{Audit, CallRecord, Cursor, FeedItem};
use tollgate_model::{CallId, Credits};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use super::accounts::AccountView;
use crate::access::{Operator, Within};
use crate::audit::{Audited, audited};
use crate::problem::Reply;
use crate::request::{Body, Once, Page, Paging, Params};
use crate::{Admin, Problem};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(add_credits))
        .routes(routes!(refund_call))
        .routes(routes!(list_calls))
        .routes(routes!(get_call))
        .routes(routes!(read_feed))
        .routes(routes!(verify_ledger))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TopUp {
    amount: Credits,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Refund {
    call_id: CallId,
    /// All that has not been refunded yet, when omitted.
    amount: Option<Credits>,
}

fn positive(amount: Credits) -> Result<Credits, Problem> {
    if amount == Credits::ZERO {
        Err(Problem::invalid("amount", "must be 1 or more"))
    } else {
        Ok(amount)
    }
}

/// Add credits to an account
#[utoipa::path(post, path = "/v1/accounts/{account}/credits", params(("Idempotency-Key" = Option<String>, Header, nullable = false)), request_body = TopUp, responses((status = OK, body = AccountView)))]
async fn add_credits(
    _: Operator,
    within: Within,
    State(admin): State<Admin>,
    Once(key): Once,
    Body(TopUp { amount }): Body<TopUp>,
) -> Audited<AccountView> {
    let totals = admin.ledger.credit(within.name(), positive(amount)?, key.as_ref()).await?;
    audited(
        json!({"amount": amount, "idempotency_key": key}),
        AccountView::new(&within.account, totals),
    )
}

/// Give back some or all of what a call cost
#[utoipa::path(post, path = "/v1/accounts/{account}/refunds", params(("Idempotency-Key" = Option<String>, Header, nullable = false)), request_body = Refund, responses((status = OK, body = AccountView)))]
async fn refund_call(
    _: Operator,
    within: Within,
    State(admin): State<Admin>,
    Once(key): Once,
    Body(Refund { call_id, amount }): Body<Refund>,
) -> Audited<AccountView> {
    let totals = admin
        .ledger
        .refund(within.name(), call_id, amount.map(positive).transpose()?, key.as_ref())
        .await?;
    audited(
        json!({"call_id": call_id, "amount": amount, "idempotency_key": key}),
        AccountView::new(&within.account, totals),
    )
}

fn position(paging: &Paging) -> Result<Option<Cursor>, Problem> {
    paging.cursor().map(str::parse).transpose().map_err(|_| Paging::bad_cursor())
}

fn page<T>(page: tollgate_ledger::Page<T>) -> Json<Page<T>> {
    Json(Page { items: page.items, next_cursor: page.next_cursor.map(|cursor| cursor.to_string()) })
}

/// List the calls that have ended, newest first
#[utoipa::path(get, path = "/v1/accounts/{account}/calls", params(Paging), responses((status = OK, body = Page<CallRecord>)))]
async fn list_calls(
    within: Within,
    State(admin): State<Admin>,
    Params(paging): Params<Paging>,
) -> Reply<Page<CallRecord>> {
    Ok(page(admin.ledger.calls(within.name(), position(&paging)?, paging.limit.0).await?))
}

/// Read a call's record
#[utoipa::path(get, path = "/v1/accounts/{account}/calls/{call}", responses((status = OK, body = CallRecord)))]
async fn get_call(within: Within, State(admin): State<Admin>) -> Reply<CallRecord> {
    let id = within.names.get("call")?;
    admin
        .ledger
        .call(within.name(), id)
        .await?
        .map(Json)
        .ok_or_else(|| Problem::missing("call", id))
}

/// Follow settled calls, refunds and credits, oldest first
///
/// `next_cursor` is never null: keep it, and ask again later for what has come since.
#[utoipa::path(get, path = "/v1/accounts/{account}/feed", params(Paging), responses((status = OK, body = Page<FeedItem>)))]
async fn read_feed(
    within: Within,
    State(admin): State<Admin>,
    Params(paging): Params<Paging>,
) -> Reply<Page<FeedItem>> {
    Ok(page(admin.ledger.feed(within.name(), position(&paging)?, paging.limit.0).await?))
}

/// Recompute an account's balance from its records
#[utoipa::path(get, path = "/v1/accounts/{account}/verify", responses((status = OK, body = Audit)))]
async fn verify_ledger(_: Operator, within: Within, State(admin): State<Admin>) -> Reply<Audit> {
    Ok(Json(admin.ledger.verify(within.name()).await?))
}

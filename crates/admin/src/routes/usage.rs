//! Usage by day, gateway, caller and tool, as JSON or CSV.

use std::borrow::Cow;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use http::header::{ACCEPT, CONTENT_DISPOSITION, CONTENT_TYPE};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Deserialize;
use tollgate_ledger::UsageRow;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use crate::access::Within;
use crate::request::{Limit, Page, Paging, Params};
use crate::{Admin, Problem};

const COLUMNS: [&str; 8] =
    ["day", "gateway", "caller", "tool", "calls", "errors", "cost", "refunded"];

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_usage))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Span {
    /// The first day, in UTC. A time stands for its day.
    from: Option<String>,
    /// The last day, which is included.
    to: Option<String>,
    /// For JSON, where it is 1,000 by default. CSV has every row.
    #[param(value_type = Option<usize>, minimum = 1, maximum = 1000)]
    limit: Option<Limit>,
    cursor: Option<String>,
}

fn day(field: &str, text: Option<&str>) -> Result<Option<Date>, Problem> {
    let parse = |text: &str| {
        // An offset's `+` arrives as a space when the client does not escape it.
        let time = text.replace(' ', "+").parse::<jiff::Timestamp>();
        time.map(|time| TimeZone::UTC.to_datetime(time).date()).or_else(|_| text.parse())
    };
    let day = text.filter(|text| !text.is_empty()).map(parse).transpose();
    day.map_err(|_| {
        Problem::invalid(field, "must be a date such as 2027-01-31, or an RFC 3339 time")
    })
}

/// Read an account's usage, with a row for each day, gateway, caller and tool
#[utoipa::path(get, path = "/v1/accounts/{account}/usage", params(Span), responses((status = OK, content((Page<UsageRow> = "application/json"), (String = "text/csv")))))]
async fn get_usage(
    within: Within,
    State(admin): State<Admin>,
    headers: HeaderMap,
    Params(span): Params<Span>,
) -> Result<Response, Problem> {
    let (from, to) = (day("from", span.from.as_deref())?, day("to", span.to.as_deref())?);
    if from.zip(to).is_some_and(|(from, to)| from > to) {
        return Err(Problem::invalid("to", "must not be before `from`"));
    }
    let rows = admin.ledger.usage(within.name(), from, to).await?;
    if headers.get_all(ACCEPT).iter().any(|accept| {
        accept.to_str().is_ok_and(|accept| accept.to_ascii_lowercase().contains("text/csv"))
    }) {
        let file = format!(r#"attachment; filename="{}-usage.csv""#, within.name());
        return Ok((
            [(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, &file)],
            csv(&rows),
        )
            .into_response());
    }
    let paging = Paging { limit: span.limit.unwrap_or(Limit::MAX), cursor: span.cursor };
    let page = paging.select(rows, |row| {
        format!("{}\0{}\0{}\0{}", row.day, row.gateway, row.caller, row.tool)
    })?;
    Ok(Json(page).into_response())
}

fn csv(rows: &[UsageRow]) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS).expect("it writes to memory");
    for row in rows {
        let [gateway, caller, tool] =
            [row.gateway.as_str(), row.caller.as_str(), &row.tool].map(inert);
        let record =
            (row.day, gateway, caller, tool, row.calls, row.errors, row.cost, row.refunded);
        writer.serialize(record).expect("it writes to memory");
    }
    writer.into_inner().expect("it writes to memory")
}

/// A spreadsheet runs a cell that starts like a formula, and some start a new cell at a semicolon.
/// An apostrophe keeps each as text.
fn inert(text: &str) -> Cow<'_, str> {
    let is_formula =
        |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    if !text.split(';').any(is_formula) {
        return text.into();
    }
    let parts =
        text.split(';').map(|part| if is_formula(part) { format!("'{part}") } else { part.into() });
    parts.collect::<Vec<_>>().join(";").into()
}

//! Passes unbilled requests on to a gateway's MCP upstreams.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Map, Value};
use tollgate_catalog::Connector;
use tollgate_connector::Offers;
use tollgate_dispatch::{Cause, Line, Relay, RelayRequest};
use tollgate_tool::{Client, MAX_REPLY_BYTES, Reply};

use crate::exchange::Exchange;
use crate::wire::error::Error;
use crate::wire::params::Common;

/// How long one upstream may keep the others' lists waiting.
const LIST_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_LIST_PAGES: usize = 100;

pub(super) fn offering(exchange: &Exchange, offers: fn(&Offers) -> bool) -> Vec<&Arc<Connector>> {
    exchange
        .visit
        .identity
        .gateway
        .connectors()
        .filter(|connector| offers(&connector.inspection.offers))
        .filter(|connector| exchange.visit.identity.may_use(&connector.name))
        .collect()
}

/// The client's own request, with its progress, questions and cancellation.
pub(super) async fn forward(
    exchange: &Arc<Exchange>,
    connector: &Connector,
    method: &str,
    params: Map<String, Value>,
    mut common: Common,
) -> Result<Reply, Error> {
    let sent =
        send(exchange, connector, method, params, exchange.client(&mut common), exchange.line());
    exchange.attend(sent, false).await
}

/// Every page of a list from each connector. One that is down or slow adds what it has given.
pub(super) async fn gather(
    exchange: &Exchange,
    connectors: &[&Arc<Connector>],
    method: &str,
    field: &str,
) -> Vec<Vec<Value>> {
    join_all(connectors.iter().map(|connector| async move {
        let mut items = Vec::new();
        let listed = tokio::time::timeout(LIST_TIMEOUT, list_into(&mut items, exchange, connector, method, field)).await;
        if !matches!(listed, Ok(Some(()))) {
            tracing::info!(connector = %connector.name, method, "an upstream did not give its whole list");
        }
        items.retain(Value::is_object);
        items
    }))
    .await
}

async fn list_into(
    items: &mut Vec<Value>,
    exchange: &Exchange,
    connector: &Connector,
    method: &str,
    field: &str,
) -> Option<()> {
    let (mut params, mut room) = (Map::new(), MAX_REPLY_BYTES);
    let mut values = tollgate_tool::MAX_VALUES;
    for _ in 0..MAX_LIST_PAGES {
        let reply = send(
            exchange,
            connector,
            method,
            params,
            exchange.client(&mut Common::default()),
            Line::default(),
        )
        .await
        .ok()?;
        room = room.checked_sub(reply.members.len())?;
        values = values.checked_sub(tollgate_tool::count_values(&reply.members))?;
        let mut page = reply.to_value().ok()?;
        items.append(page[field].as_array_mut()?);
        match page["nextCursor"].take() {
            Value::String(cursor) if !cursor.is_empty() => {
                params = Map::from_iter([("cursor".into(), cursor.into())])
            }
            _ => return Some(()),
        }
    }
    None
}

async fn send(
    exchange: &Exchange,
    connector: &Connector,
    method: &str,
    params: Map<String, Value>,
    client: Client,
    line: Line,
) -> Result<Reply, Error> {
    let relay = Relay {
        origin: exchange.visit.identity.origin.clone(),
        connector: connector.into(),
        request: RelayRequest::Method { method: method.into(), params },
        client,
        trace: exchange.trace,
    };
    exchange
        .visit
        .shared
        .executor
        .relay(relay, line)
        .await
        .0
        .map_err(|error| Error::Unbilled(error.cause))
}

pub(super) fn unreadable(error: serde_json::Error) -> Error {
    Error::Unbilled(Cause::broke(
        "upstream_error",
        format!("The upstream's result cannot be read: {error}"),
    ))
}

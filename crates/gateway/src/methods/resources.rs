//! Resources. An upstream's keep their URIs, because its tools' results link to them.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use tollgate_catalog::Connector;
use tollgate_tool::{Reply, ReplyKind};

use super::{cacheable, refuse_cursor, relay};
use crate::call::rate;
use crate::exchange::Exchange;
use crate::files::resources as uploads;
use crate::wire::answer::{Outcome, Success};
use crate::wire::error::Error;
use crate::wire::params::Common;

const RESOURCES: (&str, &str) = ("resources/list", "resources");
const TEMPLATES: (&str, &str) = ("resources/templates/list", "resourceTemplates");

pub(super) async fn list(exchange: &Exchange, params: &Common) -> Outcome {
    list_all(exchange, params, RESOURCES).await
}

pub(super) async fn list_templates(exchange: &Exchange, params: &Common) -> Outcome {
    list_all(exchange, params, TEMPLATES).await
}

async fn list_all(exchange: &Exchange, params: &Common, (method, field): (&str, &str)) -> Outcome {
    rate::side_request(&exchange.visit).await?;
    refuse_cursor(params)?;
    let mut items = relay::gather(
        exchange,
        &relay::offering(exchange, |offers| offers.resources),
        method,
        field,
    )
    .await
    .concat();
    if (method, field) == RESOURCES {
        items.splice(..0, uploads::list(&exchange.visit).await?);
    }
    Ok(Success::of(&cacheable(&exchange.visit, json!({field: items}))))
}

pub(super) async fn read(exchange: &Arc<Exchange>, params: Common) -> Outcome {
    rate::side_request(&exchange.visit).await?;
    let uri = uri(&params)?;
    if uri.starts_with(uploads::PREFIX) {
        let result = uploads::read(&exchange.visit, &uri).await?;
        return Ok(Success::of(&cacheable(&exchange.visit, result)));
    }
    let connector = owner(exchange, &uri).await?;
    let reply = relay::forward(
        exchange,
        connector,
        "resources/read",
        Map::from_iter([("uri".into(), uri.into())]),
        params,
    )
    .await?;
    if reply.kind == ReplyKind::InputRequired || !exchange.visit.revision.is_stateless() {
        return Ok(reply.into());
    }
    let result = Reply { members: reply.members, ..Reply::default() }
        .to_value()
        .map_err(relay::unreadable)?;
    Ok(Reply { meta: reply.meta, ..Reply::object(&cacheable(&exchange.visit, result)) }.into())
}

pub(super) fn uri(params: &Common) -> Result<String, Error> {
    params
        .uri
        .clone()
        .ok_or_else(|| Error::InvalidParams("params.uri must be the URI of a resource".into()))
}

/// The connector that `uri`, or a template, belongs to. No other upstream gets to see it.
pub(super) async fn owner<'a>(
    exchange: &'a Exchange,
    uri: &str,
) -> Result<&'a Arc<Connector>, Error> {
    Directory::gather(exchange).await.owner(uri).ok_or_else(|| Error::UnknownResource(uri.into()))
}

/// The connectors that have resources and, if there are several, the URIs and templates of each.
pub(super) struct Directory<'a>(Vec<(&'a Arc<Connector>, Vec<String>)>);

impl<'a> Directory<'a> {
    pub async fn gather(exchange: &'a Exchange) -> Self {
        let connectors = relay::offering(exchange, |offers| offers.resources);
        if let [only] = connectors[..] {
            return Self(vec![(only, Vec::new())]);
        }
        let gather = |(method, field)| relay::gather(exchange, &connectors, method, field);
        let (resources, templates) = tokio::join!(gather(RESOURCES), gather(TEMPLATES));
        let uri =
            |item: &Value| Some(item["uri"].as_str().or(item["uriTemplate"].as_str())?.into());
        let uris = resources.iter().zip(&templates).map(|(resources, templates)| {
            resources.iter().chain(templates).filter_map(uri).collect()
        });
        Self(connectors.iter().copied().zip(uris).collect())
    }

    /// The first that lists `uri`, else the one whose list has the most in common with it.
    pub fn owner(&self, uri: &str) -> Option<&'a Arc<Connector>> {
        if let [(only, _)] = self.0[..] {
            return Some(only);
        }
        let likeness = |listed: &String| match listed == uri {
            true => usize::MAX,
            false => listed.bytes().zip(uri.bytes()).take_while(|(a, b)| a == b).count(),
        };
        let scored =
            self.0.iter().rev().filter_map(|(connector, uris)| {
                Some((uris.iter().map(likeness).max()?, *connector))
            });
        let (shared, connector) = scored.max_by_key(|(shared, _)| *shared)?;
        (shared > uri.find(':').unwrap_or(uri.len())).then_some(connector)
    }
}

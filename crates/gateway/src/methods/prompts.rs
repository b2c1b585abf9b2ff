//! Prompts, named with their connector's prefix as tools are, and completions of their arguments.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use tollgate_catalog::Connector;

use super::{cacheable, refuse_cursor, relay, resources};
use crate::call::rate;
use crate::exchange::Exchange;
use crate::wire::answer::{Outcome, Success};
use crate::wire::error::Error;
use crate::wire::params::Common;

fn prefix(connector: &Connector) -> String {
    match connector.definition.prefix().unwrap_or(connector.name.as_str()) {
        "" => String::new(),
        prefix => format!("{}_", prefix.replace('-', "_")),
    }
}

pub(super) async fn list(exchange: &Exchange, params: &Common) -> Outcome {
    rate::side_request(&exchange.visit).await?;
    refuse_cursor(params)?;
    let connectors = relay::offering(exchange, |offers| offers.prompts);
    let mut all = Vec::new();
    for (connector, prompts) in
        connectors.iter().zip(relay::gather(exchange, &connectors, "prompts/list", "prompts").await)
    {
        all.extend(prompts.into_iter().filter_map(|mut prompt| {
            prompt["name"] = format!("{}{}", prefix(connector), prompt["name"].as_str()?).into();
            Some(prompt)
        }));
    }
    Ok(Success::of(&cacheable(&exchange.visit, json!({"prompts": all}))))
}

pub(super) async fn get(exchange: &Arc<Exchange>, mut params: Common) -> Outcome {
    rate::side_request(&exchange.visit).await?;
    let (connector, name) = owner(exchange, params.name.as_deref().unwrap_or_default()).await?;
    let mut upstream = Map::from_iter([("name".into(), name.into())]);
    if let Some(arguments) = params.arguments.take() {
        let arguments = serde_json::from_str(arguments.get())
            .map_err(|error| Error::InvalidParams(error.to_string()))?;
        upstream.insert("arguments".into(), arguments);
    }
    relay::forward(exchange, connector, "prompts/get", upstream, params).await.map(Success::from)
}

pub(super) async fn complete(
    exchange: &Arc<Exchange>,
    mut params: Map<String, Value>,
    common: Common,
) -> Outcome {
    rate::side_request(&exchange.visit).await?;
    params.shift_remove("_meta");
    let reference = params.entry("ref").or_insert(Value::Null);
    let connector = match (reference["name"].as_str(), reference["uri"].as_str()) {
        (Some(name), _) => {
            let (connector, name) = owner(exchange, name).await?;
            reference["name"] = name.into();
            connector
        }
        (None, Some(uri)) => resources::owner(exchange, uri).await?,
        (None, None) => {
            return Err(Error::InvalidParams("params.ref must name a prompt or a resource".into()));
        }
    };
    if !connector.inspection.offers.completions {
        return Ok(Success::of(&json!({"completion": {"values": []}})));
    }
    relay::forward(exchange, connector, "completion/complete", params, common)
        .await
        .map(Success::from)
}

/// The connector that a prompt belongs to, and its own name for it.
async fn owner<'a>(
    exchange: &'a Exchange,
    name: &str,
) -> Result<(&'a Arc<Connector>, String), Error> {
    let own_name = |connector: &Connector| name.strip_prefix(&prefix(connector)).map(str::to_owned);
    let mut connectors = relay::offering(exchange, |offers| offers.prompts);
    connectors.retain(|connector| own_name(connector).is_some());
    if connectors.len() > 1 {
        let lists = relay::gather(exchange, &connectors, "prompts/list", "prompts").await;
        let lists_it = |(connector, prompts): &(&Arc<Connector>, Vec<Value>)| {
            prompts.iter().any(|prompt| prompt["name"].as_str() == own_name(connector).as_deref())
        };
        connectors = connectors
            .into_iter()
            .zip(lists)
            .filter(lists_it)
            .map(|(connector, _)| connector)
            .collect();
    }
    let found = connectors.first().and_then(|connector| Some((*connector, own_name(connector)?)));
    found.ok_or_else(|| Error::InvalidParams(format!("Unknown prompt: {name:.200}")))
}

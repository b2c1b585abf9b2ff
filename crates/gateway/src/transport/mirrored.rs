//! Under 2026-07-28 a request repeats parts of its body in headers, for proxies to route on. They
//! must agree, or a proxy's rule could be passed with one tool's name and spent on another.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use serde_json::Value;

use crate::wire::error::Error;
use crate::wire::params::Common;
use crate::wire::revision::Revision;

/// Checks what every request says of itself.
pub(crate) fn check_request(
    revision: Revision,
    headers: &HeaderMap,
    method: &str,
    params: &Common,
) -> Result<(), Error> {
    let meta = params.meta.as_ref();
    let named = meta.and_then(|meta| meta.protocol_version.as_deref());
    if let Some(named) = named.filter(|named| *named != revision.name()) {
        let header =
            if headers.contains_key("mcp-protocol-version") { "" } else { "absent, which means " };
        return Err(Error::HeaderMismatch(format!(
            "the MCP-Protocol-Version header is {header}'{}', but _meta names '{named}'",
            revision.name()
        )));
    }
    if !revision.is_stateless() {
        return Ok(());
    }
    if named.is_none() || meta.is_none_or(|meta| meta.capabilities.is_none()) {
        return Err(Error::IncompleteMeta);
    }
    expect(headers, "Mcp-Method", Some(&method.into()))?;
    let name = match method {
        "tools/call" | "prompts/get" => params.name.as_deref(),
        "resources/read" => params.uri.as_deref(),
        _ => None,
    };
    name.map_or(Ok(()), |name| expect(headers, "Mcp-Name", Some(&name.into())))
}

/// Checks the arguments that `schema` marks with `x-mcp-header`.
pub(crate) fn check_arguments(
    headers: &HeaderMap,
    schema: &Value,
    arguments: &Value,
) -> Result<(), Error> {
    for (name, property) in
        schema.get("properties").and_then(Value::as_object).into_iter().flatten()
    {
        let argument = &arguments[name];
        if let Some(header) = property.get("x-mcp-header").and_then(Value::as_str) {
            expect(
                headers,
                &format!("Mcp-Param-{header}"),
                Some(argument).filter(|argument| !argument.is_null()),
            )?;
        }
        check_arguments(headers, property, argument)?;
    }
    Ok(())
}

fn expect(headers: &HeaderMap, name: &str, in_body: Option<&Value>) -> Result<(), Error> {
    let mut values = headers.get_all(name).iter();
    let problem = match (values.next().map(|value| value.to_str().ok().and_then(decode)), in_body) {
        _ if values.next().is_some() => "is sent twice".into(),
        (None, None) => return Ok(()),
        (Some(Some(sent)), Some(value)) if agrees(&sent, value) => return Ok(()),
        (Some(Some(sent)), _) => format!(
            "is '{sent}', but the body has {:.200}",
            in_body.unwrap_or(&Value::Null).to_string()
        ),
        (Some(None), _) => "is neither plain ASCII nor valid =?base64?…?=".into(),
        (None, Some(_)) => "is missing".into(),
    };
    Err(Error::HeaderMismatch(format!("the {name} header {problem}")))
}

fn decode(value: &str) -> Option<Cow<'_, str>> {
    match value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => {
            String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned)
        }
        None => Some(value.into()),
    }
}

fn agrees(sent: &str, value: &Value) -> bool {
    match value {
        Value::String(text) => sent == text,
        Value::Bool(flag) => sent.parse() == Ok(*flag),
        Value::Number(number) => sent.parse().ok() == number.as_f64(),
        _ => false,
    }
}

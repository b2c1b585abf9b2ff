//! Which names a caller sees, and which tool a name means, in each presentation mode.

use std::fmt::Display;

use serde::Deserialize;
use serde_json::value::RawValue;
use tollgate_catalog::{Entry, Presentation};
use tollgate_tool::Arguments;

use super::meta_tools::{self, Lookup, MetaTool};
use crate::identity::Identity;
use crate::wire::error::Error;

const DEFAULT_MATCHES: usize = 5;

pub(super) enum Choice<'a> {
    Tool {
        entry: &'a Entry,
        arguments: Option<Box<RawValue>>,
        /// Called by its own name, and not through a meta-tool.
        is_direct: bool,
    },
    /// A question about the tools, which the gateway answers itself.
    Meta(Lookup<'a>),
}

impl<'a> Choice<'a> {
    pub fn entry(&self) -> Option<&'a Entry> {
        match self {
            Self::Tool { entry, .. } => Some(entry),
            Self::Meta(_) => None,
        }
    }
}

/// Appends the `tools/list` entries that this caller sees, each followed by a comma.
pub(crate) fn write_listing(identity: &Identity, out: &mut Vec<u8>) {
    let settings = &identity.gateway.settings;
    if settings.presentation == Presentation::Direct {
        for entry in
            identity.gateway.toolbox().entries().iter().filter(|entry| identity.may_see(entry))
        {
            entry.write_listing(identity.facts(), out);
            out.push(b',');
        }
    }
    for tool in meta_tools::of(settings.presentation) {
        tool.write_listing(settings.autonomy.is_some(), out);
        out.push(b',');
    }
}

/// The arguments of all four meta-tools. Each one's schema says which it takes.
#[derive(Deserialize)]
struct MetaArguments {
    name: Option<String>,
    arguments: Option<Box<RawValue>>,
    query: Option<String>,
    request: Option<String>,
    limit: Option<f64>,
}

pub(super) fn choose<'a>(
    identity: &'a Identity,
    name: Option<&str>,
    arguments: Option<Box<RawValue>>,
) -> Result<Choice<'a>, Error> {
    let name =
        name.ok_or_else(|| Error::InvalidParams("params.name must be the name of a tool".into()))?;
    let presentation = identity.gateway.settings.presentation;
    if presentation == Presentation::Direct {
        return Ok(Choice::Tool { entry: underlying(identity, name)?, arguments, is_direct: true });
    }
    let tool = meta_tools::of(presentation)
        .iter()
        .find(|tool| tool.name == name)
        .ok_or_else(|| Error::InvalidTool(name.into()))?;
    let given = read_meta_arguments(tool, arguments)?;
    let limit = given.limit.map_or(DEFAULT_MATCHES, |limit| limit as usize);
    let inner = |name: &str| match tollgate_catalog::META_TOOLS.contains(&name) {
        true => Err(Error::WrongType(format!(
            "{name} is a meta-tool, and cannot be used through {}",
            tool.name
        ))),
        false => underlying(identity, name),
    };
    Ok(match (tool.name, given.name, given.query.or(given.request)) {
        (meta_tools::GET_TOOL_SCHEMA, Some(name), _) => Choice::Meta(Lookup::Schema(inner(&name)?)),
        (meta_tools::EXECUTE_TOOL | meta_tools::UNIFIED_TOOL, Some(name), _) => {
            Choice::Tool { entry: inner(&name)?, arguments: given.arguments, is_direct: false }
        }
        (_, _, Some(query)) => Choice::Meta(Lookup::Search { tool: tool.name, query, limit }),
        _ => {
            return Err(invalid_arguments(
                name,
                "give name and arguments to run a tool, or request to find one",
            ));
        }
    })
}

fn read_meta_arguments(
    tool: &MetaTool,
    arguments: Option<Box<RawValue>>,
) -> Result<MetaArguments, Error> {
    let arguments = parse_arguments(tool.name, arguments)?;
    tool.schema.validate(&arguments).map_err(|error| invalid_arguments(tool.name, error))?;
    serde_json::from_str(arguments.text().get())
        .map_err(|error| invalid_arguments(tool.name, error))
}

/// An unknown, unexposed or withheld tool all get the same answer.
fn underlying<'a>(identity: &'a Identity, name: &str) -> Result<&'a Entry, Error> {
    let entry = identity.gateway.toolbox().get(name).filter(|entry| identity.may_see(entry));
    entry.map(|entry| &**entry).ok_or_else(|| Error::InvalidTool(name.into()))
}

pub(super) fn parse_arguments(tool: &str, text: Option<Box<RawValue>>) -> Result<Arguments, Error> {
    text.map_or_else(|| Ok(Arguments::default()), Arguments::parse)
        .map_err(|error| invalid_arguments(tool, error))
}

pub(super) fn invalid_arguments(tool: &str, why: impl Display) -> Error {
    Error::InvalidParams(format!("Invalid arguments for {tool}: {why}"))
}

//! A component's exports as tools.

mod docs;
mod schema;
mod shape;
mod signature;
mod value;

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde_json::{Map, json};
use tollgate_tool::{Tool, ToolSpec};
use wasmtime::component::types::{ComponentFunc, ComponentItem};
use wasmtime::component::{Component, ComponentExportIndex};

use crate::{Grants, PluginError};
pub(crate) use docs::Docs;
use shape::Shaper;
pub(crate) use signature::Signature;

const MAX_TOOLS: usize = 1000;

/// An export that is not a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Skipped {
    pub export: String,
    pub reason: String,
}

/// An exported function that is a tool.
pub(crate) struct Export {
    pub(crate) tool: Tool,
    pub(crate) index: ComponentExportIndex,
    pub(crate) signature: Signature,
}

struct Function {
    /// The full name of the interface that it is in.
    interface: Option<String>,
    name: String,
    ty: ComponentFunc,
    index: ComponentExportIndex,
}

impl Function {
    /// `math` for a function in `acme:tools/math@1.0.0`, and empty for one in no interface.
    fn owner(&self) -> &str {
        let full = self.interface.as_deref().unwrap_or_default();
        let unversioned = full.split_once('@').map_or(full, |(name, _)| name);
        unversioned.rsplit_once('/').map_or(unversioned, |(_, name)| name)
    }

    /// Why it is no tool, whatever its types.
    fn exclusion(&self) -> Option<&'static str> {
        if self.name.starts_with('[') {
            Some("it belongs to a resource, which cannot outlive a call")
        } else if (self.interface.as_deref(), &*self.name) == (Some("exports"), "init") {
            Some("it is componentize-py's own build step")
        } else {
            None
        }
    }
}

/// The tools in the order of their exports, and what was left out.
pub(crate) fn read(
    component: &Component,
    docs: &Docs,
    grants: &Grants,
) -> Result<(Vec<Export>, Vec<Skipped>), PluginError> {
    let mut skipped = Vec::new();
    let mut usable = Vec::new();
    let mut shaper = Shaper::new(docs.of_types(component));
    for function in functions(component, &mut skipped) {
        let signature = match function.exclusion() {
            Some(reason) => Err(reason.to_owned()),
            None if usable.len() == MAX_TOOLS => {
                Err(format!("a plugin has at most {MAX_TOOLS} tools"))
            }
            None => Signature::new(&function.ty, &mut shaper),
        };
        match signature {
            Ok(signature) => usable.push((function, signature)),
            Err(reason) => {
                skipped.push(skip(function.interface.as_deref(), &function.name, reason));
            }
        }
    }
    if usable.is_empty() {
        let reasons = skipped.iter().take(10).map(|s| format!("; {}: {}", s.export, s.reason));
        return Err(PluginError::NoTools(reasons.collect()));
    }
    let names = tool_names(&usable.iter().map(|(function, _)| function).collect::<Vec<_>>());
    let exports = usable.into_iter().zip(names).map(|((function, signature), name)| {
        let description = docs.of_function(function.owner(), &function.name);
        let tool = describe(name, description, &signature, grants);
        Export { tool, index: function.index, signature }
    });
    Ok((exports.collect(), skipped))
}

fn functions(component: &Component, skipped: &mut Vec<Skipped>) -> Vec<Function> {
    let engine = component.engine();
    let mut functions = Vec::new();
    let mut add = |interface: Option<&str>, name: &str, item: ComponentItem| match item {
        ComponentItem::ComponentFunc(ty) => {
            let parent = interface.and_then(|name| component.get_export_index(None, name));
            functions.extend(component.get_export_index(parent.as_ref(), name).map(|index| {
                Function { interface: interface.map(Into::into), name: name.into(), ty, index }
            }));
        }
        ComponentItem::Type(_) | ComponentItem::Resource(_) => {}
        _ => skipped.push(skip(interface, name, "it is not a function".into())),
    };
    for (name, export) in component.component_type().exports(engine) {
        match export.ty {
            ComponentItem::ComponentInstance(interface) => {
                interface.exports(engine).for_each(|(inner, item)| add(Some(name), inner, item.ty));
            }
            other => add(None, name, other),
        }
    }
    functions
}

fn skip(interface: Option<&str>, name: &str, reason: String) -> Skipped {
    let export = interface.map_or_else(|| name.into(), |interface| format!("{interface}#{name}"));
    Skipped { export, reason }
}

/// A function's own name, with its interface's in front where two share one.
fn tool_names(functions: &[&Function]) -> Vec<String> {
    let mut uses = HashMap::<&str, usize>::new();
    for function in functions {
        *uses.entry(&function.name).or_default() += 1;
    }
    let mut taken = HashSet::new();
    let name = |function: &&Function| {
        let base = match function.owner() {
            owner if !owner.is_empty() && uses[&*function.name] > 1 => {
                format!("{owner}-{}", function.name)
            }
            _ => function.name.clone(),
        };
        let mut name = base.clone();
        let mut number = 1;
        while !taken.insert(name.clone()) {
            number += 1;
            name = format!("{base}-{number}");
        }
        name
    };
    functions.iter().map(name).collect()
}

fn describe(name: String, docs: Option<&str>, signature: &Signature, grants: &Grants) -> Tool {
    let mut rest = Map::new();
    rest.extend(signature.output_schema().map(|schema| ("outputSchema".to_owned(), schema)));
    rest.insert(
        "annotations".into(),
        json!({"readOnlyHint": grants.read_only(), "openWorldHint": grants.network()}),
    );
    let input_schema = signature.input_schema();
    Tool {
        read_only: grants.read_only(),
        needs_workspace: !grants.folders.is_empty(),
        ..Tool::new(ToolSpec { name, description: docs.map(Into::into), input_schema, rest })
    }
}

//! Doc comments, from a component's `package-docs` section and from `world.wit`, which wins.
//!
//! Types always come from the component itself, so a stale `world.wit` can only mis-describe them.

use std::collections::HashMap;

use serde_json::Value;
use wasmparser::{Parser, Payload};
use wasmtime::component::Component;
use wasmtime::component::types::{ComponentItem, Type};
use wit_parser::{
    Function, PackageMetadata, TypeDefKind, UnresolvedPackage, UnresolvedPackageGroup, WorldItem,
    WorldKey,
};

use crate::PluginError;

/// A longer comment is cut here.
const MAX_DOC_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(crate) struct Docs {
    /// By interface (empty in a world) and name.
    functions: HashMap<(String, String), String>,
    types: HashMap<String, TypeDocs>,
}

#[derive(Default)]
pub(super) struct TypeDocs {
    pub(super) own: Option<String>,
    /// Of its fields, cases or flags.
    pub(super) members: HashMap<String, String>,
}

impl Docs {
    pub(crate) fn read(component: &[u8], wit: Option<&str>) -> Result<Self, PluginError> {
        let mut docs = Self::default();
        // A malformed component is the compiler's to report.
        for payload in Parser::new(0).parse_all(component).map_while(Result::ok) {
            if let Payload::CustomSection(section) = payload
                && section.name() == PackageMetadata::SECTION_NAME
                && let [_version, json @ ..] = section.data()
                && let Ok(package) = serde_json::from_slice(json)
            {
                docs.add_section(&package);
            }
        }
        if let Some(wit) = wit {
            // The parser panics on an empty comment.
            let wit = &wit.replace("/**/", "/* */");
            // Left unresolved, since the packages that it imports are not in the archive.
            let group = UnresolvedPackageGroup::parse("world.wit", wit)
                .map_err(|(map, error)| PluginError::file("world.wit", error.render(&map)))?;
            group.nested.iter().chain([&group.main]).for_each(|package| docs.add_wit(package));
        }
        Ok(docs)
    }

    pub(super) fn of_function(&self, interface: &str, name: &str) -> Option<&str> {
        self.functions.get(&(interface.into(), name.into())).map(String::as_str)
    }

    /// The docs of the component's types, by their [`members`]: where a function uses a type, the
    /// component does not say its name.
    pub(super) fn of_types(&self, component: &Component) -> HashMap<Vec<String>, &TypeDocs> {
        let (engine, world) = (component.engine(), component.component_type());
        let mut found = HashMap::new();
        let mut add = |name: &str, item: &ComponentItem| {
            if let (ComponentItem::Type(ty), Some(docs)) = (item, self.types.get(name)) {
                found.extend(members(ty).map(|members| (members, docs)));
            }
        };
        for (name, item) in world.imports(engine).chain(world.exports(engine)) {
            add(name, &item.ty);
            if let ComponentItem::ComponentInstance(interface) = &item.ty {
                interface.exports(engine).for_each(|(name, item)| add(name, &item.ty));
            }
        }
        found
    }

    fn add_section(&mut self, package: &Value) {
        for (name, interface) in entries(&package["interfaces"]) {
            self.add_scope(name, interface);
        }
        for (_, world) in entries(&package["worlds"]) {
            self.add_scope("", world);
            let inline = entries(&world["interfaces"]).chain(entries(&world["interface_exports"]));
            inline.for_each(|(name, interface)| self.add_scope(name, interface));
        }
    }

    fn add_scope(&mut self, interface: &str, scope: &Value) {
        for (name, function) in entries(&scope["funcs"]).chain(entries(&scope["func_exports"])) {
            self.add_function(interface, name, function.as_str().or(function["docs"].as_str()));
        }
        for (name, ty) in entries(&scope["types"]) {
            let members = entries(&ty["items"]).map(|(name, docs)| (name, docs.as_str()));
            self.add_type(name, ty["docs"].as_str(), members);
        }
    }

    fn add_wit<'a>(&mut self, package: &'a UnresolvedPackage) {
        let text = |docs: &'a wit_parser::Docs| docs.contents.as_deref();
        let mut add = |interface: &str, function: &'a Function| {
            self.add_function(interface, &function.name, text(&function.docs));
        };
        for (_, interface) in &package.interfaces {
            if let Some(name) = &interface.name {
                interface.functions.values().for_each(|function| add(name, function));
            }
        }
        for export in package.worlds.iter().flat_map(|(_, world)| &world.exports) {
            match export {
                (_, WorldItem::Function(function)) => add("", function),
                (WorldKey::Name(name), WorldItem::Interface { id, .. }) => {
                    let functions = package.interfaces[*id].functions.values();
                    functions.for_each(|function| add(name, function));
                }
                _ => {}
            }
        }
        for (_, ty) in &package.types {
            let members: Vec<_> = match &ty.kind {
                TypeDefKind::Record(it) => it.fields.iter().map(|m| (&m.name, &m.docs)).collect(),
                TypeDefKind::Variant(it) => it.cases.iter().map(|m| (&m.name, &m.docs)).collect(),
                TypeDefKind::Enum(it) => it.cases.iter().map(|m| (&m.name, &m.docs)).collect(),
                TypeDefKind::Flags(it) => it.flags.iter().map(|m| (&m.name, &m.docs)).collect(),
                _ => continue,
            };
            let members = members.into_iter().map(|(name, docs)| (name, text(docs)));
            self.add_type(ty.name.as_deref().unwrap_or_default(), text(&ty.docs), members);
        }
    }

    fn add_function(&mut self, interface: &str, name: &str, docs: Option<&str>) {
        self.functions.extend(tidy(docs).map(|docs| ((interface.into(), name.into()), docs)));
    }

    fn add_type<'a>(
        &mut self,
        name: &str,
        own: Option<&str>,
        members: impl Iterator<Item = (&'a String, Option<&'a str>)>,
    ) {
        let members = members.filter_map(|(name, docs)| Some((name.clone(), tidy(docs)?)));
        self.types.insert(name.into(), TypeDocs { own: tidy(own), members: members.collect() });
    }
}

/// The names of a type's fields, cases or flags.
pub(super) fn members(ty: &Type) -> Option<Vec<String>> {
    Some(match ty {
        Type::Record(record) => record.fields().map(|field| field.name.into()).collect(),
        Type::Variant(variant) => variant.cases().map(|case| case.name.into()).collect(),
        Type::Enum(cases) => cases.names().map(Into::into).collect(),
        Type::Flags(flags) => flags.names().map(Into::into).collect(),
        _ => return None,
    })
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn tidy(docs: Option<&str>) -> Option<String> {
    let docs = docs?.trim();
    (!docs.is_empty()).then(|| docs[..docs.floor_char_boundary(MAX_DOC_BYTES)].to_owned())
}

//! A declarative file, read into the list of what it wants, in the order in which that can be made.

use std::path::Path;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::wish::{Kind, Wish};
use crate::input::{Variables, read_document};
use crate::manage::Name;

const SECTIONS: &str = "plans, connectors, plugins and accounts";

/// The error lists every fault in the file.
pub fn read(path: &Path, variables: &mut Variables) -> Result<Vec<Wish>> {
    let mut top = match read_document(path)? {
        Value::Object(top) if !top.is_empty() => top,
        _ => bail!("{} should be a table with any of {SECTIONS}", path.display()),
    };
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut reader = Reader { folder, variables, wishes: Vec::new(), faults: Vec::new() };
    for kind in [Kind::Connector, Kind::Plugin, Kind::Plan] {
        reader.section(&mut top, kind, None);
    }
    for (name, account) in reader.members(&mut top, Kind::Account, None) {
        reader.account(name, account);
    }
    // As in a compose file, `x-` marks a place for YAML anchors.
    for unknown in top.keys().filter(|key| !key.starts_with("x-")) {
        reader.faults.push(format!("{unknown}: unknown section; there are {SECTIONS}"));
    }
    if !reader.faults.is_empty() {
        bail!("{} was not applied:\n  {}", path.display(), reader.faults.join("\n  "));
    }
    Ok(reader.wishes)
}

struct Reader<'a> {
    folder: &'a Path,
    variables: &'a mut Variables,
    wishes: Vec<Wish>,
    faults: Vec<String>,
}

impl Reader<'_> {
    fn account(&mut self, name: Name, mut account: Value) {
        let mut sections = Map::new();
        let parts = [Kind::Connector, Kind::Plugin, Kind::Skill, Kind::Gateway];
        let mut credited = None;
        if let Value::Object(fields) = &mut account {
            credited = fields.shift_remove("credited");
            sections.extend(parts.iter().flat_map(|k| fields.shift_remove_entry(k.collection())));
        }
        self.wish(Kind::Account, None, name.clone(), account);
        if let Some(credited) = credited {
            self.wish(Kind::Credits, None, name.clone(), credited);
        }
        for kind in parts {
            self.section(&mut sections, kind, Some(&name));
        }
    }

    fn section(&mut self, parent: &mut Map<String, Value>, kind: Kind, account: Option<&Name>) {
        for (name, written) in self.members(parent, kind, account) {
            self.wish(kind, account, name, written);
        }
    }

    fn members(
        &mut self,
        parent: &mut Map<String, Value>,
        kind: Kind,
        account: Option<&Name>,
    ) -> IndexMap<Name, Value> {
        let section = parent.shift_remove(kind.collection()).unwrap_or_default();
        let members = match section {
            Value::Null => return IndexMap::new(),
            Value::Object(_) => serde_json::from_value(section).map_err(|error| error.to_string()),
            _ => Err("it should be a table, with a member for each name".into()),
        };
        members.unwrap_or_else(|why| {
            let of = account.map(|name| format!(" of {name}")).unwrap_or_default();
            self.faults.push(format!("{}{of}: {why}", kind.collection()));
            IndexMap::new()
        })
    }

    fn wish(&mut self, kind: Kind, account: Option<&Name>, name: Name, written: Value) {
        let mut wish = Wish::new(kind, account.cloned(), name);
        match wish.fill(written, self.folder, self.variables).with_context(|| wish.to_string()) {
            Ok(()) => self.wishes.push(wish),
            Err(fault) => self.faults.push(format!("{fault:#}")),
        }
    }
}

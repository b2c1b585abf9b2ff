//! The servers in a client's configuration, as connector definitions.

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use tollgate_catalog::BUILTIN_CAPABILITIES;

use crate::manage::Name;

/// Claude and Cursor; VS Code's `mcp.json`; its `settings.json`, in both spellings.
const PLACES: [&str; 4] = ["/mcpServers", "/servers", "/mcp/servers", "/mcp.servers"];
const BRIDGE: &str = "mcp-remote";

/// Each server under its own name. Claude Code also keeps some for each project.
pub fn find(configuration: &Value) -> Result<IndexMap<&str, &Value>> {
    let projects = configuration["projects"].as_object().into_iter().flat_map(Map::values);
    let tables = std::iter::once(configuration)
        .chain(projects)
        .flat_map(|scope| PLACES.iter().filter_map(|place| scope.pointer(place)?.as_object()));
    let mut servers = IndexMap::new();
    for (name, server) in tables.flatten() {
        let other = servers.insert(name.as_str(), server);
        ensure!(other.is_none_or(|other| other == server), "two servers are named {name}");
    }
    ensure!(!servers.is_empty(), "it lists nothing under `mcpServers` or `servers`");
    Ok(servers)
}

pub fn is_disabled(server: &Value) -> bool {
    server["disabled"] == true || server["enabled"] == false
}

/// The nearest name that a connector may have.
pub fn connector_name(server: &str) -> Result<Name> {
    let words = server.split(|each: char| !each.is_ascii_alphanumeric() && !"-_".contains(each));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let suffix = if BUILTIN_CAPABILITIES.contains(&name.as_str()) { "-mcp" } else { "" };
    Name::try_from(name + suffix).map_err(anyhow::Error::msg)
}

/// Variables are left as they are written.
pub fn definition(server: &Value) -> Result<Value> {
    if let Some(url) = ["url", "serverUrl", "httpUrl"].iter().find_map(|field| server.get(field)) {
        return Ok(json!({"kind": "mcp", "url": url, "headers": server["headers"]}));
    }
    let command = server.get("command").context("it has neither a url nor a command")?;
    ensure!(server.get("envFile").is_none(), "envFile is not read; put its values under env");
    if let Some(remote) = behind_bridge(server) {
        return Ok(remote);
    }
    let stdio =
        json!({"kind": "stdio", "command": command, "args": server["args"], "env": server["env"]});
    let text = stdio.to_string();
    if let Some(folder) = ["${workspaceFolder", "${userHome"].iter().find(|v| text.contains(*v)) {
        bail!(
            "it uses {folder}}}, but will run in a sandbox that has none of this machine's files"
        );
    }
    Ok(stdio)
}

/// A client that takes only local servers reaches a remote one through a bridge. Tollgate needs none.
fn behind_bridge(server: &Value) -> Option<Value> {
    let words: Vec<_> = server["args"].as_array()?.iter().filter_map(Value::as_str).collect();
    let bridge = words.iter().position(|word| word.split('@').next() == Some(BRIDGE))?;
    let header = |pair: &[&str]| {
        let (name, value) = pair[1].split_once(':').filter(|_| pair[0] == "--header")?;
        // The bridge fills these in from its own environment.
        let variables = server["env"].as_object().into_iter().flatten();
        let value = variables.fold(value.trim().to_owned(), |value, (variable, text)| {
            value.replace(&format!("${{{variable}}}"), text.as_str().unwrap_or_default())
        });
        Some((name.to_owned(), Value::from(value)))
    };
    let headers: Map<_, _> = words.windows(2).filter_map(header).collect();
    let url = words[bridge..].iter().find(|word| word.contains("://") || word.starts_with("${"))?;
    Some(json!({"kind": "mcp", "url": url, "headers": headers}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flavour_gives_the_same_connector() {
        let headers = json!({"Authorization": "Bearer ${T}"});
        let remote = json!({"type": "sse", "url": "https://a/", "headers": headers});
        let bridged = json!({"command": "npx", "env": {"H": "Bearer ${T}"},
            "args": ["-y", "mcp-remote@latest", "https://a/", "--header", "Authorization:${H}"]});
        for configuration in [
            json!({"mcpServers": {"a": remote}}),
            json!({"mcpServers": {"a": bridged}}),
            json!({"servers": {"a": remote}, "inputs": []}),
            json!({"mcp": {"servers": {"a": remote}}}),
            json!({"projects": {"/p": {"mcpServers": {"a": remote}}, "/q": {"mcpServers": {}}}}),
        ] {
            let found = definition(find(&configuration).unwrap()["a"]).unwrap();
            assert_eq!(found, json!({"kind": "mcp", "url": "https://a/", "headers": headers}));
        }
    }

    #[test]
    fn names_become_valid_and_leave_the_built_ins_alone() {
        let names = ["My Server!", "io.github/x_y", "browser"];
        let names = names.map(|name| connector_name(name).unwrap().to_string());
        assert_eq!(names, ["My-Server", "io-github-x_y", "browser-mcp"]);
    }

    #[test]
    fn a_server_that_needs_local_files_is_refused_with_the_cause() {
        let server = json!({"command": "node", "args": ["${workspaceFolder}/server.js"]});
        assert!(definition(&server).unwrap_err().to_string().contains("${workspaceFolder}"));
    }
}

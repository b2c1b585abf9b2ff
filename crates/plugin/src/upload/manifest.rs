//! `noorle.yaml`, in the forms that published plugins use. Keys that only describe the plugin are
//! ignored; an unknown key among the permissions is an error, since it may be a misspelt one.

use std::net::IpAddr;

use bytesize::ByteSize;
use ipnet::IpNet;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::grants::{DEFAULT_MEMORY_BYTES, DEFAULT_TIMEOUT_MS, MAX_MEMORY_BYTES, MAX_TIMEOUT_MS};
use super::{FolderGrant, Grants};

/// Each call opens every granted folder and copies every granted variable.
const MAX_FOLDERS: usize = 16;
const MAX_RULES: usize = 256;

#[derive(Default, Deserialize)]
struct Manifest {
    schema_version: Option<Value>,
    permissions: Option<Permissions>,
    resources: Option<Resources>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Permissions {
    network: Option<Rules<Network>>,
    #[serde(alias = "storage")]
    filesystem: Option<Rules<Folder>>,
    environment: Option<Rules<Variable>>,
    resources: Option<Resources>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rules<T> {
    allow: Option<Vec<T>>,
    deny: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Network {
    host: Option<String>,
    cidr: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Folder {
    uri: String,
    access: Option<Access>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "access must be [read] or [read, write]")]
enum Access {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a variable must be written as `key: NAME`")]
enum Variable {
    Bare(String),
    Keyed { key: String },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resources {
    limits: Option<Limits>,
}

#[derive(Deserialize)]
struct Limits {
    memory: Option<Value>,
    timeout: Option<Value>,
}

pub(super) fn parse(text: &str) -> Result<Grants, String> {
    let manifest: Option<Manifest> = serde_saphyr::from_str(text).map_err(|e| e.to_string())?;
    let manifest = manifest.unwrap_or_default();
    if let Some(version) = manifest.schema_version.as_ref().map(scalar)
        && version.split('.').next() != Some("1")
    {
        return Err(format!("its schema_version is {version}, and this server reads only 1.x"));
    }
    let permissions = manifest.permissions.unwrap_or_default();

    let (mut hosts, mut cidrs) = (Vec::new(), Vec::new());
    for rule in allowed("network", permissions.network, MAX_RULES)? {
        hosts.extend(rule.host.map(|host| host.parse()).transpose()?);
        cidrs.extend(rule.cidr.as_deref().map(cidr).transpose()?);
    }
    let folders = allowed("filesystem", permissions.filesystem, MAX_FOLDERS)?.into_iter();
    let variables = allowed("environment", permissions.environment, MAX_RULES)?.into_iter();
    let resources = [manifest.resources, permissions.resources];
    let limits: Vec<_> = resources.into_iter().filter_map(|section| section?.limits).collect();
    let memory = limits.iter().find_map(|limits| limits.memory.as_ref());
    let timeout = limits.iter().find_map(|limits| limits.timeout.as_ref());
    Ok(Grants {
        hosts,
        cidrs,
        folders: folders.map(folder).collect::<Result<_, _>>()?,
        environment: variables.map(|(Variable::Bare(key) | Variable::Keyed { key })| key).collect(),
        memory_bytes: memory.map_or(Ok(DEFAULT_MEMORY_BYTES), bytes)?.min(MAX_MEMORY_BYTES),
        timeout_ms: timeout.map_or(Ok(DEFAULT_TIMEOUT_MS), milliseconds)?.min(MAX_TIMEOUT_MS),
    })
}

fn allowed<T>(section: &str, rules: Option<Rules<T>>, limit: usize) -> Result<Vec<T>, String> {
    let Some(Rules { allow, deny }) = rules else { return Ok(Vec::new()) };
    if deny.is_some_and(|deny| !deny.is_empty()) {
        return Err(format!("permissions.{section}.deny is not supported; narrow `allow` instead"));
    }
    Some(allow.unwrap_or_default())
        .filter(|allow| allow.len() <= limit)
        .ok_or_else(|| format!("permissions.{section}.allow is over its limit of {limit} entries"))
}

fn cidr(text: &str) -> Result<IpNet, String> {
    (text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)))
        .map_err(|_| format!("the cidr {text:?} must look like 203.0.113.0/24"))
}

fn folder(rule: Folder) -> Result<FolderGrant, String> {
    let modes = match rule.access {
        None => Vec::new(),
        Some(Access::One(mode)) => vec![mode],
        Some(Access::Several(modes)) => modes,
    };
    let mut writable = false;
    for mode in modes {
        match mode.to_ascii_lowercase().as_str() {
            "read" => {}
            "write" => writable = true,
            _ => return Err(format!("the access {mode:?} must be read or write")),
        }
    }
    FolderGrant::new(&rule.uri, writable)
}

fn bytes(value: &Value) -> Result<u64, String> {
    (scalar(value).parse().ok().map(|ByteSize(bytes)| bytes).filter(|bytes| *bytes > 0))
        .ok_or_else(|| format!("the memory limit {value} must look like 256Mi"))
}

/// A bare number counts seconds.
fn milliseconds(value: &Value) -> Result<u64, String> {
    let text = scalar(value);
    let duration = humantime::parse_duration(&text).or(humantime::parse_duration(&(text + "s")));
    let whole = duration.ok().map(|time| u64::try_from(time.as_millis()).unwrap_or(u64::MAX));
    whole.filter(|ms| *ms > 0).ok_or_else(|| format!("the timeout {value} must look like 30s"))
}

/// YAML makes a number of `1.0` and a string of `"1.0"`, and people write both.
fn scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_empty_manifest_grants_nothing() {
        let nothing = json!({
            "hosts": [], "cidrs": [], "folders": [], "environment": [],
            "memory_bytes": 128 << 20, "timeout_ms": 30_000,
        });
        for text in ["", "# none\n", "permissions:\n  network:\n    allow:\n    deny: []\n"] {
            assert_eq!(json!(parse(text).unwrap()), nothing, "{text}");
        }
    }

    #[test]
    fn published_forms_are_read() {
        let text = "
schema_version: 1.0
metadata: {name: demo}
permissions:
  network: {allow: [{host: '*.example.com'}, {cidr: 203.0.113.0/24}]}
  storage: {allow: [{uri: 'fs://in/**', access: read}, {uri: 'fs://out/**', access: [read, Write]}]}
  environment: {allow: [A, {key: B}]}
  resources: {limits: {memory: 64Mi, timeout: 5}}
";
        let expected = json!({
            "hosts": ["*.example.com"], "cidrs": ["203.0.113.0/24"], "environment": ["A", "B"],
            "folders": [{"path": "/in", "writable": false}, {"path": "/out", "writable": true}],
            "memory_bytes": 64 << 20, "timeout_ms": 5000,
        });
        assert_eq!(json!(parse(text).unwrap()), expected);
    }

    #[test]
    fn limits_are_capped() {
        let grants = parse("resources: {limits: {memory: 8Gi, timeout: 10m}}").unwrap();
        assert_eq!((grants.memory_bytes, grants.timeout_ms), (1 << 30, 120_000));
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, named) in [
            ("permissions: {netwrok: {}}", "netwrok"),
            ("permissions: {network: {deny: [{host: a}]}}", "network.deny"),
            ("permissions: {network: {allow: [{cidr: nowhere}]}}", "nowhere"),
            ("permissions: {filesystem: {allow: [{uri: 'fs://a', access: run}]}}", "run"),
            ("resources: {limits: {timeout: soon}}", "soon"),
            ("schema_version: '2.0'", "2.0"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(named), "{error}");
        }
    }
}

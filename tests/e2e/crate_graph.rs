//! Dependencies between our crates point one way.

use std::collections::BTreeSet;

use crate::support::repository;

/// A crate may depend only on those in later rows.
const LAYERS: &[&[&str]] = &[
    &["tollgate"],
    &["gateway", "admin", "executor", "cli", "console", "backup"],
    &["dispatch"],
    &["ledger"],
    &["limiter"],
    &["catalog"],
    &["plugin", "saves", "connector", "computer", "browser", "web", "skills", "subagent"],
    &["sandbox", "openapi"],
    &["egress", "media"],
    &["cluster"],
    &["store"],
    &["proto", "telemetry", "tool"],
    &["model", "fail-point"],
];

fn dependencies(name: &str) -> Vec<String> {
    let manifest =
        std::fs::read_to_string(repository().join(format!("crates/{name}/Cargo.toml"))).unwrap();
    let manifest: toml::Table = manifest.parse().unwrap();
    let names = manifest["dependencies"].as_table().unwrap().keys();
    names.filter_map(|name| name.strip_prefix("tollgate-")).map(Into::into).collect()
}

#[test]
fn every_dependency_points_down() {
    let layer = |name: &str| {
        LAYERS
            .iter()
            .position(|layer| layer.contains(&name))
            .unwrap_or_else(|| panic!("{name} has no layer"))
    };
    for name in reachable_from("tollgate") {
        for dependency in dependencies(&name) {
            assert!(layer(&name) < layer(&dependency), "{name} must not depend on {dependency}");
        }
    }
}

#[test]
fn the_gateway_builds_without_wasmtime_or_the_sandbox() {
    let reached = reachable_from("gateway");
    assert!(
        reached.contains("ledger") && !reached.contains("plugin") && !reached.contains("sandbox"),
        "{reached:?}"
    );
}

fn reachable_from(name: &str) -> BTreeSet<String> {
    let (mut reached, mut waiting) = (BTreeSet::new(), vec![name.to_owned()]);
    while let Some(name) = waiting.pop() {
        if reached.insert(name.clone()) {
            waiting.extend(dependencies(&name));
        }
    }
    reached
}

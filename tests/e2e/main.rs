//! Drives the real binary as its users do. One test binary, because linking is what takes the time.

mod support;

mod bad_input;
mod browser;
mod checks;
mod cli;
mod clients;
mod cluster;
mod connectors;
mod console;
mod crashes;
mod crate_graph;
mod docs;
mod files;
mod full_disk;
mod lifecycle;
mod limits;
mod money;
mod mutated;
mod network;
mod oauth;
mod plugins;
mod presentation;
mod protocol;
mod retries;
mod runs;
mod sessions;
mod skills;
mod stored;
mod streaming;
mod sub_agent;
mod tenants;
mod webhooks;

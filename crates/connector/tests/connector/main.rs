//! Connectors against scripted servers on loopback, and against servers on the official SDKs.

mod client;
mod credentials;
mod failures;
mod listing;
#[path = "../../../../tests/e2e/support/upstream.rs"]
mod mock;
mod processes;
mod requests;
mod rest;
mod sdks;
mod sessions;

//! Plugins as their users meet them: uploaded, listed and called.

mod files;
#[path = "../../../../tests/e2e/support/guest.rs"]
mod guest;
mod guests;
mod harness;
mod limits;
mod network;
mod types;
mod uploads;

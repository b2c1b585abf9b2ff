//! Plugins as their users meet them: uploaded, listed and called.

mod files;
mod guests;
mod harness;
mod limits;
mod network;
mod types;
mod uploads;

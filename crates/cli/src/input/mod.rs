//! What people type and save, read into JSON.

mod connector;
mod document;
mod fields;
mod variables;

pub use connector::complete_connector;
pub use document::{read_bytes, read_document, read_jsonc};
pub use fields::{Assignment, Fields, leaves};
pub use variables::Variables;

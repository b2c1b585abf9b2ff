//! OpenAPI 3.0, 3.1 and Swagger 2 descriptions as tools. This crate does no I/O: it reads a
//! description, makes the HTTP request that a call stands for, and makes a result of the response.
#![forbid(unsafe_code)]

mod api;
mod body;
mod datum;
mod document;
mod error;
mod form;
mod keywords;
mod operation;
mod parameter;
mod reply;
mod request;
mod schema;
mod server;
mod style;
mod swagger;

pub use api::{Api, MAX_OPERATIONS, MAX_SCHEMA_BYTES};
pub use document::MAX_DOCUMENT_BYTES;
pub use error::{ImportError, RequestError};
pub use reply::{MAX_RESPONSE_BYTES, reply};

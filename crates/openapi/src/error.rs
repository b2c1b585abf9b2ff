//! Why a description was refused, and why a call could not become a request.

use crate::{MAX_DOCUMENT_BYTES, MAX_OPERATIONS, MAX_SCHEMA_BYTES};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ImportError {
    #[error("the description is larger than the limit of {} MiB", MAX_DOCUMENT_BYTES >> 20)]
    TooLarge,
    #[error("the description is too large: {0}; import a part of it")]
    TooManyValues(String),
    #[error("the description is not valid {format}: {cause}")]
    Syntax { format: &'static str, cause: String },
    #[error(
        "this is not an OpenAPI 3 or Swagger 2 description: its top level needs `openapi: 3.x` or \
         `swagger: 2.0`. Give the document's text, not its address"
    )]
    NotOpenApi,
    #[error("the reference `{0}` points to nothing in the description; correct or remove it")]
    DanglingReference(String),
    #[error(
        "the reference `{0}` is not a `#/…` pointer into the description; bundle the description \
         into one document"
    )]
    ExternalReference(String),
    #[error("the reference `{0}` leads only to more references, never to a definition")]
    ReferenceLoop(String),
    #[error("`base_url` cannot be used: {0}")]
    BaseUrl(&'static str),
    #[error("the description's server `{url}` cannot be used: {cause}. Set `base_url`")]
    Server { url: String, cause: &'static str },
    #[error("the description names no server. Set `base_url`")]
    NoServer,
    #[error("{0}")]
    Malformed(String),
    #[error("the description has no operations under `paths`")]
    NoOperations,
    #[error("the description has more than {MAX_OPERATIONS} operations; import a part of it")]
    TooManyOperations,
    #[error(
        "the tools' definitions add up to more than {} MiB; import a part of the description",
        MAX_SCHEMA_BYTES >> 20
    )]
    SchemasTooLarge,
}

impl ImportError {
    /// Whether the other operations can still be imported.
    pub(crate) fn spoils_only_its_operation(&self) -> bool {
        matches!(self, Self::Server { .. } | Self::NoServer | Self::Malformed(_))
    }
}

/// Nothing was sent.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    #[error("The description has no operation named `{0}`.")]
    UnknownTool(String),
    #[error("The argument `{argument}` {problem}.")]
    Argument { argument: String, problem: String },
    #[error("The arguments do not fit in a URL ({0}). Send shorter ones.")]
    Url(String),
    #[error("The arguments make a request that is too large. Send fewer or shorter ones.")]
    TooLarge,
}

impl RequestError {
    pub(crate) fn argument(argument: &str, problem: impl ToString) -> Self {
        Self::Argument { argument: argument.into(), problem: problem.to_string() }
    }
}

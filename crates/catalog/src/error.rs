//! Why the catalog refused a change, or could not be read.

use std::fmt::Display;

use tollgate_store::StoreError;

/// How much of a library's message is passed on. It can quote its whole input.
const MAX_MESSAGE_BYTES: usize = 600;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{field}: {problem}")]
    Invalid { field: String, problem: String },
    #[error("there is no {kind} named {name}")]
    NotFound { kind: &'static str, name: String },
    /// Something else that exists stands in the way.
    #[error("{0}")]
    Conflict(String),
    #[error("the operator manages the {kind} {name}, so only the operator can change it")]
    OperatorOnly { kind: &'static str, name: String },
    #[error("too many changes to the same thing came at once; try again")]
    Contended,
    #[error(
        "the stored settings cannot be decrypted; set TOLLGATE_SECRET_KEY to the key that they were written with"
    )]
    WrongSecretKey,
    #[error("the connector could not get the caller's access token: {0}")]
    SignIn(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    pub fn invalid(field: &str, problem: impl Display) -> Self {
        Self::Invalid { field: excerpt(field), problem: excerpt(problem) }
    }

    pub fn not_found(kind: &'static str, name: impl Display) -> Self {
        Self::NotFound { kind, name: excerpt(name) }
    }
}

pub(crate) fn excerpt(message: impl Display) -> String {
    let mut text = message.to_string();
    if text.len() > MAX_MESSAGE_BYTES {
        text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
        text.push('…');
    }
    text
}

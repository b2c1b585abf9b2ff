//! What can go wrong in an action, and what the caller is told.

use std::time::Duration;

use tollgate_tool::{Failure, Reply};

pub(crate) const NO_PAGE: &str = "No page is open. Open one with browser_navigate.";

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The page is as it was, and the model can try something else.
    #[error("{0}")]
    Refused(String),
    #[error("The browser could not do that: {0}")]
    Command(String),
    #[error(
        "The page did not respond within {0:?}, and was closed: its server is silent, or a script \
         on it never ends."
    )]
    Hung(Duration),
    #[error("The page crashed, perhaps for lack of memory, and was closed.")]
    Crashed,
    #[error("The browser ended: {0}. browser_navigate starts it again.")]
    Gone(&'static str),
    #[error(transparent)]
    Failed(Failure),
}

impl Error {
    pub fn refused(problem: impl ToString) -> Self {
        Self::Refused(problem.to_string())
    }

    pub fn spoils_the_page(&self) -> bool {
        !matches!(self, Self::Refused(_) | Self::Command(_))
    }

    /// A click or a key may have reached its server before the page was lost.
    pub fn into_outcome(self, sent_input: bool) -> std::result::Result<Reply, Failure> {
        match self {
            Self::Failed(failure) => Err(failure),
            _ if sent_input && self.spoils_the_page() => Err(Failure::answer_lost(format!(
                "{self} The action may have taken effect: check before repeating it."
            ))),
            _ => Ok(Reply::error(&self.to_string())),
        }
    }
}

impl From<tollgate_sandbox::Error> for Error {
    fn from(error: tollgate_sandbox::Error) -> Self {
        match error {
            tollgate_sandbox::Error::Refused(problem) => Self::Refused(problem),
            other => Self::Failed(other.into()),
        }
    }
}

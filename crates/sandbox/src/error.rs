//! How a sandbox's operations fail.

use std::fmt::Display;
use std::io;

use tollgate_tool::Failure;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request cannot be met as it stands. The text is for the model.
    #[error("{0}")]
    Refused(String),
    #[error("the call was stopped")]
    Stopped,
    #[error("the sandbox ended; its files are kept, and the next call starts another")]
    Dead,
    #[error("the sandbox failed: {0}")]
    Io(#[from] io::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Stopped => Self::Stopped,
            Error::Refused(_) => Self::broke("sandbox_refused", error),
            Error::Dead => Self::broke("sandbox_ended", error),
            Error::Io(_) => Self::broke("sandbox_failed", error),
        }
    }
}

/// An errno alone does not say which of a sandbox's many system calls failed.
pub(crate) trait Context<T> {
    fn to(self, purpose: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn to(self, purpose: impl Display) -> io::Result<T> {
        self.map_err(|error| {
            let error = error.into();
            io::Error::new(error.kind(), format!("cannot {purpose}: {error}"))
        })
    }
}

/// The result of a libc call that returns -1 on failure.
pub(crate) fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

//! Rate limits: no span of 60 seconds admits more than the limit, and a burst of the whole limit
//! is admitted.
#![forbid(unsafe_code)]

mod actor;
mod handle;
mod windows;
mod wire;

pub use handle::{AdmitError, Limited, Limiter};
pub use tollgate_cluster::Unavailable;
pub use windows::{Bucket, Limit, Refusal, Request, Windows};

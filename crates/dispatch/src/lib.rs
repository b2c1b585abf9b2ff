//! The executor's handle, its requests and their outcomes: all that a gateway knows of it.
//!
//! [`Executor`] hides where the work runs. Behind it is this node's own executor, or in a cluster
//! a [`Dispatcher`], which chooses between that and another node's.
#![forbid(unsafe_code)]

mod chore;
mod ending;
mod funding;
pub mod grpc;
mod handle;
mod host;
mod job;
mod line;
mod links;
mod routing;
mod transfer;

pub use chore::{Chore, ChoreError, PluginReport, SessionReport};
pub use ending::{CallError, Cause, Ending, Settled};
pub use funding::{TIME_SLICE, hold_range};
pub use handle::{Execute, Executor};
pub use host::{Host, Pass, Refusal};
pub use job::{ConnectorRef, Job, McpServer, Origin, Relay, RelayRequest, Target};
pub use line::{Line, Stop};
pub use links::{Links, escape_name, escape_path};
pub use routing::{Dispatcher, Offer};
pub use transfer::{
    Action, Chunks, FileInfo, FilePath, Folder, Listing, OnDisk, Span, Transfer, TransferError,
    Transferred, no_chunks,
};

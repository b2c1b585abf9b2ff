//! What every kind of tool has in common: how it is described, what a running call can see and
//! say, and how it ends. Sandboxes, plugins and connectors all speak these types.
#![forbid(unsafe_code)]

mod arguments;
mod call;
mod failure;
mod listener;
mod reply;
mod spec;
mod values;

pub use arguments::{Arguments, MAX_ARGUMENT_DEPTH};
pub use call::{Call, Client};
pub use failure::{Failure, RpcError};
pub use listener::{Change, Listener, NoListener, Notice, Question};
pub use reply::{MAX_REPLY_BYTES, Reply, ReplyKind};
pub use spec::{Tool, ToolSpec};
pub use values::{
    MAX_DESCRIPTION_VALUES, MAX_VALUES, TooManyValues, check_values, count_values, with_few_values,
};

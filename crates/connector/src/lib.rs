//! Upstream MCP servers and REST APIs as tools. A request that can have an effect is sent at most
//! once, and a failure says whether it can have left.
#![forbid(unsafe_code)]

mod definition;
mod inspection;
mod launch;

pub use definition::{
    Auth, AuthorizationCode, Command, Definition, InvalidDefinition, McpDefinition,
    OpenApiDefinition, Protocol, Secret, StdioDefinition,
};
pub use inspection::{Inspection, Offers};
pub use launch::{Launcher, Owner, Process};
